"""What passes over the Unix sockets of `run` and `serve`. data/cbedge.h has the same in C."""

import math
import struct
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache
from socket import MSG_WAITALL, socket

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.feedback.columns import details
from cbedge.runtime.frames import FrameShape
from cbedge.runtime.limits import MAX_PAYLOAD_BITS
from cbedge.runtime.link.frame_format import FrameFormat, Grid
from cbedge.runtime.packing import payload_bytes
from cbedge.runtime.report import Report

FRAME_MAGIC, END_MAGIC, QUERY_MAGIC, ANSWER_MAGIC = b"CBH1", b"CBE1", b"CBQ1", b"CBA1"
# magic, flags, slot, rank, bits, noise power, and then the _LAYOUT
FRAME = struct.Struct("<4sIIHHd40s")
# type, order, rx, subcarriers, antennas, bins, FFT size, first bin, stride, offset, bytes
_LAYOUT = struct.Struct("<I4sHHH2x6I")
END = struct.Struct("<4sI")  # magic, slot
QUERY = struct.Struct("<4sII")  # magic, flags, UE id
# magic, flags, slot, sequence, status, rank, CQI, bits, age, subcarriers, antennas, bytes, the
# tracked report's sequence, index
ANSWER = struct.Struct(f"<4sIIIhhhHdHHII4x{payload_bytes(MAX_PAYLOAD_BITS)}s")

HAS_SLOT, SHARED_ID, TRACKED, OUT_OF_STEP = 1, 2, 4, 8  # an answer's flags
MAX_SENT_BYTES = 64 << 20
_TYPES = {1: "complex64", 2: "int16"}
_AXES = {ord("r"): "rx", ord("s"): "subcarrier", ord("a"): "antenna"}


class Status(IntEnum):
    OK = 0
    NONE = 1  # the frame was blank or not finite, or that UE has not reported
    REFUSED = 2  # the cause follows, as text


def parse_frame_header(
    header: bytes | memoryview, frame_shape: FrameShape, conjugate: bool = False
) -> tuple[FrameFormat, tuple[int, int | None, int | None, float | None]]:
    """The format of the values that follow, and the rest of their `Frame`."""
    magic, flags, slot, rank, bits, noise_power, layout = FRAME.unpack(header)
    if magic != FRAME_MAGIC or flags:
        raise CbedgeError(
            "This is no frame header that this version knows. Send frames with the cbedge.h that "
            "'cbedge header' writes, or raw ones on a pipe."
        )
    if not 0 <= noise_power < math.inf:
        raise CbedgeError(f"The noise power is linear, or 0 for none. It cannot be {noise_power}.")
    asked = slot, rank or None, bits or None, noise_power or None
    return _parse_layout(layout, frame_shape, conjugate), asked


@lru_cache(maxsize=8)
def _parse_layout(layout: bytes, frame_shape: FrameShape, conjugate: bool) -> FrameFormat:
    kind, order, rx, *shape, bins, fft_size, first, stride, offset, size = _LAYOUT.unpack(layout)
    order = order.rstrip(b"\0") or b"rsa"
    if size > MAX_SENT_BYTES:
        raise CbedgeError(f"A frame has at most {MAX_SENT_BYTES} bytes, not {size}.")
    if kind not in _TYPES:
        raise CbedgeError(f"A frame's type is 1 for complex64 or 2 for int16, not {kind}.")
    if sorted(order) != sorted(_AXES):
        raise CbedgeError(f"A frame's order has r, s and a once each, unlike {order!r}.")
    if tuple(shape) != frame_shape:
        raise CbedgeError(
            f"The frame has {FrameShape(*shape)}, but the codebook is for {frame_shape}. For "
            "another grid over the same band, give run --subcarriers."
        )
    stride = stride or 1
    bins = bins or fft_size or frame_shape.subcarriers * stride
    grid = Grid(bins, fft_size or bins, first, stride, offset)
    axes = tuple(_AXES[letter] for letter in order)
    found = FrameFormat((rx, *frame_shape), grid, _TYPES[kind], axes, conjugate)
    if size != found.nbytes:
        raise CbedgeError(
            f"The frame has {size} bytes, but {found.dtype} {found.stored_shape} takes "
            f"{found.nbytes}."
        )
    return found


def pack_answer(
    report: Report | None,
    slot: int | None,
    frame_shape: FrameShape,
    precoder: bytes = b"",
    sequence: int = 0,
    age: float = 0.0,
    flags: int = 0,
) -> bytes:
    status = Status.OK if report else Status.NONE
    index = report.index.to_bytes(payload_bytes(report.bits), "big") if report else b""
    flags |= 0 if slot is None else HAS_SLOT
    tracked = report.sequence if report else None
    flags |= 0 if tracked is None else TRACKED
    first = ANSWER_MAGIC, flags, slot or 0, sequence, status, *details(report)
    return ANSWER.pack(*first, age, *frame_shape, len(precoder), tracked or 0, index) + precoder


def refuse(connection: socket, cause: str) -> None:
    """Say why, if the other end still listens, and hang up."""
    text = cause.encode()
    head = ANSWER.pack(
        ANSWER_MAGIC, 0, 0, 0, Status.REFUSED, *details(None), 0, 0, 0, len(text), 0, b""
    )
    with connection, suppress(OSError):
        connection.sendall(head + text)


def receive(connection: socket, buffer: memoryview, patient: Callable[[int], bool]) -> int:
    """Fill the buffer, and return how much of it was filled before the connection ended.

    patient: asked with that count after each short wait, and says whether to go on.
    """
    filled = 0
    while filled < len(buffer):
        try:
            count = connection.recv_into(buffer[filled:], 0, MSG_WAITALL)
        except BlockingIOError:
            if patient(filled):
                continue
            break
        except ConnectionError:
            break
        if not count:
            break
        filled += count
    return filled
