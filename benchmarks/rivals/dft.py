"""Oversampled DFT beams: one for the band, or, as the paper's rival, one for every subcarrier."""

import numpy as np

from cbedge.benchmarks.rivals.contender import Contender
from cbedge.runtime.frames.geometry import Geometry
from cbedge.runtime.limits import MAX_SEARCH_BITS
from cbedge.runtime.metrics import matched_precoder
from cbedge.runtime.report import Reports
from cbedge.runtime.schemes import GainScheme

_GAINS_AT_ONCE = 1 << 17


class WidebandDft(Contender):
    """The DFT beam with the highest SGCS. Past 12 bits a finer grid is no better, so it stops."""

    name = family = "wideband DFT"

    def __init__(
        self, frame_shape: tuple[int, int], bits: int, geometry: Geometry | None = None
    ) -> None:
        self.bits = min(bits, MAX_SEARCH_BITS)
        beams = (geometry or Geometry.parse(None, frame_shape[1])).dft_grid(self.bits)
        self._scheme = GainScheme(*frame_shape, self.bits, beams)

    def encode(self, h: np.ndarray) -> Reports:
        return Reports(self._scheme.encode(h), self.bits)

    def decode(self, reports: Reports) -> np.ndarray:
        return self._scheme.precoders(reports.fields)


class SubcarrierDft(Contender):
    """The best of 2**bits DFT beams on each subcarrier."""

    name = family = "per-subcarrier DFT"

    def __init__(
        self, frame_shape: tuple[int, int], bits: int, geometry: Geometry | None = None
    ) -> None:
        self._width = min(bits, MAX_SEARCH_BITS)
        self._beams = (geometry or Geometry.parse(None, frame_shape[1])).dft_grid(self._width)
        self.bits = frame_shape[0] * self._width

    def encode(self, h: np.ndarray) -> Reports:
        rows = matched_precoder(h).conj().reshape(-1, h.shape[2])
        step = _GAINS_AT_ONCE >> self._width
        best = [
            np.abs(rows[start : start + step] @ self._beams.T).argmax(1)
            for start in range(0, len(rows), step)
        ]
        return Reports(np.concatenate(best).reshape(h.shape[:2]), self._width)

    def decode(self, reports: Reports) -> np.ndarray:
        return self._beams[reports.fields]
