"""Sample channels to try cbedge on: the shipped path lists, and Sionna's TR 38.901 models."""

from collections.abc import Iterator

import numpy as np

from cbedge.codebooks.scenarios.path_lists import expand_paths
from cbedge.runtime.errors import CbedgeError, require_extra
from cbedge.runtime.frames import FrameShape
from cbedge.runtime.limits import check_frame_shape, check_range
from cbedge.runtime.support.arrays import write_npy
from cbedge.runtime.support.files import PathLike, check_space, write_whole
from cbedge.runtime.support.progress import track

SHIPPED = ("cost2100-indoor", "munich")
SIMULATED = ("umi", "uma", "cdl-a", "cdl-b", "cdl-c", "cdl-d", "cdl-e")
SPLIT_SIZES = {"train": 18_000, "test": 2_000}
CHUNK = 50


def generate(
    scenario: str,
    path: PathLike,
    split: str = "train",
    count: int | None = None,
    subcarriers: int = 128,
    antennas: int = 32,
    seed: int = 0,
) -> tuple[int, int, int]:
    """Write a .npy file of complex64 (sample, subcarrier, antenna), and return its shape.

    The subcarriers span 20 MHz however many there are. The two splits share no sample.
    """
    if split not in SPLIT_SIZES:
        raise CbedgeError(f"There is no split {split!r}. Choose train or test.")
    shape = (SPLIT_SIZES[split] if count is None else count, subcarriers, antennas)
    chunks = _chunks(scenario, split, shape, seed)
    check_space(path, shape[0] * FrameShape(subcarriers, antennas).nbytes)
    with write_whole(path) as file:
        write_npy(file, shape, np.complex64, track(chunks, "Generating", -(-shape[0] // CHUNK)))
    return shape


def _chunks(
    scenario: str, split: str, shape: tuple[int, int, int], seed: int
) -> Iterator[np.ndarray]:
    check_frame_shape(*shape[1:])
    if scenario in SHIPPED:
        check_range(f"The count for {scenario}'s {split} split", shape[0], SPLIT_SIZES[split])
        if seed:
            raise CbedgeError(f"{scenario} is a fixed set, so it takes no seed. Leave that out.")
        first = SPLIT_SIZES["train"] * (split == "test")
        return expand_paths(scenario.replace("-", "_"), first, shape, CHUNK)
    if scenario not in SIMULATED:
        raise CbedgeError(
            f"There is no scenario {scenario!r}. Choose {', '.join(SHIPPED + SIMULATED)}."
        )
    check_range("The count", shape[0], 10**9)
    require_extra("sionna", f"Scenario {scenario}", "sionna.phy")
    from cbedge.codebooks.scenarios.sionna_models import simulate

    return simulate(scenario, 2 * seed + (split == "test"), shape, CHUNK)
