"""What CsiNet is shown of a channel: 32 taps of its 2D-DFT, as it comes or aligned first."""

from dataclasses import dataclass

import numpy as np

from cbedge.benchmarks.rivals.eigen import leading_eigenvectors
from cbedge.codebooks.cnn.delay_window import choose_window
from cbedge.codebooks.samples import Samples
from cbedge.runtime.channels import as_channels
from cbedge.runtime.metrics import matched_precoder
from cbedge.runtime.schemes.cnn import delay_angle, delay_basis
from cbedge.runtime.schemes.gain import scaled_subcarriers

_WINDOW_SAMPLES = 500


def align(h: np.ndarray) -> np.ndarray:
    """Remove what a precoder does not need, as `gain` does: each subcarrier's power and phase.

    The phases are set so that the band's best beam receives the same one on every subcarrier.
    That moves the strongest path to tap 0, and its strongest angle is then made real.
    """
    x = scaled_subcarriers(h).astype(np.complex64)
    beam = leading_eigenvectors(x.conj().swapaxes(1, 2) @ x)
    x *= np.exp(-1j * np.angle(x @ beam[..., None]))
    angles = np.fft.fft(x.sum(1))
    peak = np.take_along_axis(angles, np.abs(angles).argmax(1)[:, None], 1)
    x *= np.exp(-1j * np.angle(peak))[..., None]
    return x


@dataclass(frozen=True)
class FrontEnd:
    subcarriers: int
    first_tap: int
    aligned: bool

    @classmethod
    def fit(cls, training: Samples, aligned: bool, rng: np.random.Generator) -> "FrontEnd":
        """Put the window where the power is."""
        some = training.at_most(_WINDOW_SAMPLES, rng)
        if aligned:
            some = Samples(as_channels(some.map(align, "Aligning")), np.arange(len(some)))
        return cls(some.channels.frame_shape[0], choose_window(some, rng)[0], aligned)

    def planes(self, h: np.ndarray) -> np.ndarray:
        """Float32 (sample, 2, tap, angle), at unit norm."""
        return delay_angle(align(h) if self.aligned else h, self.first_tap).astype(np.float32)

    def precoders(self, planes: np.ndarray) -> np.ndarray:
        """Pad with zeros, transform back to a channel g, and take conj(g) / |g|."""
        taps = np.fft.ifft(planes[:, 0] + 1j * planes[:, 1], axis=2)
        return matched_precoder(delay_basis(self.subcarriers, self.first_tap).conj().T @ taps)
