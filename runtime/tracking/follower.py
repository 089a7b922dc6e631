"""The BS's end of tracking: one UE's reports in, and never a precoder from the wrong state."""

from collections import OrderedDict
from typing import TYPE_CHECKING

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.report import SEQUENCES, Acknowledgement, Report, lead
from cbedge.runtime.tracking.payload import AFRESH, FARTHEST, Update
from cbedge.runtime.tracking.state import Rules, State

if TYPE_CHECKING:
    from cbedge.runtime.bs import BS

_KEPT_STATES, _KEPT_EARLY = 2 * FARTHEST, 4
_LATEST = 1024  # a report further behind than this is from a new start of the UE


class Follower:
    """Decodes one `Tracker`'s reports, which may be lost, late or repeated. Use `BS.track`.

    in_step: whether the precoder is that of the newest report that came.
    acknowledgement: to pass to the tracker, sooner or later, or not at all.
    """

    def __init__(self, bs: "BS", rules: Rules) -> None:
        self._bs, self._rules, self._sizes = bs, rules, np.diff(rules.first.edges)
        self._states: OrderedDict[int, State] = OrderedDict()
        self._early: OrderedDict[int, Update] = OrderedDict()  # may have overtaken their bases
        self._retired: int | None = None  # the newest report of the UE's start before this
        self._w = np.tile(rules.first.beams[0], (1, len(self._sizes), 1))
        self.acknowledgement, self.in_step = Acknowledgement(), False

    def precoder(self, report: Report) -> np.ndarray:
        """Take a report in, and return the newest good precoder, as `BS.precoder` shapes it.

        Out of step that is an earlier report's, with that report's rank. Before any it is one beam.
        """
        self.take(report)
        return self.current()

    def current(self) -> np.ndarray:
        return self._w.repeat(self._sizes, axis=1)

    def take(self, report: Report) -> None:
        self._bs.check(report)
        if report.sequence is None:
            raise CbedgeError("This report is not from a tracker. Decode it with BS.precoder.")
        update = self._rules.payloads.unpack(int(report.index), report.rank, int(report.bits))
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
            self._early[sequence] = update
            while (decoded := self._decode_one()) is not None:
                if held is None or lead(decoded, held) > 0:
                    held, self._w = decoded, self._states[decoded].w
            _keep_last(self._early, _KEPT_EARLY)
            _keep_last(self._states, _KEPT_STATES)
        self.acknowledgement, self.in_step = Acknowledgement(heard, held), held == heard

    def _decode_one(self) -> int | None:
        for sequence, update in self._early.items():
            base = self._states.get((sequence - update.distance) % SEQUENCES)
            new_layers = update.parts[len(base.layers) if base else 0 :]
            if all(part.mode == AFRESH for part in new_layers):
                self._states[sequence] = self._rules.applied(self._early.pop(sequence), base)
                return sequence
        return None


def _keep_last(entries: OrderedDict, count: int) -> None:
    while len(entries) > count:
        entries.popitem(last=False)
