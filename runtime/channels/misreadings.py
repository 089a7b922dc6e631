"""The usual other ways to read the same stored values, for the run's check to try."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from cbedge.runtime.channels import Layout


@dataclass(frozen=True)
class Reading:
    changes: frozenset[str]  # of "conjugate", "fft_order" and "axes"
    advice: str  # how the user selects it
    frames: np.ndarray


def other_readings(frames: np.ndarray, layout: Layout, raw: bool) -> Iterator[Reading]:
    """Those with fewest changes first.

    frames: (sample, subcarrier, antenna), as `layout` read them.
    raw: they came as bare values, so the axes may be swapped whatever the shape.
    """
    _, subcarriers, antennas = frames.shape
    advice = {
        "conjugate": f"{'leave out' if layout.conjugate else 'add'} --conjugate",
        "fft_order": f"{'leave out' if layout.fft_order else 'add'} --fft-order",
    }
    if (swapped := layout.swapped()) and (raw or subcarriers == antennas):
        advice["axes"] = f"give --axes {swapped.option}"
    as_stored = np.fft.ifftshift(frames, axes=1) if layout.fft_order else frames
    for count in range(1, len(advice) + 1):
        for changes in combinations(advice, count):
            h = _swap_axes(as_stored, layout) if "axes" in changes else as_stored
            if layout.fft_order != ("fft_order" in changes):
                h = np.fft.fftshift(h, axes=1)
            if "conjugate" in changes:
                h = h.conj()
            yield Reading(frozenset(changes), " and ".join(advice[each] for each in changes), h)


def _swap_axes(frames: np.ndarray, layout: Layout) -> np.ndarray:
    """The same run of values, with the other axis as the faster one."""
    count, subcarriers, antennas = frames.shape
    if layout.axes.index("subcarrier") < layout.axes.index("antenna"):
        return frames.reshape(count, antennas, subcarriers).swapaxes(1, 2)
    return frames.swapaxes(1, 2).reshape(count, subcarriers, antennas)
