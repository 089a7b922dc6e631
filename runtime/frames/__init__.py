"""Frames: a UE's channel estimate, complex (subcarrier, antenna) or (rx, subcarrier, antenna)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class FrameShape(NamedTuple):
    """What a codebook fixes. The UE may have any number of antennas, `rx`."""

    subcarriers: int
    antennas: int

    def __str__(self) -> str:
        return f"{self.subcarriers} subcarriers and {self.antennas} antennas"

    @property
    def nbytes(self) -> int:
        """Of one UE antenna's channel, or one layer's precoder, as complex64."""
        return 8 * self.subcarriers * self.antennas

    def frames_in(self, memory: int, rx: int = 1) -> int:
        """How many frames fit in this many bytes, but at least one."""
        return max(1, memory // (rx * self.nbytes))


def as_array(values: ArrayLike) -> np.ndarray:
    """`np.asarray`, but with zeros for a masked array's masked values, so that they are unused."""
    return np.asarray(values.filled(0) if hasattr(values, "filled") else values)


def row_power(rows: np.ndarray) -> np.ndarray:
    """Sum of |x|^2 over the last axis of a complex array, in float64, which cannot underflow."""
    parts = np.ascontiguousarray(rows).view(rows.real.dtype)
    return np.einsum("...a,...a->...", parts, parts, dtype=np.float64)


def with_rx(frames: np.ndarray) -> np.ndarray:
    """Frames as (sample, rx, subcarrier, antenna), or precoders likewise with a layer axis."""
    return frames[:, None] if frames.ndim == 3 else frames


def is_blank(frames: np.ndarray) -> np.ndarray:
    """Which frames are all zeros: (sample,)."""
    h = with_rx(frames)
    blank = np.asarray(~h[:, 0, h.shape[2] // 3].any(axis=1))  # one subcarrier clears nearly all
    blank[blank] = ~h[blank].any(axis=(1, 2, 3))
    return blank


def at_unit_scale(frames: np.ndarray) -> np.ndarray:
    """Finite frames as complex64, each scaled to a peak near 1 by a power of two, so exactly."""
    parts = np.ascontiguousarray(frames, np.result_type(frames, np.complex64))
    parts = parts.view(parts.real.dtype)
    exponents = np.frexp(np.abs(parts).max(tuple(range(1, parts.ndim)), keepdims=True))[1]
    return np.ldexp(parts, -exponents).astype(np.float32).view(np.complex64)
