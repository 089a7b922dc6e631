"""Channels from the path lists that ship with cbedge. See ../data/CREDITS.md.

A list has `peak` (sample,) and four integer arrays (sample, path). A path adds

    peak * 10^(-level / 80) * exp(j 2 pi (phase / 256 - x * delay / 64 + a * direction / 2048))

at antenna a and position x = subcarrier / subcarriers - 0.5 in the band. Level 255 is no path.

The lists do not say where a path arrives from. For a moving UE that is drawn at random, and sets
the path's Doppler shift.
"""

from collections.abc import Iterator
from importlib.resources import files

import numpy as np
from scipy.constants import speed_of_light

from cbedge.codebooks.scenarios.setups import Chunk, Setup


def expand_paths(name: str, setup: Setup, first: int, count: int, chunk: int) -> Iterator[Chunk]:
    """From sample `first` on."""
    subcarriers, antennas = setup.subcarriers, setup.antennas
    wavelengths = setup.speed / 3.6 * setup.period * setup.carrier / speed_of_light
    travelled = wavelengths * np.arange(setup.slots or 1, dtype=np.float32)[:, None, None]
    rng = np.random.default_rng(first)
    source = files("cbedge.codebooks") / "data" / f"{name}.npz"
    with source.open("rb") as file, np.load(file) as stored:
        paths = {field: stored[field][first : first + count] for field in stored.files}
    band = np.arange(subcarriers, dtype=np.float32)[:, None] / subcarriers - 0.5
    elements = np.arange(antennas, dtype=np.float32)
    for start in range(0, count, chunk):
        peak, level, phase, delay, direction = (
            paths[field][start : start + chunk].astype(np.float32)
            for field in ("peak", "level", "phase", "delay", "direction")
        )
        gains = np.where(level < 255, peak[:, None] * 10 ** (-level / 80), 0) * _phasor(phase / 256)
        along = np.cos(np.float32(np.pi) * rng.random(gains.shape, np.float32))
        responses = _phasor(-band * delay[:, None] / 64) * gains[:, None]
        responses = responses[:, None] * _phasor(travelled * along[:, None, None])
        h = responses @ _phasor(direction[:, None, :, None] / 2048 * elements)
        yield h[:, :, None], np.full(len(h), setup.speed)


def _phasor(turns: np.ndarray) -> np.ndarray:
    angle = np.float32(2 * np.pi) * turns
    phasor = np.empty(angle.shape, np.complex64)
    phasor.real, phasor.imag = np.cos(angle), np.sin(angle)
    return phasor
