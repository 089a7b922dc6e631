"""Which earlier report a tracker's next one may build on, by what the BS has acknowledged."""

import secrets

from cbedge.runtime.report import SEQUENCES, Acknowledgement, lead
from cbedge.runtime.tracking.payload import FARTHEST
from cbedge.runtime.tracking.state import State

MOST_UNCONFIRMED = 14  # then a report starts afresh, which heals a loss that nobody told of


class Silence:
    """Where acknowledgements keep time, one that fails to come tells of a loss a report sooner.

    A false alarm throws good reports away, so it is heeded only while it proves right.
    """

    def __init__(self) -> None:
        self._lags = (0, 0)  # of the acknowledgements, at the last two reports
        self._suspect: int | None = None
        self._credit = 1

    def means_loss(self, count: int, heard: int) -> bool:
        (earlier, last), lag = self._lags, count - heard
        self._lags = last, lag
        if heard < 0 or not earlier >= last == lag - 1:
            return False
        self._suspect = heard + 1
        return self._credit > 0

    def check(self, heard: int, held: int | None) -> None:
        if self._suspect is not None and heard >= self._suspect:
            self._credit += 1 if heard > self._suspect and held != heard else -3
            self._credit, self._suspect = min(max(self._credit, -6), 6), None


class Chain:
    """It builds on the last report until it hears of a loss, and then on what the BS holds.

    Reports are numbered here from 0. Their sequence numbers start at random, so that no follower
    takes a restarted tracker's reports, nor the tracker an acknowledgement, for an earlier one's.
    """

    def __init__(self, first_sequence: int | None) -> None:
        self._first = (
            secrets.randbelow(SEQUENCES) if first_sequence is None else int(first_sequence)
        )
        self._states: dict[int, State] = {}
        self._count = 0
        self._unbroken_from = 0  # each report since this one built on the one before
        self._confirmed = 0  # the BS has this one, or it needs no other
        self._base: int | None = None
        self._heard = -1  # this and the next are as the newest acknowledgement has them
        self._held: int | None = None
        self._silence = Silence()

    def base(self) -> tuple[int, State | None]:
        """How many reports back it lies, and the state. (0, None) asks for a fresh start."""
        if self._silence.means_loss(self._count, self._heard):
            self._recover(self._heard + 1, self._held)
        if self._base not in self._states or self._count - self._confirmed >= MOST_UNCONFIRMED:
            return 0, None
        return self._count - self._base, self._states[self._base]

    @property
    def knows_of_no_loss(self) -> bool:
        return self._base == self._count - 1

    def add(self, state: State, distance: int) -> int:
        """Record the report that is sent, and return its sequence number."""
        number = self._base = self._count
        self._states[number] = state
        self._states.pop(number - FARTHEST, None)
        if distance != 1:
            self._unbroken_from = self._confirmed = number
        self._count += 1
        return (self._first + number) % SEQUENCES

    def acknowledge(self, acknowledgement: Acknowledgement) -> None:
        heard, held = (self._number(each) for each in acknowledgement)
        if heard is None or heard < self._heard:
            return
        self._heard, self._held = heard, held
        self._silence.check(heard, held)
        if held != heard:
            self._recover(heard, held)
        elif heard >= self._unbroken_from:
            self._confirmed = max(self._confirmed, heard)

    def _recover(self, missed: int, held: int | None) -> None:
        if missed >= self._confirmed:  # else a later report has already left it behind
            self._base, self._confirmed = held, self._count

    def _number(self, sequence: int | None) -> int | None:
        if sequence is None:
            return None
        number = self._count + lead(sequence, self._first + self._count)
        return number if 0 <= number < self._count else None
