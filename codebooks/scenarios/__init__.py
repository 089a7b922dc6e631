"""Sample channels to try cbedge on: the shipped path lists, and Sionna's TR 38.901 models."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cbedge.codebooks.scenarios.path_lists import expand_paths
from cbedge.codebooks.scenarios.setups import SHIPPED, Chunk, Setup, set_up
from cbedge.runtime.errors import CbedgeError, require_extra
from cbedge.runtime.limits import check_range
from cbedge.runtime.support.arrays import write_npy
from cbedge.runtime.support.files import PathLike, check_space, write_whole
from cbedge.runtime.support.progress import track

SPLIT_SIZES = {"train": 18_000, "test": 2_000}
# Sionna draws a chunk at once, so a change to these changes what a seed gives.
_CHUNK_SAMPLES, _CHUNK_SLOTS_TIMES_RX = 50, 200


def generate(
    scenario: str,
    path: PathLike,
    split: str = "train",
    count: int | None = None,
    subcarriers: int | None = None,
    antennas: int | None = None,
    seed: int = 0,
    *,
    array: str | None = None,
    rx: int | None = None,
    carrier: float | None = None,
    bandwidth: float | None = None,
    slots: int | None = None,
    period: float | None = None,
    speed: float | None = None,
) -> tuple[int, ...]:
    """Write a .npy file of complex64 channels, and return its shape. The splits share no sample.

    That is (sample, subcarrier, antenna), or (sample, rx, subcarrier, antenna) for several UE
    antennas, or with `slots` (sample, slot, rx, subcarrier, antenna). None is the scenario's own.

    array: the BS's ports, such as "2p,8h,2v". `antennas` alone makes a line.
    carrier, bandwidth: in Hz. The subcarriers span the bandwidth however many there are.
    slots, period, speed: frames of each UE, the seconds between them, and every UE's km/h. With
        slots, `speeds_path` gets each UE's.
    """
    if split not in SPLIT_SIZES:
        raise CbedgeError(f"There is no split {split!r}. Choose train or test.")
    band = {"subcarriers": subcarriers, "carrier": carrier, "bandwidth": bandwidth}
    setup = set_up(
        scenario, antennas, array, rx=rx, slots=slots, period=period, speed=speed, **band
    )
    count = SPLIT_SIZES[split] if count is None else count
    shape = (count, *setup.sample_shape)
    chunk = max(1, min(_CHUNK_SAMPLES, _CHUNK_SLOTS_TIMES_RX // math.prod(shape[1:-2])))
    chunks = _chunks(scenario, setup, split, seed, count, chunk)
    check_space(path, 8 * math.prod(shape))
    speeds: list[float] = []

    def channels() -> Iterator[np.ndarray]:
        for h, kmh in track(chunks, "Generating", -(-count // chunk)):
            speeds.extend(kmh.tolist())
            yield h

    with write_whole(path) as file:
        write_npy(file, shape, np.complex64, channels())
    if slots:
        with write_whole(speeds_path(path)) as file:
            np.save(file, speeds)
    return shape


def speeds_path(channels: PathLike) -> Path:
    """Where the km/h of each UE of a file with slots is kept: NAME.speed.npy for NAME.npy."""
    return Path(channels).with_suffix(".speed.npy")


def _chunks(
    scenario: str, setup: Setup, split: str, seed: int, count: int, chunk: int
) -> Iterator[Chunk]:
    if scenario in SHIPPED:
        check_range(f"The count for {scenario}'s {split} split", count, SPLIT_SIZES[split])
        if seed:
            raise CbedgeError(f"{scenario} is a fixed set, so it takes no seed. Leave that out.")
        first = SPLIT_SIZES["train"] * (split == "test")
        return expand_paths(scenario.replace("-", "_"), setup, first, count, chunk)
    check_range("The count", count, 10**9)
    require_extra("sionna", f"Scenario {scenario}", "sionna.phy")
    from cbedge.codebooks.scenarios.sionna_models import simulate

    return simulate(scenario, setup, 2 * seed + (split == "test"), count, chunk)
