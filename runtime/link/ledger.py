"""Which report is each UE's latest, when datagrams come late, twice or from an earlier start."""

from collections import OrderedDict
from dataclasses import dataclass

from cbedge.runtime.link.datagram import SEQUENCES, Envelope

COUNTS = (
    "accepted",
    "missing",  # sequence numbers that were skipped and have not arrived since
    "late",
    "repeated",
    "damaged",
    "wrong_codebook",
    "wrong_version",
    "restarts",
    "forgotten_ues",
)
WINDOW = 1024  # a report further behind than this is late, even if it is a copy
# A start normally yields only to a later one. But a board with no battery boots with its clock
# set back, so it also yields once it has been silent this long.
SILENCE_SECONDS = 1.0
_RETIRED_STARTS = 8


@dataclass(slots=True)
class Entry:
    envelope: Envelope
    arrival: float
    retired: tuple[int, ...] = ()
    seen: int = 1  # bit i: the report i before the latest has arrived
    span: int = 0  # how far the latest report is past the first one of its start
    straggler: tuple[Envelope, float] | None = None  # the first since the latest report


class Ledger:
    """Remembers at most `max_ues`; one more displaces the UE that has been silent longest."""

    def __init__(self, max_ues: int) -> None:
        self.counts = dict.fromkeys(COUNTS, 0)
        self.entries: OrderedDict[int, Entry] = OrderedDict()
        self._max_ues = max_ues

    def offer(self, envelope: Envelope, now: float) -> bool:
        """Count the report, and make it its UE's latest if it is. `now` is monotonic seconds."""
        entry = self.entries.get(envelope.ue_id)
        if entry is None:
            verdict = self._add_ue(envelope, now)
        elif envelope.start == entry.envelope.start:
            verdict = self._continue(entry, envelope, now)
        else:
            verdict = self._restart(entry, envelope, now)
        self.counts[verdict] += 1
        if verdict == "accepted":
            self.entries.move_to_end(envelope.ue_id)
        return verdict == "accepted"

    def _add_ue(self, envelope: Envelope, now: float) -> str:
        self.entries[envelope.ue_id] = Entry(envelope, now)
        if len(self.entries) > self._max_ues:
            self.entries.popitem(last=False)
            self.counts["forgotten_ues"] += 1
        return "accepted"

    def _continue(self, entry: Entry, envelope: Envelope, now: float) -> str:
        ahead = _ahead(envelope, entry.envelope)
        if ahead > 0:
            self.counts["missing"] += ahead - 1
            entry.seen = (entry.seen << min(ahead, WINDOW) | 1) & ((1 << WINDOW) - 1)
            entry.envelope, entry.arrival, entry.straggler = envelope, now, None
            entry.span += ahead
            return "accepted"
        if -ahead >= WINDOW:
            return "late"
        if entry.seen >> -ahead & 1:
            return "repeated"
        entry.seen |= 1 << -ahead
        self.counts["missing"] -= -ahead < entry.span
        return "late"

    def _restart(self, entry: Entry, envelope: Envelope, now: float) -> str:
        if envelope.start not in entry.retired:
            takes_over = (
                envelope.start > entry.envelope.start or now - entry.arrival >= SILENCE_SECONDS
            )
        elif entry.straggler is None or entry.straggler[0].start != envelope.start:
            takes_over, entry.straggler = False, (envelope, now)
        else:  # a start that goes on counting while its successor is silent was alive all along
            first, since = entry.straggler
            takes_over = _ahead(envelope, first) > 0 and now - since >= 2 * SILENCE_SECONDS
        if not takes_over:
            return "late"
        retired = (entry.envelope.start, *entry.retired)[:_RETIRED_STARTS]
        self.entries[envelope.ue_id] = Entry(envelope, now, retired)
        self.counts["restarts"] += 1
        return "accepted"


def _ahead(envelope: Envelope, other: Envelope) -> int:
    """The signed difference of sequence numbers that wrap round."""
    return (envelope.sequence - other.sequence + SEQUENCES // 2) % SEQUENCES - SEQUENCES // 2
