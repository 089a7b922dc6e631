"""3GPP Enhanced Type II, Release 16, rank 1, R = 1 (TS 38.214 5.2.2.2.5).

In subband t, row i has the weight sum_f c[i, f] * exp(j 2 pi t d_f / N3) on its beam. Field
widths follow TS 38.212 6.3.2.1.2. The count K of coefficients travels in CSI part 1, beside CQI
and rank, and is neither counted here nor corrupted.
"""

import itertools
import math

import numpy as np

from cbedge.benchmarks.rivals.contender import Contender
from cbedge.benchmarks.rivals.etype2_coefficients import Codes, largest, search, tap_basis
from cbedge.benchmarks.rivals.panel import Panel, UndefinedRivalError, field_width
from cbedge.benchmarks.rivals.subbands import Subbands
from cbedge.runtime.report import Reports

# paramCombination-r16: (L, p_v, beta) by Table 5.2.2.2.5-1, and the fewest ports it is allowed.
COMBINATIONS = {
    1: (2, 1 / 4, 1 / 4, 4),
    2: (2, 1 / 4, 1 / 2, 4),
    3: (4, 1 / 4, 1 / 4, 8),
    4: (4, 1 / 4, 1 / 2, 8),
    5: (4, 1 / 4, 3 / 4, 8),
    6: (4, 1 / 2, 1 / 2, 8),
    7: (6, 1 / 4, 1 / 2, 32),
    8: (6, 1 / 4, 3 / 4, 32),
}
MOST_SUBBANDS = 19


class Subsets:
    """Numbers the ways to choose n_0 < n_1 < ... from `total` as sum_i C(total-1-n_i, size-i)."""

    def __init__(self, total: int, size: int) -> None:
        self.members = np.array(list(itertools.combinations(range(total), size))[::-1], int)
        self.width = field_width(len(self.members))
        self._numbers = {tuple(row): number for number, row in enumerate(self.members.tolist())}

    def number(self, members: np.ndarray) -> np.ndarray:
        return np.array([self._numbers[tuple(row)] for row in members.tolist()])

    def __getitem__(self, numbers: np.ndarray) -> np.ndarray:
        return self.members[numbers % len(self.members)]  # a corrupt number may be too large


