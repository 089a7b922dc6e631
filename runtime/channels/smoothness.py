"""Real channels change little between neighbouring subcarriers, and misread ones often jump."""

import numpy as np

from cbedge.runtime.frames import FrameShape
from cbedge.runtime.metrics import received_power, row_power

FAR_SMOOTHER = 4
FEW_FRAMES, _MANY_FRAMES = 8, 32
_SAMPLE_BYTES = 4 << 20


def sample_size(frame_shape: FrameShape) -> int:
    """How many frames to check: fewer if they are large, to keep the check quick and small."""
    return min(max(FEW_FRAMES, frame_shape.frames_in(_SAMPLE_BYTES)), _MANY_FRAMES)


def looks_fft_ordered(frames: np.ndarray) -> bool:
    return FAR_SMOOTHER * largest_jump(np.fft.fftshift(frames, axes=1)) < largest_jump(frames)


def largest_jump(frames: np.ndarray) -> float:
    """max over neighbours a, b of the mean of |a|^2 |b|^2 - |a^H b|^2, at unit mean power.

    That is 0 where the direction does not change, and beside an empty subcarrier.
    """
    power = row_power(frames)
    mean_power = power.mean(1, keepdims=True)
    h = frames * (mean_power[..., None] ** -0.5).astype(np.float32)
    jumps = power[:, 1:] * power[:, :-1] / mean_power**2 - received_power(
        h[:, 1:], h[:, :-1].conj()
    )
    return float(jumps.mean(0).max(initial=1e-5))  # above round-off
