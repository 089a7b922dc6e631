"""The live link, over loopback sockets and real processes."""

import hmac
import json
import os
import re
import signal
import time
import zlib

import numpy as np
import pytest
import scipy.io

from cbedge.codebooks import design
from cbedge.runtime import BS, UE, CbedgeError, Receiver, Sender
from cbedge.runtime.packing import to_ints
from tests.radio import read_until
from tests.synthetic import multipath, synthetic_codebook

H = multipath(40, 24, 8, paths=2)
SHORT = synthetic_codebook("gain", 24, 8, bits=10)


def by_the_manual(
    index, sequence, ue_id=7, start=1, version=1, codebook=SHORT, details=(), size=None, key=None
):
    """A datagram built from the tables in docs/formats.md. `size` cuts it before its CRC."""
    bits = details[2] if details else codebook.bits
    numbers = [(ue_id, 4), (start, 8), (sequence, 4), *zip(details, (1, 1, 2, 2, 4), strict=False)]
    numbers.append((index, (bits + 7) // 8))
    body = b"CBF" + bytes([version]) + bytes.fromhex(codebook.fingerprint[:16])
    body += b"".join(number.to_bytes(width, "big") for number, width in numbers)
    body += hmac.digest(key, body, "sha256")[:16] if key else b""
    return body[:size] + zlib.crc32(body[:size]).to_bytes(4, "big")


def start_server(start_cbedge, *options):
    server = start_cbedge("serve", "site.cbk", "--port", 0, "--json", *options)
    return server, int(re.search(rb"127.0.0.1 port (\d+)", read_until(server, b"Listening"))[1])


def finish(process, number=signal.SIGTERM):
    process.send_signal(number)
    assert process.wait(120) == 0, process.stderr.read()
    return process.stdout.read()


@pytest.fixture
def site(tmp_path):
    SHORT.save(tmp_path / "site.cbk")
    return tmp_path / "site.cbk"


def test_the_sender_writes_the_documented_bytes(udp):
    with Sender(SHORT, *udp.getsockname(), ue_id=7) as sender:
        sender.send(3)
        sender.send(1023)
    first, second = udp.recv(99), udp.recv(99)
    start = int.from_bytes(first[16:24], "big")
    assert (first, second) == (
        by_the_manual(3, 0, start=start),
        by_the_manual(1023, 1, start=start),
    )
    assert start / 1e6 == pytest.approx(time.time(), abs=600)


def test_bad_datagrams_are_counted_and_never_replace_a_good_report(udp):
    rng, good = np.random.default_rng(0), by_the_manual(99, 11)
    flipped = [
        bytes(np.frombuffer(good, np.uint8) ^ row) for row in np.eye(len(good), dtype=np.uint8)
    ]
    cut = [good[:size] for size in range(len(good))]
    random = [rng.bytes(size) for size in rng.integers(0, 4000, 20)]
    damaged = [*flipped, *cut, *random, good + b"\0", by_the_manual(1024, 12)]
    foreign = by_the_manual(1, 12, codebook=synthetic_codebook("gain", 24, 8, 3))
    others = [foreign, by_the_manual(1, 12, version=9), by_the_manual(5, 10), by_the_manual(6, 9)]
    with Receiver(SHORT) as receiver:
        for datagram in [by_the_manual(5, 10), *damaged, *others]:
            udp.sendto(datagram, receiver.address)
    once = dict.fromkeys(["accepted", "late", "repeated", "wrong_codebook", "wrong_version"], 1)
    assert {k: n for k, n in receiver.counts.items() if n} == once | {"damaged": len(damaged)}
    np.testing.assert_array_equal(receiver.latest(7).precoder, BS(SHORT).precoder(5))


def test_a_simulator_waits_for_each_report_and_sees_a_restart():
    with Receiver(SHORT) as receiver:
        assert receiver.latest(3) is None
        latest = None
        for indices in ([4, 5, 6], [7]):
            with Sender(SHORT, *receiver.address, ue_id=3) as sender:
                for index in indices:
                    sequence = sender.send(index)
                    latest = receiver.wait(3, after=latest, timeout=60)
                    assert (latest.index, latest.sequence) == (index, sequence)
        age = latest.age
        assert receiver.wait(3, after=latest, timeout=0.01) is None
        assert latest.age > age >= 0
        assert (receiver.ue_ids, receiver.counts["restarts"]) == ([3], 1)
    assert receiver.wait(3, after=latest) is None


def test_a_failure_in_the_receiving_thread_reaches_the_caller(udp):
    receiver = Receiver(SHORT, on_report=lambda report: 1 / 0)
    udp.sendto(by_the_manual(1, 0), receiver.address)
    with pytest.raises(ZeroDivisionError):
        receiver.close()


def test_a_port_in_use_is_named(udp):
    with pytest.raises(CbedgeError, match=r"Cannot listen on 127\.0\.0\.1 port"):
        Receiver(SHORT, udp.getsockname()[1])


@pytest.mark.parametrize(("kind", "bits"), [("cnn", 5), ("stages", 121)])
def test_run_into_serve_gives_exactly_what_decode_gives(cbedge, start_cbedge, kind, bits):
    synthetic_codebook(kind, 24, 8, bits).save("site.cbk")
    np.save("h.npy", H)
    server, port = start_server(start_cbedge, "-o", "served.npz", "--latest", "latest.mat")
    cbedge("run", "site.cbk", "h.npy", "-o", "run.npz", "--send", f"127.0.0.1:{port}", "--ue-id", 9)
    assert json.loads(finish(server, signal.SIGINT))["accepted"] == len(H)
    for name in ("run", "served"):
        cbedge("decode", "site.cbk", f"{name}.npz", "-o", f"{name}.npy")
    np.testing.assert_array_equal(np.load("served.npy"), np.load("run.npy"))
    np.testing.assert_array_equal(
        scipy.io.loadmat("latest.mat")["precoders"], np.load("run.npy")[-1:]
    )
    with np.load("served.npz") as served:
        assert (set(served["ue"]), list(served["sequence"])) == ({9}, list(range(len(H))))
        assert (np.diff(served["arrival_time"]) >= 0).all()


def test_each_live_frame_is_answered_at_once_and_nan_does_not_stop_the_stream(site, start_cbedge):
    run = start_cbedge("run", site, "-")
    expected = to_ints(UE(site).encode_batch(H[:2]))
    for frame, index in [(H[0], expected[0]), (H[0] * np.nan, -1), (H[1], expected[1])]:
        run.stdin.write(frame.tobytes())
        run.stdin.flush()
        assert int(run.stdout.readline()) == index
    _, errors = run.communicate()
    assert run.returncode == 0
    assert b"1 frames were blank or not finite" in errors
    assert b"as (subcarrier, antenna), in ascending frequency" in errors


def test_sigterm_keeps_every_frame_that_a_fifo_delivered(site, start_cbedge, tmp_path):
    os.mkfifo(tmp_path / "radio")
    options = ["--axes", "antenna,subcarrier", "--fft-order", "-o", "f.npz"]
    run = start_cbedge("run", site, "radio", *options)
    with (tmp_path / "radio").open("wb", buffering=0) as radio:
        radio.write(np.fft.ifftshift(H, axes=1).swapaxes(1, 2).tobytes() + b"half")
        finish(run)
    np.testing.assert_array_equal(np.load(tmp_path / "f.npz")["index"], UE(site).encode_batch(H))


def test_a_stream_that_ends_mid_frame_is_reported(site, start_cbedge, tmp_path):
    run = start_cbedge("run", site, "-", "-o", "f.npz")
    _, errors = run.communicate(H[:3].tobytes()[:-100])
    assert run.returncode == 1
    assert b"ended 1436 bytes into a frame of 1536" in errors
    assert len(np.load(tmp_path / "f.npz")["index"]) == 2


def test_the_guard_catches_an_antenna_major_stream(start_cbedge, tmp_path):
    design(multipath(400, 24, 8, seed=3, paths=2), 4).save(tmp_path / "site.cbk")
    (tmp_path / "f.npz").write_text("old")
    run = start_cbedge("run", "site.cbk", "-", "-o", "f.npz")
    _, errors = run.communicate(H.swapaxes(1, 2).tobytes())
    assert (tmp_path / "f.1.npz").read_text() == "old"
    assert len(np.load(tmp_path / "f.npz")["index"]) >= 32
    assert run.returncode == 1
    assert b"give --axes antenna,subcarrier" in errors


def test_a_server_that_heard_nothing_leaves_an_earlier_recording(site, start_cbedge, tmp_path):
    (tmp_path / "f.npz").write_text("old")
    server, _ = start_server(start_cbedge, "-o", "f.npz")
    finish(server)
    assert (tmp_path / "f.npz").read_text() == "old"


def test_the_load_benchmark_counts_every_report(cbedge, site):
    np.save("h.npy", H)
    options = ["--ues", 3, "--frame-rate", 50, "--seconds", 0.4, "--no-ramp", "--json"]
    (trial,) = json.loads(cbedge("bench", "live", site, "h.npy", *options).stdout)["trials"]
    assert (trial["sent"], trial["lost"]) == (60, 0)
    assert trial["latency"]["p50_us"] > 0


@pytest.mark.parametrize("dtype", ["<c16", ">c8"])
def test_a_stream_of_another_type_is_refused(site, start_cbedge, dtype):
    run = start_cbedge("run", site, "-")
    printed, errors = run.communicate(H[:4].astype(dtype).tobytes())
    assert (run.returncode, printed) == (1, b"")
    assert b"does not look like little-endian complex64" in errors


def test_a_closed_terminal_keeps_the_recording(site, start_cbedge, udp, tmp_path):
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        pytest.skip("the server would inherit nohup")
    server, port = start_server(start_cbedge, "-o", "f.npz")
    udp.sendto(by_the_manual(5, 0), ("127.0.0.1", port))
    finish(server, signal.SIGHUP)
    assert np.load(tmp_path / "f.npz")["index"].tolist() == [5]
