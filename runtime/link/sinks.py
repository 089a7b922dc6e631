"""Where `run` puts reports, besides a `Recorder`."""

import sys
import time

from cbedge.runtime.feedback.columns import details, sequence_of
from cbedge.runtime.link.sender import Sender
from cbedge.runtime.packing import index_text
from cbedge.runtime.report import Report
from cbedge.runtime.support.progress import log

_OVERSLEEP_SECONDS = 0.01  # the most lateness that a `Pacer` makes up for


class Printer:
    """One line per frame on standard output, at once. A frame with no report has index -1.

    The line is the index, and unless the run's reports are `bare`, then the rank and the CQI.
    If they are `tracked`, the sequence number follows.
    """

    def __init__(self, codebook_bits: int, bare: bool, tracked: bool = False) -> None:
        self._bits, self._bare, self._tracked = codebook_bits, bare, tracked

    def add(self, report: Report | None, slot: int | None = None) -> None:
        line = index_text(report.index, self._bits) if report else "-1"
        if not self._bare:
            rank, cqi, _ = details(report)
            line += f" {rank} {cqi}"
        if self._tracked:
            line += f" {sequence_of(report)}"
        sys.stdout.write(f"{line}\n")
        sys.stdout.flush()


class Transmitter:
    """One datagram per report. A network that is down costs reports, not the run."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self.unsent = 0

    def add(self, report: Report | None, slot: int | None = None) -> None:
        if report is None:
            return
        try:
            self._sender.send(report, slot)
        except OSError as error:
            if not self.unsent:
                log.warning("A report was not sent (%s). Such reports are counted.", error.strerror)
            self.unsent += 1


class Pacer:
    """Holds the sinks after it to a frame rate. After a stall it does not rush to catch up."""

    def __init__(self, frame_rate: float) -> None:
        self._period, self._due = 1 / frame_rate, 0.0

    def add(self, report: Report | None, slot: int | None = None) -> None:
        now = time.perf_counter()
        if now < self._due:
            time.sleep(self._due - now)
        elif now > self._due + _OVERSLEEP_SECONDS:  # the first frame, or a stall
            self._due = now
        self._due += self._period
