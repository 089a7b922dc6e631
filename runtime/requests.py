"""What a UE may be given and asked for, checked against its codebook."""

import math

import numpy as np
from numpy.typing import ArrayLike

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames import as_array, with_rx
from cbedge.runtime.frames.occupancy import without_filler
from cbedge.runtime.limits import MAX_RX
from cbedge.runtime.schemes import Scheme


class Requests:
    def __init__(self, scheme: Scheme) -> None:
        self._scheme, self._frame_shape = scheme, scheme.frame_shape
        self._widths: dict[tuple[range, int], np.ndarray] = {}

    def frames(self, frames: ArrayLike, batch: bool) -> np.ndarray:
        """One frame or a batch, as (sample, rx, subcarrier, antenna)."""
        frames = as_array(frames)
        if frames.dtype.kind != "c":
            raise CbedgeError(
                f"Channels must be complex numbers, not {frames.dtype}. Join real and imaginary "
                "parts as re + 1j * im, or load a file with read_channels."
            )
        h = with_rx(frames if batch else frames[None])
        if h.shape[2:] != self._frame_shape or not 1 <= h.shape[1] <= MAX_RX:
            raise CbedgeError(
                f"Got shape {frames.shape}, but the codebook is for {self._frame_shape}. Order the "
                f"axes as ({'sample, ' * batch}[rx,] subcarrier, antenna), with at most {MAX_RX} "
                "for rx, or design one for this shape."
            )
        may_have_filler = batch or h.item(0) == h.item(h.shape[3] - 1)  # to save a frame 5 us
        return without_filler(h) if may_have_filler else h

    def ranks(
        self, rx: int, rank: int | None, bits: int | None, adapts: bool, tracked: bool = False
    ) -> tuple[range, int]:
        """The ranks to try, and the bits of each report."""
        scheme = self._scheme
        scheme.check_request(rank, bits, tracked)
        bits = scheme.bits if bits is None else int(bits)
        if rank is None:
            most = min(scheme.rank, rx, (bits - tracked) // scheme.fewest_bits) if adapts else 1
            return range(1, most + 1), bits
        if rank > rx:
            raise CbedgeError(f"Rank {rank} needs as many UE antennas, and the frame has {rx}.")
        return range(rank, rank + 1), bits

    def widths(self, ranks: range, bits: int) -> np.ndarray:
        """The field widths of each report to try: (candidate, layer, field)."""
        if (ranks, bits) not in self._widths:
            request = np.zeros((len(ranks), ranks[-1], len(self._scheme.field_widths)), np.int64)
            for widths, rank in zip(request, ranks, strict=True):
                widths[:rank] = self._scheme.report_widths(rank, bits)
            self._widths[ranks, bits] = request
        return self._widths[ranks, bits]


def checked_noise(noise_power: ArrayLike, count: int) -> np.ndarray:
    """float64 (count,)"""
    if isinstance(noise_power, float) and 0 < noise_power < math.inf:  # the quickest way
        return np.full(count, noise_power)
    noise = np.asarray(noise_power)
    if noise.dtype.kind not in "fiu" or noise.shape not in ((), (count,)):
        raise CbedgeError("The noise power must be one real number, or one for each frame.")
    if not (usable := (noise > 0) & (noise < np.inf)).all():
        raise CbedgeError(
            f"The noise power must be positive and finite, not {noise[~usable][0]}. It is linear, "
            "not in dB."
        )
    return np.full(count, noise, float)
