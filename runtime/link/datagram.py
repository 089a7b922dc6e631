"""One report as a UDP datagram. docs/formats.md gives it byte by byte."""

import struct
import zlib
from hmac import compare_digest
from typing import NamedTuple

from cbedge.runtime.bs import BS
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.feedback.columns import NO_CQI, details, is_bare
from cbedge.runtime.link.keys import TAG_BYTES, Key
from cbedge.runtime.packing import payload_bytes
from cbedge.runtime.report import Acknowledgement, Report

MAGIC, ACK_MAGIC = b"CBF", b"CBK\x01"
BARE, DETAILED = 1, 2  # the versions
SIGNED, HAS_SLOT, TRACKED = 1, 2, 4  # the flags of version 2
HOLDS = 2  # with SIGNED, the flags of an acknowledgement
MAX_UE_ID = MAX_SLOT = (1 << 32) - 1
_HEADER = struct.Struct(">3sB8sIQI")  # magic, version, fingerprint, UE id, start, sequence
_DETAILS = struct.Struct(">BbHHI")  # rank, CQI, bits, flags, slot
_SEQUENCE = struct.Struct(">I")  # a tracked report's own
_ACK = struct.Struct(">4s8sIQHII")  # magic, fingerprint, UE id, start, flags, heard, held
_CHECKSUM_BYTES = 4


class Envelope(NamedTuple):
    """A report, with who sent it and when."""

    ue_id: int
    start: int  # when this run of the UE began, in microseconds since 1970
    sequence: int
    report: Report
    slot: int | None = None  # the radio's own number for the frame
    arrival_time: float = 0.0  # in seconds since 1970. The receiver adds it.


class RejectedDatagramError(Exception):
    """Its argument is the count that it belongs to."""


class DatagramFormat:
    """With a key, every datagram is signed, and no other is taken."""

    def __init__(self, bs: BS, key: Key | None = None) -> None:
        self._bs, self._key = bs, key
        self._fingerprint = bytes.fromhex(bs.codebook.fingerprint)[:8]

    def pack(self, envelope: Envelope) -> bytes:
        report, slot = envelope.report, envelope.slot
        flags = (SIGNED if self._key else 0) | (0 if slot is None else HAS_SLOT)
        flags |= 0 if report.sequence is None else TRACKED
        version = BARE if not flags and is_bare(report, self._bs.bits) else DETAILED
        body = _HEADER.pack(MAGIC, version, self._fingerprint, *envelope[:3])
        if version == DETAILED:
            body += _DETAILS.pack(*details(report), flags, slot or 0)
        if report.sequence is not None:
            body += _SEQUENCE.pack(report.sequence)
        return self._sealed(body + report.index.to_bytes(payload_bytes(report.bits), "big"))

    def unpack(self, datagram: bytes, arrival_time: float = 0.0) -> Envelope:
        body, checksum = datagram[:-_CHECKSUM_BYTES], datagram[-_CHECKSUM_BYTES:]
        if len(body) < _HEADER.size or not body.startswith(MAGIC) or checksum != _checksum(body):
            raise RejectedDatagramError("damaged")
        _, version, fingerprint, ue_id, start, sequence = _HEADER.unpack_from(body)
        rank, cqi, bits, flags, slot = 1, NO_CQI, self._bs.bits, 0, 0
        index_at = _HEADER.size
        if version == DETAILED:
            index_at += _DETAILS.size
            if len(body) < index_at:
                raise RejectedDatagramError("damaged")
            rank, cqi, bits, flags, slot = _DETAILS.unpack_from(body, _HEADER.size)
        if version not in (BARE, DETAILED) or flags & ~(SIGNED | HAS_SLOT | TRACKED):
            raise RejectedDatagramError("wrong_version")
        if self._key or flags & SIGNED:
            body, tag = body[:-TAG_BYTES], body[-TAG_BYTES:]
            if not (self._key and flags & SIGNED and self._key.made(tag, body)):
                raise RejectedDatagramError("wrong_key")
        if fingerprint != self._fingerprint:
            raise RejectedDatagramError("wrong_codebook")
        index_at += _SEQUENCE.size * bool(flags & TRACKED)
        if len(body) - index_at != payload_bytes(bits):
            raise RejectedDatagramError("damaged")
        index = int.from_bytes(body[index_at:], "big")
        report = Report(index, bits, rank, None if cqi == NO_CQI else cqi)
        if flags & TRACKED:
            (report.sequence,) = _SEQUENCE.unpack_from(body, index_at - _SEQUENCE.size)
        if index >> bits or (version == DETAILED and not self._fits(report)):
            raise RejectedDatagramError("damaged")
        known_slot = slot if flags & HAS_SLOT else None
        return Envelope(ue_id, start, sequence, report, known_slot, arrival_time)

    def pack_acknowledgement(self, ue_id: int, start: int, ack: Acknowledgement) -> bytes:
        flags = (SIGNED if self._key else 0) | (0 if ack.held is None else HOLDS)
        fields = ACK_MAGIC, self._fingerprint, ue_id, start, flags, ack.heard or 0, ack.held or 0
        return self._sealed(_ACK.pack(*fields))

    def acknowledgement(self, datagram: bytes, ue_id: int, start: int) -> Acknowledgement | None:
        """None unless it is whole, and for this start of this UE."""
        if len(datagram) < _ACK.size:
            return None
        flags, heard, held = _ACK.unpack_from(datagram)[-3:]
        ack = Acknowledgement(heard, held if flags & HOLDS else None)
        return (
            ack if compare_digest(datagram, self.pack_acknowledgement(ue_id, start, ack)) else None
        )

    def _sealed(self, body: bytes) -> bytes:
        if self._key:
            body += self._key.tag(body)
        return body + _checksum(body)

    def _fits(self, report: Report) -> bool:
        try:
            self._bs.check(report)
        except CbedgeError:
            return False
        return True


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")
