"""What an imported network is shown of a frame, and how its output becomes a precoder.

Planes are real (run, 2, row, antenna), real then imaginary. Nothing in them is fitted to data.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames import row_power, with_rx
from cbedge.runtime.frames.subbands import layer_directions, subband_edges
from cbedge.runtime.limits import check_range
from cbedge.runtime.metrics import matched_precoder, scale_to_unit_rows
from cbedge.runtime.schemes.cnn import combine_antennas, delay_angle, delay_basis, tap_count
from cbedge.runtime.schemes.scheme import split_planes

CHANNEL, ANGLE_DELAY, EIGENVECTORS = INPUTS = ("channel", "angle-delay", "eigenvectors")
# An antenna with less than this share of the mean power has a phase that rounding decides.
WEAK_ANTENNA = 1e-3


@dataclass(frozen=True, eq=False)
class ModelInput:
    name: str
    first_tap: int  # with `taps`, the window of angle-delay, which wraps round
    taps: int
    edges: np.ndarray  # of the subbands, the last being the number of subcarriers

    @classmethod
    def of(
        cls,
        name: str,
        subcarriers: int,
        first_tap: int | None = None,
        taps: int | None = None,
        subband_size: int | None = None,
    ) -> "ModelInput":
        """From a user's options, of which None is the default."""
        if name != ANGLE_DELAY and (first_tap, taps) != (None, None):
            raise CbedgeError(f"Only the input angle-delay has a window of taps, not {name}.")
        if name != EIGENVECTORS and subband_size is not None:
            raise CbedgeError(f"Only the input eigenvectors has subbands, not {name}.")
        first_tap, taps = first_tap or 0, tap_count(subcarriers) if taps is None else taps
        if not isinstance(first_tap, int | np.integer) or not isinstance(taps, int | np.integer):
            raise CbedgeError(f"Taps are whole numbers, not {first_tap!r} and {taps!r}.")
        edges = subband_edges(subcarriers, subband_size)
        return cls(name, int(first_tap) % subcarriers, int(taps), edges)

    def __post_init__(self) -> None:
        if self.name not in INPUTS:
            raise CbedgeError(f"There is no input {self.name!r}. Choose {', '.join(INPUTS)}.")
        check_range("The first tap, counted from 1,", self.first_tap + 1, self.subcarriers)
        check_range("The number of taps", self.taps, self.subcarriers)

    @property
    def subcarriers(self) -> int:
        return int(self.edges[-1])

    @property
    def rows(self) -> int:
        rows = {ANGLE_DELAY: self.taps, EIGENVECTORS: len(self.edges) - 1}
        return rows.get(self.name, self.subcarriers)

    def planes(self, h: np.ndarray, layers: int = 1) -> np.ndarray:
        """float64, with each sample's layers in a row, from frames that are not blank."""
        h = with_rx(h).astype(np.complex128)
        if self.name == EIGENVECTORS:
            e = layer_directions(h, self.edges, layers)
            return split_planes(_anchored(e).reshape(-1, *e.shape[2:]))
        h = combine_antennas(h) if h.shape[1] > 1 else h[:, 0]
        if self.name == ANGLE_DELAY:
            return delay_angle(h, self.first_tap, self.taps)
        return split_planes(h / np.linalg.norm(h, axis=(1, 2), keepdims=True))

    def beams(self, planes: np.ndarray) -> np.ndarray:
        """The precoders that planes stand for: complex64 (run, subcarrier or subband, antenna)."""
        x = np.empty(planes[:, 0].shape, np.complex64)
        x.real, x.imag = planes[:, 0], planes[:, 1]
        if self.name == EIGENVECTORS:
            return scale_to_unit_rows(x)
        if self.name == ANGLE_DELAY:
            x = self._to_subcarriers @ np.fft.ifft(x, axis=2).astype(np.complex64, copy=False)
        return matched_precoder(x)

    def spread(self, beams: np.ndarray) -> np.ndarray:
        """`beams`, with any leading axes, on every subcarrier."""
        return beams.repeat(np.diff(self.edges), -2) if self.name == EIGENVECTORS else beams

    @cached_property
    def _to_subcarriers(self) -> np.ndarray:
        basis = delay_basis(self.subcarriers, self.first_tap, self.taps)
        return basis.conj().T.astype(np.complex64, "C")


def _anchored(e: np.ndarray) -> np.ndarray:
    """`layer_directions` at unit norm, with the first antenna that is not weak real and positive.

    An empty subband stays zero, and a layer that the channel lacks still fades out.
    """
    power = np.abs(e) ** 2
    first = (power > WEAK_ANTENNA * power.mean(3, keepdims=True)).argmax(3)
    anchor = np.take_along_axis(e, first[..., None], 3)
    size = np.abs(anchor) * np.sqrt(row_power(e[:, :1]))[..., None]
    return e * anchor.conj() / np.where(size > 0, size, 1)
