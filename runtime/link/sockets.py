"""UDP sockets, over IPv4 or IPv6."""

import socket
from typing import Any

from cbedge.runtime.errors import CbedgeError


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
