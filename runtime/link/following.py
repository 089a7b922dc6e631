"""One UE's tracked reports at a `Receiver`: its follower, and the report that it last decoded."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cbedge.runtime.link.datagram import Envelope

if TYPE_CHECKING:
    from cbedge.runtime.tracking.follower import Follower

REORDERING = 8  # a report at most this far behind may still be the base of those that passed it


class Decoded(NamedTuple):
    envelope: Envelope
    arrival: float
    w: np.ndarray  # (layer, subband, antenna)


class Following:
    def __init__(self, follower: "Follower") -> None:
        self.follower = follower
        self.decoded: Decoded | None = None
        self._recent: deque[tuple[Envelope, float]] = deque(maxlen=2 * REORDERING)

    def take(self, envelope: Envelope, arrival: float) -> None:
        self.follower.take(envelope.report)
        self._recent.appendleft((envelope, arrival))
        for each, when in self._recent:
            if each.report is self.follower.report:
                self.decoded = Decoded(each, when, self.follower.subband_layers)
                break

    def has_taken(self, envelope: Envelope) -> bool:
        """Of the last few."""
        return any(each.sequence == envelope.sequence for each, _ in self._recent)
