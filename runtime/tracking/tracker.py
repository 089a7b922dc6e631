"""The UE's end of tracking: each report refines the last, or starts afresh when that is better."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cbedge.runtime.adaptation import best_candidate
from cbedge.runtime.backends.cpu.compiled import Direct
from cbedge.runtime.backends.cpu.sinr import layer_sinr
from cbedge.runtime.backends.cpu.stages import frame_directions
from cbedge.runtime.errors import CbedgeError, UnusableFrameError
from cbedge.runtime.report import Acknowledgement, Report
from cbedge.runtime.requests import checked_noise
from cbedge.runtime.tracking.chain import Chain
from cbedge.runtime.tracking.drafts import (
    Draft,
    fresh_draft,
    judged,
    layer_gains,
    refining_draft,
    reported_draft,
)
from cbedge.runtime.tracking.odds import Odds
from cbedge.runtime.tracking.payload import QUIET_BITS
from cbedge.runtime.tracking.predictor import Predictor
from cbedge.runtime.tracking.state import Rules, State

if TYPE_CHECKING:
    from cbedge.runtime.ue import UE

_LEAST_NOISE = 1e-100  # whose SINR float64 can still hold

_directions, _layer_sinr = Direct(frame_directions), Direct(layer_sinr)


class Tracker:
    """Reports one moving UE's frames, which come at a steady rate. Use `UE.track`."""

    def __init__(self, ue: "UE", rules: Rules, ahead: int, first_sequence: int | None) -> None:
        self._ue, self._rules, self._chain = ue, rules, Chain(first_sequence)
        self._predictor = Predictor(ahead, ue.codebook.array, ue.backend == "reference")
        self._odds: dict[tuple[int, int], Odds] = {}  # by rank and bits
        self._in_use = np.empty(0)  # the precoder after the last report

    def report(
        self,
        frame: ArrayLike,
        *,
        rank: int | None = None,
        bits: int | None = None,
        noise_power: float | None = None,
    ) -> Report:
        """As `UE.report`, but for the channel `ahead` frames from now, and for a `Follower`."""
        (frame,) = self._ue.requests.frames(frame, batch=False)
        noise = None if noise_power is None else checked_noise(noise_power, 1).item()
        ranks, bits = self._ue.requests.ranks(len(frame), rank, bits, noise is not None, True)
        h, scale = self._predictor.scaled(frame, noise)
        e = _directions(h, self._rules.first.edges, ranks[-1])[0]
        distance, base = self._chain.base()
        drafts = [self._best_draft(h, e, each, bits, distance, base) for each in ranks]
        best, cqi = (0, None) if noise is None else self._adapt(h, drafts, noise / scale / scale)
        update, state, self._in_use, _ = drafts[best]
        index = self._rules.payloads.pack(update)
        return Report(index, bits, ranks[best], cqi, self._chain.add(state, update.distance))

    def observe(self, frame: ArrayLike) -> None:
        """Learn from a frame that gets no report."""
        with suppress(UnusableFrameError):
            self._predictor.scaled(self._ue.requests.frames(frame, batch=False)[0], None)

    def skip(self) -> None:
        """Let a frame's time pass, when the radio has none to give."""
        self._predictor.skip()

    def acknowledge(self, acknowledgement: Acknowledgement) -> None:
        """Take in what a follower had at some time. It may be late, repeated or out of order."""
        if not isinstance(acknowledgement, Acknowledgement):
            raise CbedgeError(f"Pass a follower's acknowledgement, not {acknowledgement!r}.")
        self._chain.acknowledge(acknowledgement)

    def warm_up(self) -> None:
        """Call every kernel once, which spoils this tracker."""
        for _ in range(3):
            self.report(np.ones(self._ue.frame_shape, np.complex64), noise_power=1.0)

    def _adapt(self, h: np.ndarray, drafts: list[Draft], noise_power: float) -> tuple[int, int]:
        ranks = [len(draft.gains) for draft in drafts]
        sinr, edges = np.zeros((1, len(drafts), ranks[-1], h.shape[1])), self._rules.first.edges
        noise_power = max(noise_power, _LEAST_NOISE)
        for draft, out in zip(drafts, sinr[0], strict=True):
            band = _layer_sinr(h, draft.w, edges, noise_power, out)
        best, cqi = best_candidate(sinr, band * np.array([ranks]))
        return best.item(), cqi.item()

    def _best_draft(
        self, h: np.ndarray, e: np.ndarray, rank: int, bits: int, distance: int, base: State | None
    ) -> Draft:
        odds = self._odds.get((rank, bits)) or self._odds.setdefault((rank, bits), Odds(rank))
        refining = (
            refining_draft(self._rules, e, base, distance, bits, odds.enough) if base else None
        )
        if refining and refining.state.quiet:
            refining = judged(e, refining.update, refining.state, self._in_use)
        if not base and self._may_start_quietly(e, rank, bits, odds):
            update, state, *_ = fresh_draft(self._rules, e, rank, bits, quiet=True)
            return judged(e, update, state, self._in_use)
        if refining and odds.skips_fresh(refining.gains):
            return refining
        if self._ue.backend == "cpu":  # which need not find the directions again
            fresh = fresh_draft(self._rules, e, rank, bits)
        else:
            fresh = reported_draft(self._rules, e, self._ue.report(h, rank=rank, bits=bits - 1))
        odds.record(fresh.gains, refining.gains if refining else None)
        return refining if refining and sum(refining.gains) >= sum(fresh.gains) else fresh

    def _may_start_quietly(self, e: np.ndarray, rank: int, bits: int, odds: Odds) -> bool:
        """A start that is only a precaution need not replace a better precoder at once."""
        fits = bits - 1 - QUIET_BITS >= rank * self._rules.payloads.fewest_bits
        if not (fits and self._chain.knows_of_no_loss and len(self._in_use) == rank):
            return False
        return sum(layer_gains(e, self._in_use)) > sum(odds.enough)
