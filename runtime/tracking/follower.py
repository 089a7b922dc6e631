"""The BS's end of tracking: one UE's reports in, and never a precoder from the wrong state."""

from collections import OrderedDict
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.report import SEQUENCES, Acknowledgement, Report, lead
from cbedge.runtime.tracking.payload import AFRESH, FARTHEST, NoUpdateError, Update
from cbedge.runtime.tracking.state import Rules, State

if TYPE_CHECKING:
    from cbedge.runtime.bs import BS

_KEPT_STATES, _KEPT_EARLY = 2 * FARTHEST, 4
_LATEST = 1024  # a report further behind than this is from a new start of the UE


class Follower:
    """Decodes one `Tracker`'s reports, which may be lost, late or repeated. Use `BS.track`.

    in_step: whether the precoder is that of the newest report that came.
    report: the report that the precoder is from, or None before any.
    subband_layers: that precoder, (layer, subband, antenna). It is never written to.
    acknowledgement: to pass to the tracker, sooner or later, or not at all.
    """

    def __init__(self, bs: "BS", rules: Rules) -> None:
        self._bs, self._rules, self._sizes = bs, rules, np.diff(rules.first.edges)
        self._states: OrderedDict[int, State] = OrderedDict()
        self._early: OrderedDict[int, tuple[Update, Report]] = OrderedDict()  # before their bases
        self._retired: int | None = None  # the newest report of the UE's start before this
        self.subband_layers = np.tile(rules.first.beams[0], (1, len(self._sizes), 1))
        self.acknowledgement, self.in_step = Acknowledgement(), False
        self.report: Report | None = None

    def precoder(self, report: Report) -> np.ndarray:
        """Take a report in, and return the newest good precoder, as `BS.precoder` shapes it.

        Out of step that is an earlier report's, with that report's rank. Before any it is one beam.
        """
        self.take(report)
        return self.current()

    def current(self) -> np.ndarray:
        return self.subband_layers.repeat(self._sizes, axis=1)

    def take(self, report: Report) -> None:
        self._bs.check(report)
        if report.sequence is None:
            raise CbedgeError("This report is not from a tracker. Decode it with BS.precoder.")
        sequence, (heard, held) = int(report.sequence), self.acknowledgement
        if heard is None or abs(lead(sequence, heard)) > _LATEST:
            if self._retired is not None and -_LATEST <= lead(sequence, self._retired) <= 0:
                return
            self._retired, heard, held = heard, sequence, None
            self._states.clear()
            self._early.clear()
        elif lead(sequence, heard) > 0:
            heard = sequence
        if sequence not in self._states:
            with suppress(NoUpdateError):  # damaged on its way, and so as good as lost
                payload = int(report.index), int(report.rank), int(report.bits)
                self._early[sequence] = self._rules.payloads.unpack(*payload), report
            while ready := self._decode_one():
                number, state, source = ready
                if state.quiet:  # it keeps the precoder of the report before, if that is held
                    if held == (number - 1) % SEQUENCES and len(state.w) == len(
                        self.subband_layers
                    ):
                        held, self.report = number, source
                elif held is None or lead(number, held) > 0:
                    held, self.report, self.subband_layers = number, source, state.w
            _keep_last(self._early, _KEPT_EARLY)
            _keep_last(self._states, _KEPT_STATES)
        self.acknowledgement, self.in_step = Acknowledgement(heard, held), held == heard

    def _decode_one(self) -> tuple[int, State, Report] | None:
        for sequence, (update, report) in self._early.items():
            base = self._states.get((sequence - update.distance) % SEQUENCES)
            new_layers = update.parts[len(base.layers) if base else 0 :]
            if all(part.mode == AFRESH for part in new_layers):
                del self._early[sequence]
                state = self._states[sequence] = self._rules.applied(update, base)
                return sequence, state, report
        return None


def _keep_last(entries: OrderedDict, count: int) -> None:
    while len(entries) > count:
        entries.popitem(last=False)
