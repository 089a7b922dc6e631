"""Raw little-endian complex64 frames from a pipe, as GNU Radio and C radio stacks write them."""

import math
import os
import select
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cbedge.runtime.channels import Layout
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.limits import MAX_RX, check_range
from cbedge.runtime.link.stopping import Stop

PLAIN = Layout(("subcarrier", "antenna"))
PLAIN_WITH_RX = Layout(("rx", *PLAIN.axes))
_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 0.5
_FILE_SIGNATURES = (b"\x93NUMPY", b"MATLAB", b"\x89HDF\r\n", b"PK\x03\x04\x14\0", b"PK\x03\x04-\0")


class RawFrames:
    """Yields ([rx,] subcarrier, antenna) frames, each valid until the next, to the end or a stop.

    After a stop it still yields the frames that are already in the pipe.
    rx: the UE's antennas. They come outermost, unless `layout` places them.
    """

    def __init__(
        self, descriptor: int, frame_shape: tuple[int, int], layout: Layout, stop: Stop, rx: int = 1
    ) -> None:
        check_range("--rx", rx, MAX_RX)
        if rx > 1 and "rx" not in layout.axes:
            layout = replace(layout, axes=("rx", *layout.axes))
        self._descriptor, self.layout, self._stop, self.rx = descriptor, layout, stop, rx
        self.stored_shape = layout.stored_shape(frame_shape, rx)
        self._stored = np.empty(self.stored_shape, "<c8")
        self._stop_by = math.inf
        self.frame_bytes = self._stored.nbytes
        self.cut_bytes = 0  # of a last frame that the stream ended in the middle of

    def __iter__(self) -> Iterator[np.ndarray]:
        buffer = self._stored.reshape(-1).view(np.uint8).data
        plain, first = self.layout == (PLAIN if self.rx == 1 else PLAIN_WITH_RX), True
        while True:
            filled = self._fill(buffer)
            if first and bytes(buffer[: min(filled, 6)]) in _FILE_SIGNATURES:
                raise CbedgeError("Live input takes raw frames, but this is a file. Give its name.")
            if filled < len(buffer):
                self.cut_bytes = filled
                return
            if first:
                _check_format(self._stored)
            first = False
            yield self._stored if plain else self.layout.frames(self._stored)[0]

    def _fill(self, buffer: memoryview) -> int:
        filled = 0
        while filled < len(buffer) and self._readable():
            count = os.readv(self._descriptor, [buffer[filled:]])
            if not count:
                break
            filled += count
        return filled

    def _readable(self) -> bool:
        while True:
            stopping = self._stop.requested
            if stopping:
                self._stop_by = min(self._stop_by, time.monotonic() + _DRAIN_SECONDS)
            if select.select([self._descriptor], [], [], _POLL_SECONDS)[0]:
                return time.monotonic() < self._stop_by
            if stopping:
                return False


def _check_format(frame: np.ndarray) -> None:
    """Values of another type or byte order read as floats with random exponents."""
    parts = frame.view("<f4")
    if np.mean(np.isfinite(parts) & (np.abs(parts) > 1e18)) > 0.05:
        raise CbedgeError(
            "The stream does not look like little-endian complex64: its first frame has values "
            "beyond 1e18. Convert it, in NumPy with astype('<c8')."
        )
