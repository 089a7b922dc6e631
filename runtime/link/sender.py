"""The UE's end of the live link."""

import time

from cbedge.runtime.codebook import Codebook, as_codebook
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.link.datagram import MAX_UE_ID, SEQUENCES, DatagramFormat, Envelope
from cbedge.runtime.link.sockets import udp_socket
from cbedge.runtime.packing import checked_index
from cbedge.runtime.report import Report
from cbedge.runtime.support.closing import Closing
from cbedge.runtime.support.files import PathLike


class Sender(Closing):
    """Sends one UE's indices to a `Receiver`.

    >>> with Sender("site.cbk", "127.0.0.1", 5600, ue_id=7) as sender:
    ...     sender.send(ue.encode(frame))
    """

    def __init__(self, codebook: Codebook | PathLike, host: str, port: int, ue_id: int = 0) -> None:
        if not 0 <= ue_id <= MAX_UE_ID:
            raise CbedgeError(f"A UE id must be from 0 to {MAX_UE_ID}, not {ue_id}.")
        loaded = as_codebook(codebook)
        self._bits, self._format = loaded.bits, DatagramFormat(loaded)
        self._ue_id, self._start, self._sequence = ue_id, time.time_ns() // 1000, 0
        self._socket, self._address = udp_socket(host, port)

    def send(self, index: int) -> int:
        """Returns the report's sequence number. Raises OSError if the network refuses it."""
        report = Report(checked_index(index, self._bits), self._bits)
        envelope = Envelope(self._ue_id, self._start, self._sequence, report)
        self._sequence = (self._sequence + 1) % SEQUENCES
        self._socket.sendto(self._format.pack(envelope), self._address)
        return envelope.sequence

    def close(self) -> None:
        self._socket.close()
