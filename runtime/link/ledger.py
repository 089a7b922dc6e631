"""Which report is each UE's latest, when datagrams come late, twice or from an earlier start."""

from collections import OrderedDict
from dataclasses import dataclass, field

from cbedge.runtime.link.datagram import Envelope
from cbedge.runtime.link.following import Following
from cbedge.runtime.report import lead
from cbedge.runtime.support.alarms import Alarm

COUNTS = (
    "accepted",
    "missing",  # sequence numbers that were skipped and have not arrived since
    "late",
    "repeated",
    "damaged",
    "wrong_codebook",
    "wrong_version",
    "wrong_key",
    "overflowed",  # the kernel's queue
    "shared_ids",
    "restarts",
    "forgotten_ues",
)
WINDOW = 1024  # a report further behind than this is late, even if it is a copy
# A start normally yields only to a later one. But a board with no battery boots with its clock
# set back, so it also yields once it has been silent this long.
SILENCE_SECONDS = 1.0
_RETIRED_STARTS = 8
_SHARING_TURNS = 3  # fewer could be a restart whose last reports came out of order
_SHARING_SECONDS = 10
_MOST_SENDERS = 64


@dataclass(slots=True)
class Senders:
    """The starts heard under one id. They are alive together if they keep taking turns."""

    last: Envelope  # the furthest report of the start that was heard last
    others: dict[int, Envelope] = field(default_factory=dict)  # the same, by start
    turns: int = 0
    shared_until: float = float("-inf")

    def hear(self, envelope: Envelope) -> bool:
        """Whether a start that had given way has come back with a new report."""
        known = self.last if envelope.start == self.last.start else self.others.get(envelope.start)
        if known and _ahead(envelope, known) <= 0:
            return False
        if known is self.last:
            self.last = envelope
            return False
        self.others.pop(envelope.start, None)
        self.others[self.last.start], self.last = self.last, envelope
        if len(self.others) > _MOST_SENDERS:
            del self.others[next(iter(self.others))]
        self.turns = self.turns + 1 if known else 0
        return known is not None


@dataclass(slots=True)
class Entry:
    envelope: Envelope
    arrival: float
    senders: Senders
    retired: tuple[int, ...] = ()
    seen: int = 1  # bit i: the report i before the latest has arrived
    span: int = 0  # how far the latest report is past the first one of its start
    straggler: tuple[Envelope, float] | None = None  # the first since the latest report
    following: Following | None = None  # while its reports are tracked ones


class Ledger:
    """Remembers at most `max_ues`; one more displaces the UE that has been silent longest.

    signed: reports are authentic, so an old one can only be a replay. None ever takes over.
    """

    def __init__(self, max_ues: int, signed: bool = False) -> None:
        self.counts = dict.fromkeys(COUNTS, 0)
        self.entries: OrderedDict[int, Entry] = OrderedDict()
        self._max_ues, self._signed = max_ues, signed
        self._sharing_alarm, self._clock_alarm = Alarm(), Alarm()

    def offer(self, envelope: Envelope, now: float) -> bool:
        """Count the report, and make it its UE's latest if it is. `now` is monotonic seconds."""
        entry = self.entries.get(envelope.ue_id)
        if entry is None:
            verdict = self._add_ue(envelope, now)
        elif envelope.start == entry.envelope.start:
            verdict = self._continue(entry, envelope, now)
        else:
            verdict = self._restart(entry, envelope, now)
        if entry and entry.senders.hear(envelope) and entry.senders.turns >= _SHARING_TURNS:
            self._note_sharing(entry.senders, now)
        self.counts[verdict] += 1
        if verdict == "accepted":
            self.entries.move_to_end(envelope.ue_id)
        return verdict == "accepted"

    def _note_sharing(self, senders: Senders, now: float) -> None:
        self.counts["shared_ids"] += now > senders.shared_until
        senders.shared_until = now + _SHARING_SECONDS
        self._sharing_alarm.warn(
            "Several live senders share UE id %d, so one of them gets another's precoder. Give "
            "each its own: --ue-id, or ue_id in Python.",
            senders.last.ue_id,
        )

    def _add_ue(self, envelope: Envelope, now: float) -> str:
        self.entries[envelope.ue_id] = Entry(envelope, now, Senders(envelope))
        if len(self.entries) > self._max_ues:
            self.entries.popitem(last=False)
            self.counts["forgotten_ues"] += 1
        return "accepted"

    def _continue(self, entry: Entry, envelope: Envelope, now: float) -> str:
        ahead = envelope.sequence - entry.envelope.sequence
        if not self._signed:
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
        if self._signed:
            takes_over = envelope.start > entry.envelope.start
            if not takes_over and now - entry.arrival >= SILENCE_SECONDS:
                self._clock_alarm.warn(
                    "UE %d is silent but for reports of an earlier start, which are refused. They "
                    "are replays, or else set that UE's clock and restart it.",
                    envelope.ue_id,
                )
        elif envelope.start not in entry.retired:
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
        self.entries[envelope.ue_id] = Entry(envelope, now, entry.senders, retired)
        self.counts["restarts"] += 1
        return "accepted"


def _ahead(envelope: Envelope, other: Envelope) -> int:
    return lead(envelope.sequence, other.sequence)
