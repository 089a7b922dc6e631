"""One report as a UDP datagram. docs/formats.md gives it byte by byte."""

import struct
import zlib
from typing import NamedTuple

from cbedge.runtime.bs import BS
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.feedback.columns import NO_CQI, details, is_bare
from cbedge.runtime.packing import payload_bytes
from cbedge.runtime.report import Report

MAGIC = b"CBF"
BARE, DETAILED = 1, 2  # the versions
MAX_UE_ID = (1 << 32) - 1
SEQUENCES = 1 << 32
_HEADER = struct.Struct(">3sB8sIQI")  # magic, version, fingerprint, UE id, start, sequence
_DETAILS = struct.Struct(">BbH")  # rank, CQI, bits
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
    def __init__(self, bs: BS) -> None:
        self._bs, self._fingerprint = bs, bytes.fromhex(bs.codebook.fingerprint)[:8]

    def pack(self, envelope: Envelope) -> bytes:
        report = envelope.report
        version = BARE if is_bare(report, self._bs.bits) else DETAILED
        body = _HEADER.pack(MAGIC, version, self._fingerprint, *envelope[:3])
        if version == DETAILED:
            body += _DETAILS.pack(*details(report))
        body += report.index.to_bytes(payload_bytes(report.bits), "big")
        return body + _checksum(body)

    def unpack(self, datagram: bytes) -> Envelope:
        body, checksum = datagram[:-_CHECKSUM_BYTES], datagram[-_CHECKSUM_BYTES:]
        if len(body) < _HEADER.size or not body.startswith(MAGIC) or checksum != _checksum(body):
            raise RejectedDatagramError("damaged")
        _, version, fingerprint, ue_id, start, sequence = _HEADER.unpack_from(body)
        if version not in (BARE, DETAILED):
            raise RejectedDatagramError("wrong_version")
        if fingerprint != self._fingerprint:
            raise RejectedDatagramError("wrong_codebook")
        try:
            return Envelope(ue_id, start, sequence, self._report(version, body[_HEADER.size :]))
        except (CbedgeError, struct.error):
            raise RejectedDatagramError("damaged") from None

    def _report(self, version: int, payload: bytes) -> Report:
        rank, cqi, bits = 1, NO_CQI, self._bs.bits
        if version == DETAILED:
            (rank, cqi, bits), payload = _DETAILS.unpack_from(payload), payload[_DETAILS.size :]
        if len(payload) != payload_bytes(bits):
            raise RejectedDatagramError("damaged")
        report = Report(int.from_bytes(payload, "big"), bits, rank, None if cqi == NO_CQI else cqi)
        self._bs.check(report)
        return report


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")
