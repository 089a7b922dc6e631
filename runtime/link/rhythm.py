"""Being awake when a steady radio's next frame comes, since waking a core takes tens of us."""

import os
import select
import socket
import time

_WATCH_SECONDS = 3e-4  # either side of the time that a frame is due
_LONGEST_PERIOD = 0.05


class Rhythm:
    def __init__(self) -> None:
        self._last, self._periods = 0.0, (0.0, 0.0)

    def beat(self) -> None:
        """A frame has just begun."""
        now = time.perf_counter()
        self._last, self._periods = now, (self._periods[1], now - self._last)

    def await_next(self, radio: socket.socket) -> None:
        """Returns when the radio has written, or soon after it should have."""
        earlier, period = self._periods
        if abs(period - earlier) > _WATCH_SECONDS or period > _LONGEST_PERIOD:
            return
        due = self._last + (earlier + period) / 2
        poller = select.poll()
        poller.register(radio, select.POLLIN)
        if (nap := due - _WATCH_SECONDS - time.perf_counter()) > 0:
            select.select([radio], [], [], nap)
        while not poller.poll(0) and time.perf_counter() < due + _WATCH_SECONDS:
            os.sched_yield()
