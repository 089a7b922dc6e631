"""Where a set's channels lie in delay. Timing offsets and the FFT's direction both move them."""

import numpy as np
import scipy.fft

from cbedge.codebooks.samples import Samples
from cbedge.runtime.frames import at_unit_scale
from cbedge.runtime.metrics import row_power
from cbedge.runtime.schemes.cnn import combine_antennas, tap_count

_PROFILE_SAMPLES = 2000


def choose_window(samples: Samples, rng: np.random.Generator) -> tuple[int, float]:
    """The first tap of the cyclic window that keeps most energy, and the mean share it keeps."""
    profile = samples.at_most(_PROFILE_SAMPLES, rng).map(_delay_profile, "Delay window").mean(0)
    taps = tap_count(len(profile))
    kept = np.convolve(np.append(profile, profile[: taps - 1]), np.ones(taps), "valid")
    first_tap = int(kept.argmax()) if taps < len(profile) else 0
    return first_tap, float(kept[first_tap])


def one_antenna(h: np.ndarray) -> np.ndarray:
    return combine_antennas(at_unit_scale(h)) if h.ndim == 4 else h


def _delay_profile(h: np.ndarray) -> np.ndarray:
    power = row_power(scipy.fft.ifft(one_antenna(h), axis=1))
    return power / power.sum(1, keepdims=True)
