"""The UE's end of the live link."""

import operator
import socket
import time
from contextlib import suppress
from typing import SupportsIndex

import numpy as np

from cbedge.runtime.bs import BS
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.link.datagram import MAX_SLOT, MAX_UE_ID, DatagramFormat, Envelope
from cbedge.runtime.link.keys import Key
from cbedge.runtime.link.sockets import udp_socket
from cbedge.runtime.packing import checked_index
from cbedge.runtime.report import SEQUENCES, Acknowledgement, Report
from cbedge.runtime.support.closing import Closing
from cbedge.runtime.support.files import PathLike

_ACK_BYTES, _MOST_AT_ONCE = 128, 256


class Sender(Closing):
    """Sends one UE's reports to a `Receiver`.

    key_file: the secret that the receiver has too. Every report is then signed.

    >>> with Sender("site.cbk", "127.0.0.1", 5600, ue_id=7) as sender:
    ...     sender.send(ue.report(frame, noise_power=n0))
    """

    def __init__(
        self,
        codebook: Codebook | PathLike,
        host: str,
        port: int,
        ue_id: int = 0,
        key_file: PathLike | None = None,
    ) -> None:
        if not 0 <= ue_id <= MAX_UE_ID:
            raise CbedgeError(f"A UE id must be from 0 to {MAX_UE_ID}, not {ue_id}.")
        self._bs = BS(codebook)
        self._key = None if key_file is None else Key(key_file)
        self._format = DatagramFormat(self._bs, self._key)
        self._ue_id, self._start, self._sequence = ue_id, time.time_ns() // 1000, 0
        self._socket, self._address = udp_socket(host, port)

    def send(self, report: Report | SupportsIndex | np.ndarray, slot: int | None = None) -> int:
        """Send a report, or a bare index, and return its sequence number.

        slot: the radio's own number for the frame, which the receiver gives back.

        Raises `CbedgeError` if it does not fit the codebook, and OSError if the network refuses it.
        """
        if isinstance(report, Report):
            self._bs.check(report)
            bits, cqi = int(report.bits), None if report.cqi is None else int(report.cqi)
            report = Report(
                checked_index(report.index, bits), bits, report.rank, cqi, report.sequence
            )
        else:
            report = Report(checked_index(report, self._bs.bits), self._bs.bits)
        if slot is not None and not 0 <= operator.index(slot) <= MAX_SLOT:
            raise CbedgeError(f"A slot must be from 0 to {MAX_SLOT}, not {slot}.")
        envelope = Envelope(self._ue_id, self._start, self._sequence, report, slot)
        self._sequence = (self._sequence + 1) % SEQUENCES
        if self._key and not self._sequence:  # a number that came round would let a replay in
            self._start += 1
        self._socket.sendto(self._format.pack(envelope), self._address)
        return envelope.sequence

    def acknowledgements(self) -> list[Acknowledgement]:
        """Those that have come since the last call, for `Tracker.acknowledge`. It never waits."""
        found = []
        with suppress(OSError):  # there is no more, or the network is down
            for _ in range(_MOST_AT_ONCE):
                datagram = self._socket.recv(_ACK_BYTES, socket.MSG_DONTWAIT)
                found.append(self._format.acknowledgement(datagram, self._ue_id, self._start))
        return [each for each in found if each is not None]

    def close(self) -> None:
        self._socket.close()