class EnhancedTypeTwo(Contender):
    """Fields: i1,1 (rotation), i1,2 (beams), i1,6 (taps), i1,8 (strongest), i2,3 (k1), then
    i1,7 (the bitmap, tap by tap), i2,4 (each other coefficient's k2) and i2,5 (its phase).
    """

    family = "eType II"

    def __init__(self, panel: Panel, subbands: Subbands, combination: int) -> None:
        self.name = f"eType II {combination}"
        self.beams, tap_share, beta, fewest_ports = COMBINATIONS[combination]
        if len(panel.ports) < fewest_ports:
            raise UndefinedRivalError(f"the standard asks for at least {fewest_ports} ports")
        if len(subbands) > MOST_SUBBANDS:
            raise UndefinedRivalError(
                f"a report covers at most {MOST_SUBBANDS} CQI subbands, not {len(subbands)}"
            )
        self._panel, self._subbands = panel, subbands
        self.taps = math.ceil(tap_share * len(subbands))
        self.most = math.ceil(beta * 2 * self.beams * self.taps)

        # Orthogonal beams, (rotation q1 * O2 + q2, beam n2 * N1 + n1, element).
        (o1, o2), size = panel.oversampling, panel.n1 * panel.n2
        grid = panel.beams.reshape(panel.n1, o1, panel.n2, o2, size)
        self._bases = grid.transpose(1, 3, 2, 0, 4).reshape(o1 * o2, size, size)
        self._beam_sets = Subsets(size, self.beams)
        self._tap_sets = Subsets(len(subbands) - 1, self.taps - 1)
        self.bits = int(self.widths(np.array([self.most])).sum())

    def widths(self, counts: np.ndarray) -> np.ndarray:
        """(sample, field) for reports of `counts` non-zero coefficients."""
        head = [field_width(len(self._bases)), self._beam_sets.width, self._tap_sets.width, 0, 4]
        fixed = np.tile(head + [1] * (2 * self.beams * self.taps), (len(counts), 1))
        fixed[:, 3] = np.ceil(np.log2(counts))
        sent = np.arange(1, self.most) < counts[:, None]
        return np.hstack([fixed, 3 * sent, 4 * sent])

    def encode(self, h: np.ndarray) -> Reports:
        parts = self._subbands.split(h)
        rotations, size, _ = self._bases.shape
        y = self._panel.project(parts, self._bases.reshape(-1, size))
        y = np.moveaxis(y.reshape(len(h), -1, rotations, size), 2, 1)
        beams = _members(largest((np.abs(y) ** 2).sum(2), self.beams))
        y = np.take_along_axis(y, beams[:, :, None], 3)
        y = y.reshape(len(h), rotations, *parts.shape[1:3], 2 * self.beams)
        rotation, used, codes = search(y, self.taps, self.most)
        return self._pack(rotation, beams[np.arange(len(h)), rotation], _members(used), codes)

    def _pack(
        self, rotation: np.ndarray, beams: np.ndarray, taps: np.ndarray, codes: Codes
    ) -> Reports:
        # A cyclic shift of the taps only turns each subband's phase. It puts the strongest at 0.
        shift = codes.strongest.any(1).argmax(1)[:, None]
        taps = np.sort((taps - shift) % len(self._subbands))
        source = (taps + shift)[:, None] % len(self._subbands)
        nonzero, strongest, k2, phase = (
            np.take_along_axis(part, source, 2).swapaxes(1, 2).reshape(len(taps), -1)
            for part in (codes.nonzero, codes.strongest, codes.k2, codes.phase)
        )
        others = np.argsort(~nonzero | strongest, axis=1, kind="stable")[:, : self.most - 1]
        fields = [
            rotation,
            self._beam_sets.number(beams),
            self._tap_sets.number(taps[:, 1:] - 1),
            (nonzero.cumsum(1) - 1)[strongest],
            codes.k1,
            nonzero,
            np.take_along_axis(k2, others, 1),
            np.take_along_axis(phase, others, 1),
        ]
        widths = self.widths(nonzero.sum(1))
        return Reports(np.column_stack(fields) * (widths > 0), widths)

    def decode(self, reports: Reports) -> np.ndarray:
        rotation, beam_set, tap_set = reports.fields[:, :3].T
        taps = np.pad(self._tap_sets[tap_set] + 1, ((0, 0), (1, 0)))
        weights = self._codes(reports).values() @ tap_basis(len(self._subbands))[taps]
        weights = weights.swapaxes(1, 2).reshape(len(taps), -1, 2, self.beams)
        beams = self._bases[rotation[:, None], self._beam_sets[beam_set]]
        return self._subbands.spread(self._panel.precoders(weights @ beams[:, None]))

    def _codes(self, reports: Reports) -> Codes:
        """Hand the coefficients to the bitmap's set bits in turn, until either runs out."""
        ends = np.cumsum([3, 1, 1, 2 * self.beams * self.taps, self.most - 1])
        _, position, k1, bitmap, k2, phase = np.split(reports.fields, ends, axis=1)
        sent = np.count_nonzero(np.asarray(reports.widths)[:, ends[-1] :], axis=1)[:, None]
        rank = bitmap.cumsum(1) - 1
        slot = np.clip(rank - (rank > position), 0, self.most - 1)

        def by_row(flat: np.ndarray) -> np.ndarray:
            return flat.reshape(len(flat), self.taps, -1).swapaxes(1, 2)

        def spread(listed: np.ndarray) -> np.ndarray:
            return by_row(np.take_along_axis(np.pad(listed, ((0, 0), (0, 1))), slot, 1))

        nonzero, strongest = (bitmap > 0) & (slot < sent), (bitmap > 0) & (rank == position)
        return Codes(by_row(nonzero), by_row(strongest), k1[:, 0], spread(k2), spread(phase))


def _members(mask: np.ndarray) -> np.ndarray:
    """The ascending positions that a mask marks along its last axis, equally many in each row."""
    return mask.nonzero()[-1].reshape(*mask.shape[:-1], -1)
