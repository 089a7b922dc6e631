"""Frames: a UE's channel estimate, complex (subcarrier, antenna)."""

from typing import NamedTuple

import numpy as np


class FrameShape(NamedTuple):
    subcarriers: int
    antennas: int

    def __str__(self) -> str:
        return f"{self.subcarriers} subcarriers and {self.antennas} antennas"

    @property
    def nbytes(self) -> int:
        """Of one frame, or one precoder, as complex64."""
        return 8 * self.subcarriers * self.antennas

    def frames_in(self, memory: int) -> int:
        """How many frames fit in this many bytes, but at least one."""
        return max(1, memory // self.nbytes)


def is_blank(frames: np.ndarray) -> np.ndarray:
    """Which of (sample, subcarrier, antenna) frames are all zeros."""
    # One subcarrier clears nearly all.
    blank = np.asarray(~frames[:, frames.shape[1] // 3].any(axis=1))
    blank[blank] = ~frames[blank].any(axis=(1, 2))
    return blank


def at_unit_scale(frames: np.ndarray) -> np.ndarray:
    """Finite frames as complex64, each scaled to a peak near 1 by a power of two, so exactly."""
    parts = np.ascontiguousarray(frames, np.result_type(frames, np.complex64))
    parts = parts.view(parts.real.dtype)
    exponents = np.frexp(np.abs(parts).max((1, 2), keepdims=True))[1]
    return np.ldexp(parts, -exponents).astype(np.float32).view(np.complex64)
