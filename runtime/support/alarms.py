"""Warnings about a fault that goes on, which must neither flood a log nor scroll out of it."""

import time

from cbedge.runtime.support.progress import log


class Alarm:
    """Warns at once, and then at most once in each `repeat_seconds`."""

    def __init__(self, repeat_seconds: float = 10) -> None:
        self._repeat_seconds, self._due = repeat_seconds, 0.0

    def warn(self, message: str, *values: object) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._repeat_seconds
            log.warning(message, *values)
