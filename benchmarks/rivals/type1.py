"""3GPP Type I single panel, rank 1, codebook mode 1 (TS 38.214 5.2.2.2.1).

w = [v_lm ; j^i2 * v_lm] / sqrt(2), by Table 5.2.2.2.1-5. Field widths follow TS 38.212 6.3.1.1.2.
"""

import numpy as np
from numpy.typing import ArrayLike

from cbedge.benchmarks.rivals.contender import Contender
from cbedge.benchmarks.rivals.panel import Panel, field_width, standard_panel
from cbedge.benchmarks.rivals.subbands import Subbands
from cbedge.codebooks.geometry import Geometry
from cbedge.runtime.channels import as_channels
from cbedge.runtime.report import Reports

CO_PHASES = np.array([1, 1j, -1, -1j], np.complex64)


class TypeOne(Contender):
    """One beam for the band and one co-phase per subband, found by trying them all.

    Fields: i1,1 = l, i1,2 = m, then i2 for each subband. One subband is wideband reporting.
    """

    family = "Type I"

    def __init__(self, panel: Panel, subbands: Subbands) -> None:
        self.name = "Type I wideband" if len(subbands) == 1 else "Type I subband"
        self._panel, self._subbands = panel, subbands
        self._grid = panel.beams.shape[:2]
        self._widths = np.array([*map(field_width, self._grid), *[2] * len(subbands)])
        self.bits = int(self._widths.sum())

    def encode(self, h: np.ndarray) -> Reports:
        beams = self._panel.beams.reshape(-1, self._panel.beams.shape[2])
        halves = self._panel.project(self._subbands.split(h), beams)
        # |a + phase * b|^2 = |a|^2 + |b|^2 + 2 Re(phase * conj(a) * b)
        power = (np.abs(halves) ** 2).sum((1, 2, 3))
        cross = (halves[..., 0, :].conj() * halves[..., 1, :]).sum(2)
        bonus = 2 * (CO_PHASES[:, None, None, None] * cross).real  # (i2, sample, subband, beam)
        beam = (power + bonus.max(0).sum(1)).argmax(1)
        i2 = np.take_along_axis(bonus, beam[None, :, None, None], 3)[..., 0].argmax(0)
        return Reports(np.column_stack([*np.unravel_index(beam, self._grid), i2]), self._widths)

    def decode(self, reports: Reports) -> np.ndarray:
        first, second = (reports.fields[:, :2] % self._grid).T
        phases = CO_PHASES[reports.fields[:, 2:]]
        weights = np.stack([np.ones_like(phases), phases], axis=-1)[..., None]
        halves = weights * self._panel.beams[first, second][:, None, None]
        return self._subbands.spread(self._panel.precoders(halves))


def type1_precoders(h: ArrayLike, array: str | None = None) -> np.ndarray:
    """The wideband Type I precoder that a UE would report for each channel.

    h: complex (sample, subcarrier, antenna). The received signal is sum(h * w).
    array: as `bench rate --array` takes it. The default is a line array.
    Returns complex64 of the same shape, with unit-norm rows.
    """
    channels = as_channels(h)
    subcarriers, antennas = channels.frame_shape
    rival = TypeOne(
        standard_panel(Geometry.parse(array, antennas)), Subbands.of(subcarriers, subcarriers)
    )
    return np.concatenate([rival.decode(rival.encode(part)) for part in channels.chunks("Type I")])
