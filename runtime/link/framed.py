"""Frames from a radio on a Unix socket. Each says how it lies, and is answered with its report."""

import select
import socket
import time
from collections.abc import Iterator

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames import FrameShape
from cbedge.runtime.link import messages
from cbedge.runtime.link.frame_format import Frame, FrameFormat
from cbedge.runtime.link.messages import END, END_MAGIC, FRAME
from cbedge.runtime.link.sockets import UnixListener
from cbedge.runtime.link.stopping import Stop
from cbedge.runtime.report import Report
from cbedge.runtime.support.alarms import Alarm
from cbedge.runtime.support.closing import Closing
from cbedge.runtime.support.files import PathLike

# A radio that is silent this long has cut its frame, or between frames gives way to another.
SILENCE_SECONDS = 1.0
_DOOR_SECONDS = 0.05  # between looks for a second radio


class FramedSocket(Closing):
    """Yields frames until a stop, each valid until the next, from one radio at a time.

    Follow each with `answer` or `refuse`. A refusal ends the connection, so that the next frame
    starts on a new one, and no fault can shift it.
    """

    def __init__(
        self, path: PathLike, frame_shape: FrameShape, stop: Stop, conjugate: bool = False
    ) -> None:
        self._listener = UnixListener(path)
        self._frame_shape, self._stop, self.conjugate = frame_shape, stop, conjugate
        self._radio: socket.socket | None = None
        self._header = memoryview(bytearray(FRAME.size))
        self._form: FrameFormat | None = None
        self._heard = self._door_due = 0.0
        self._alarm = Alarm()
        self.refused, self.rx = 0, 1

    def __iter__(self) -> Iterator[Frame]:
        while not self._stop.requested:
            if not self._radio:
                self._radio, self._heard = self._listener.accept(), time.monotonic()
                continue
            try:
                frame = self._read(self._radio)
            except CbedgeError as error:
                self.refuse(str(error))
                continue
            if frame is None:
                self._hang_up()
                continue
            yield frame
            self._heard = time.monotonic()
            if self._heard > self._door_due:
                self._turn_others_away()

    def answer(self, report: Report | None, slot: int | None) -> None:
        try:
            if self._radio:
                self._radio.sendall(messages.pack_answer(report, slot, self._frame_shape))
        except BlockingIOError:
            self._alarm.warn("The radio does not read its reports, so it was disconnected.")
            self._hang_up()
        except ConnectionError:
            pass  # the whole frames that it sent before it left are still good

    def refuse(self, cause: str) -> None:
        self.refused += 1
        self._alarm.warn("A frame was refused. %s", cause)
        if self._radio:
            messages.refuse(self._radio, cause)
        self._hang_up()

    def close(self) -> None:
        self._hang_up()
        self._listener.close()

    def _read(self, radio: socket.socket) -> Frame | None:
        """None if the radio has left or given way between frames."""
        filled = messages.receive(radio, self._header, self._awaits_header)
        if not filled:
            return None
        if filled < FRAME.size:
            raise CbedgeError(f"It was cut {filled} bytes into its header.")
        form, asked = messages.parse_frame_header(self._header, self._frame_shape, self.conjugate)
        if form is not self._form:
            self._prepare(form)
        self._heard = time.monotonic()
        filled = messages.receive(radio, self._body, self._awaits_rest)
        if filled < len(self._body):
            raise CbedgeError(f"It was cut after {filled} of its {len(self._body)} bytes.")
        if END.unpack_from(self._body, filled - END.size) != (END_MAGIC, asked[0]):
            raise CbedgeError(
                f"It does not end after the {form.nbytes} bytes that its header gives."
            )
        return Frame(self._frame(), self._stored, form, *asked)

    def _prepare(self, form: FrameFormat) -> None:
        body = np.empty(form.nbytes + END.size, np.uint8)
        self._form, self.rx = form, form.shape[0]
        self._body, self._stored = body.data, body[: form.nbytes]
        self._frame = form.reader(self._stored)

    def _awaits_header(self, filled: int) -> bool:
        if filled:
            return self._awaits_rest(filled)
        if self._awaits_rest(0):
            self._turn_others_away()
        elif _is_readable(self._listener.socket):
            return False
        return not self._stop.requested

    def _awaits_rest(self, _: int) -> bool:
        return time.monotonic() < self._heard + SILENCE_SECONDS and not self._stop.requested

    def _turn_others_away(self) -> None:
        """Two radios would be taken for one UE. But a restarted one waits only for its turn."""
        self._door_due = time.monotonic() + _DOOR_SECONDS
        while _is_readable(self._listener.socket) and self._radio and not _has_left(self._radio):
            if other := self._listener.accept():
                cause = "Another radio is using this socket. Give each UE a run of its own."
                if not _has_left(other):
                    self._alarm.warn("A second radio was refused. %s", cause)
                messages.refuse(other, cause)

    def _hang_up(self) -> None:
        if self._radio:
            self._radio.close()
        self._radio = None


def _is_readable(opened: socket.socket) -> bool:
    return bool(_events(opened) & select.POLLIN)


def _has_left(connection: socket.socket) -> bool:
    return bool(_events(connection) & select.POLLHUP)


def _events(opened: socket.socket) -> int:
    poller = select.poll()
    poller.register(opened, select.POLLIN)
    return sum(events for _, events in poller.poll(0))
