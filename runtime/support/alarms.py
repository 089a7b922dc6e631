"""Warnings about a fault that goes on, which must neither flood a log nor scroll out of it."""

import time

from cbedge.runtime.support.progress import log

_REPEAT_SECONDS = 10


class Alarm:
    """Warns at once, and then at most every ten seconds."""

    def __init__(self) -> None:
        self._due = 0.0

    def warn(self, message: str, *values: object) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _REPEAT_SECONDS
            log.warning(message, *values)
