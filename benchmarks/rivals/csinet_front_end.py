"""What CsiNet is shown of a channel: 32 taps of its 2D-DFT, as it comes or aligned first."""

from dataclasses import dataclass

import numpy as np

from cbedge.benchmarks.rivals.eigen import leading_eigenvectors
from cbedge.codebooks.cnn.delay_window import choose_window
from cbedge.codebooks.samples import Samples
from cbedge.runtime.channels import as_channels
from cbedge.runtime.schemes.gain import scaled_subcarriers
from cbedge.runtime.schemes.model_inputs import ANGLE_DELAY, ModelInput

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
    window: ModelInput
    aligned: bool

    @classmethod
    def fit(cls, training: Samples, aligned: bool, rng: np.random.Generator) -> "FrontEnd":
        """Put the window where the power is."""
        some = training.at_most(_WINDOW_SAMPLES, rng)
        if aligned:
            some = Samples(as_channels(some.map(align, "Aligning")), np.arange(len(some)))
        subcarriers, first_tap = some.channels.frame_shape[0], choose_window(some, rng)[0]
        return cls(ModelInput.of(ANGLE_DELAY, subcarriers, first_tap), aligned)

    def seen(self, h: np.ndarray) -> np.ndarray:
        return align(h) if self.aligned else h

    def planes(self, h: np.ndarray) -> np.ndarray:
        return self.window.planes(self.seen(h)).astype(np.float32)
