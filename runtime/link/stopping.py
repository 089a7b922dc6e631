"""Ctrl-C, SIGTERM and a hang-up as a request to stop, so that none can lose a recording."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass
class Stop:
    requested: bool = False


@contextmanager
def stop_on_signals() -> Iterator[Stop]:
    """Each signal sets `requested`. A second Ctrl-C or SIGTERM acts as it did before."""
    stop = Stop()
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if in_main_thread else []
    if numbers and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        numbers.append(signal.SIGHUP)

    def request(number: int, _: object) -> None:
        stop.requested = True
        if number != signal.SIGHUP:  # a closing terminal sends that twice
            signal.signal(number, before[number])

    before: dict[int, Any] = {number: signal.signal(number, request) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
