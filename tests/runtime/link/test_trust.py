"""Keys, ages and shared ids: what the receiver says of a report is true."""

import ctypes
import subprocess
import sys
import time
import zlib

import numpy as np
import pytest

from cbedge.runtime import BS, CbedgeError, Receiver, Sender
from cbedge.runtime.link.datagram import DatagramFormat, Envelope, RejectedDatagramError
from cbedge.runtime.link.keys import Key
from cbedge.runtime.link.ledger import Ledger
from tests.layered import layered_codebook, mixed_reports
from tests.runtime.link.test_ledger import nonzero, offer
from tests.runtime.link.test_live import SHORT, by_the_manual

SECRET = b"correct horse battery"


@pytest.fixture
def key(tmp_path):
    (tmp_path / "key").write_bytes(SECRET)
    return tmp_path / "key"


def signed(index, sequence, start=5, key=SECRET):
    return by_the_manual(index, sequence, 7, start, 2, details=(1, 255, 10, 1, 0), key=key)


@pytest.mark.parametrize("saved", [b"%s", b"%s\n", b"%s\r\n", b"\xef\xbb\xbf%s \r\n\r\n"])
def test_a_key_signs_as_documented_however_it_was_saved(udp, key, saved):
    key.write_bytes(saved % SECRET)
    with Sender(SHORT, *udp.getsockname(), 7, key_file=key) as sender:
        sender._start = 5
        sender.send(3)
        sender.send(4, slot=2**32 - 1)
    with_slot = by_the_manual(4, 1, 7, 5, 2, details=(1, 255, 10, 3, 2**32 - 1), key=SECRET)
    assert [udp.recv(99), udp.recv(99)] == [signed(3, 0), with_slot]


@pytest.mark.parametrize("saved", [b"", b"\n", b"short\n", b"x" * 5000])
def test_a_key_that_is_empty_short_or_another_file_is_refused(key, saved):
    key.write_bytes(saved)
    with pytest.raises(CbedgeError, match="A key has 16 to 4096 bytes"):
        Receiver(SHORT, key_file=key)


def test_forged_and_replayed_datagrams_are_counted_and_change_nothing(udp, key):
    altered = bytearray(signed(1, 12)[:-4])
    altered[39] ^= 1
    forged = [by_the_manual(9, 20, start=9), signed(9, 20, 9, b"another key of 16 bytes")]
    forged.append(altered + zlib.crc32(altered).to_bytes(4, "big"))
    with Receiver(SHORT, key_file=key) as receiver, Receiver(SHORT) as keyless:
        for datagram in [signed(1, 10), signed(2, 11), *forged, signed(1, 10), signed(3, 99, 4)]:
            udp.sendto(datagram, receiver.address)
        udp.sendto(signed(1, 10), keyless.address)
    assert nonzero(receiver) == {"accepted": 2, "wrong_key": 3, "repeated": 1, "late": 1}
    assert receiver.latest(7).index == 2
    assert nonzero(keyless) == {"wrong_key": 1}


def test_under_a_key_nothing_old_ever_takes_over(caplog):
    ledger = Ledger(4, signed=True)
    assert offer(ledger, 200, 2**31 + 10)
    assert not any(offer(ledger, 100, n, now=100 * n) for n in range(9))
    assert not offer(ledger, 200, 0, now=1000)
    assert "set that UE's clock" in caplog.text
    assert offer(ledger, 201, 0, now=1000)


def test_a_signed_sender_goes_on_when_its_numbers_come_round(key):
    with Receiver(SHORT, key_file=key) as receiver:  # noqa: SIM117
        with Sender(SHORT, *receiver.address, key_file=key) as sender:
            sender._sequence = 2**32 - 2
            for index in range(4):
                sender.send(index)
    assert receiver.counts["accepted"] == 4


@pytest.mark.parametrize("keyed", [False, True])
def test_a_fuzzed_datagram_is_rejected_or_can_be_decoded(key, keyed):
    rng, bs = np.random.default_rng(0), BS(layered_codebook())
    form, taken = DatagramFormat(bs, Key(key) if keyed else None), 0
    good = [form.pack(Envelope(1, 2, 3, report))[:-4] for report in mixed_reports()]
    for body in good * 1000:
        fuzzed = bytearray(body + rng.bytes(4))[: len(body) + rng.choice([0, 0, 0, 2, -1, -20])]
        fuzzed[rng.integers(len(fuzzed))] ^= rng.integers(1, 256)
        try:
            bs.check(form.unpack(bytes(fuzzed) + zlib.crc32(fuzzed).to_bytes(4, "big")).report)
            taken += 1
        except RejectedDatagramError:
            pass
    assert taken == 0 if keyed else taken > 100


def test_age_counts_from_arrival_while_another_thread_holds_the_gil():
    script = (
        "import socket, sys, time; s = socket.socket(type=socket.SOCK_DGRAM); print(flush=True)\n"
        "port = int(input()); time.sleep(0.1)\n"
        "s.sendto(bytes.fromhex(sys.argv[1]), ('127.0.0.1', port)); print(time.monotonic())"
    )
    command = [sys.executable, "-c", script, by_the_manual(1, 0).hex()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with Receiver(SHORT) as receiver, subprocess.Popen(command, **pipes) as other:
        other.stdout.readline()
        other.stdin.write(b"%d\n" % receiver.address[1])
        other.stdin.flush()
        ctypes.PyDLL(None).usleep(600_000)
        latest, sent_by = receiver.wait(7, timeout=60), float(other.stdout.readline())
    assert time.monotonic() - sent_by - 0.1 < latest.age < 600


def test_two_live_senders_on_one_id_are_told_of(caplog):
    with Receiver(SHORT) as receiver:  # noqa: SIM117
        with Sender(SHORT, *receiver.address) as one, Sender(SHORT, *receiver.address) as two:
            for sender in [one, two] * 5:
                sender.send(1)
    assert receiver.counts["shared_ids"] == 1
    assert receiver.latest(0).shared_id
    assert caplog.text.count("share UE id 0") == 1


def test_restarts_and_their_stragglers_are_not_taken_for_sharing(caplog):
    ledger = Ledger(4)
    for start in range(1, 50):
        for each in [(start, 0), (start - 1, 7), (start, 1), (start - 1, 7), (start, 2)]:
            offer(ledger, *each)
    assert not (ledger.counts["shared_ids"] or caplog.records)
