"""One report as a UDP datagram. docs/formats.md gives it byte by byte."""

import struct
import zlib
from typing import NamedTuple

from cbedge.runtime.codebook import Codebook
from cbedge.runtime.packing import payload_bytes
from cbedge.runtime.report import Report

MAGIC, VERSION = b"CBF", 1
MAX_UE_ID = (1 << 32) - 1
SEQUENCES = 1 << 32
_HEADER = struct.Struct(">3sB8sIQI")  # magic, version, fingerprint, UE id, start, sequence
_CHECKSUM_BYTES = 4


class Envelope(NamedTuple):
    """A report, with who sent it and when."""

    ue_id: int
    start: int  # when this run of the UE began, in microseconds since 1970
    sequence: int
    report: Report


class RejectedDatagramError(Exception):
    """Its argument is the count that it belongs to."""


class DatagramFormat:
    def __init__(self, codebook: Codebook) -> None:
        self._fingerprint = bytes.fromhex(codebook.fingerprint)[:8]
        self._bits, self._payload_bytes = codebook.bits, payload_bytes(codebook.bits)

    def pack(self, envelope: Envelope) -> bytes:
        body = _HEADER.pack(MAGIC, VERSION, self._fingerprint, *envelope[:3])
        body += envelope.report.index.to_bytes(self._payload_bytes, "big")
        return body + _checksum(body)

    def unpack(self, datagram: bytes) -> Envelope:
        body, checksum = datagram[:-_CHECKSUM_BYTES], datagram[-_CHECKSUM_BYTES:]
        if len(body) < _HEADER.size or not body.startswith(MAGIC) or checksum != _checksum(body):
            raise RejectedDatagramError("damaged")
        _, version, fingerprint, ue_id, start, sequence = _HEADER.unpack_from(body)
        if version != VERSION:
            raise RejectedDatagramError("wrong_version")
        if fingerprint != self._fingerprint:
            raise RejectedDatagramError("wrong_codebook")
        index = int.from_bytes(body[_HEADER.size :], "big")
        if len(body) != _HEADER.size + self._payload_bytes or index >> self._bits:
            raise RejectedDatagramError("damaged")
        return Envelope(ue_id, start, sequence, Report(index, self._bits))


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")
