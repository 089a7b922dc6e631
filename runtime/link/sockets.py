"""UDP sockets, over IPv4 or IPv6, and Unix sockets for a radio stack on the same machine."""

import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.support.closing import Closing
from cbedge.runtime.support.files import PathLike

POLL_SECONDS = 0.05  # how long a read waits before its caller can notice a stop
_DATAGRAM_BYTES = 2048
_QUEUE_BYTES = 4 << 20
_SO_TIMESTAMPNS, _SO_RXQ_OVFL = 35, 40  # Linux's, which Python does not name
_TIME = struct.Struct("@ll")  # a timeval or a timespec
_NOTES_BYTES = 2 * socket.CMSG_SPACE(_TIME.size)


def udp_socket(host: str, port: int) -> tuple[socket.socket, Any]:
    """A socket of the host's family, and the address. A name with both families means IPv4."""
    if not 0 <= port < 1 << 16:
        raise CbedgeError(f"A port must be from 0 to 65535, not {port}.")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError) as error:
        raise CbedgeError(f"Cannot find the host {host!r} ({error}). Check its name.") from error
    family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    return socket.socket(family, kind, protocol), address


def limit_waits(opened: socket.socket) -> None:
    """A read or write that waits too long raises BlockingIOError. `settimeout` costs a poll."""
    for option, seconds in [(socket.SO_RCVTIMEO, POLL_SECONDS), (socket.SO_SNDTIMEO, 1)]:
        limit = _TIME.pack(*divmod(round(seconds * 1e6), 1_000_000))
        opened.setsockopt(socket.SOL_SOCKET, option, limit)


class Inbox(Closing):
    """A bound UDP socket that knows when the kernel got each datagram, however late it is read.

    dropped: how many datagrams found the kernel's queue full, before the one last read.
    """

    def __init__(self, host: str, port: int) -> None:
        self.socket, address = udp_socket(host, port)
        self.dropped = 0
        with suppress(OSError):  # some systems refuse a size above their limit, where Linux caps it
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _QUEUE_BYTES)
        if sys.platform == "linux":
            for option in (_SO_TIMESTAMPNS, _SO_RXQ_OVFL):
                self.socket.setsockopt(socket.SOL_SOCKET, option, 1)
        limit_waits(self.socket)
        try:
            self.socket.bind(address)
        except OSError as error:
            self.close()
            raise CbedgeError(
                f"Cannot listen on {host} port {port} ({error.strerror}). Choose another."
            ) from error

    def read(self) -> tuple[bytes, float, Any]:
        """A datagram, its arrival in seconds since 1970, and its source; or BlockingIOError."""
        datagram, notes, _, source = self.socket.recvmsg(_DATAGRAM_BYTES, _NOTES_BYTES)
        arrival_time = None
        for _, kind, note in notes:
            if kind == _SO_TIMESTAMPNS:
                seconds, nanoseconds = _TIME.unpack(note)
                arrival_time = seconds + nanoseconds * 1e-9
            else:
                self.dropped = int.from_bytes(note, sys.byteorder)
        return datagram, arrival_time or time.time(), source

    def close(self) -> None:
        self.socket.close()


class UnixListener(Closing):
    """Listens at a path. It replaces a socket that a dead process left there, and nothing else."""

    def __init__(self, path: PathLike) -> None:
        self._path = Path(path).absolute()
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            if self._path.is_socket() and _is_abandoned(path):
                self._path.unlink()
            self.socket.bind(str(path))
        except OSError as error:
            self.socket.close()
            taken = "another process does" if self._path.is_socket() else "it is another file"
            cause = taken if self._path.exists() else error.strerror or error
            raise CbedgeError(f"Cannot listen on {path}: {cause}. Choose another.") from error
        self._inode = self._path.stat().st_ino
        self.socket.listen()
        self.socket.settimeout(POLL_SECONDS)

    def accept(self) -> socket.socket | None:
        """None if nobody connects within POLL_SECONDS."""
        try:
            connection, _ = self.socket.accept()
        except TimeoutError:
            return None
        limit_waits(connection)
        return connection

    def close(self) -> None:
        with suppress(OSError):
            if self._path.stat().st_ino == self._inode:  # and not a successor's
                self._path.unlink()
        self.socket.close()


def _is_abandoned(path: PathLike) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            return True
    return False
