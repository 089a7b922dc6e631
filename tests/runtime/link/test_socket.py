"""Framed input: a real `run --socket`, and the parser under a fuzzer."""

import json
import socket
import tracemalloc
from dataclasses import astuple

import numpy as np
import pytest

from cbedge.runtime import UE, CbedgeError, Receiver
from cbedge.runtime.link.framed import FramedSocket
from cbedge.runtime.link.messages import parse_frame_header
from cbedge.runtime.link.sockets import UnixListener
from cbedge.runtime.link.stopping import Stop
from tests.layered import layered_codebook, ues
from tests.radio import answer, as_int16, as_oai, connect, framed, read_until
from tests.runtime.link.test_live import finish

PARTS, H = as_int16(ues(6))
SHAPE = H.shape[1:]


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path is short
    layered_codebook().save("site.cbk")


def start_run(start_cbedge, *options):
    run = start_cbedge("run", "site.cbk", "--socket", "ue.sock", "--json", *options)
    read_until(run, b"Listening")
    return run


def test_every_layout_gets_the_report_of_the_class_with_its_slot(start_cbedge):
    ue, margin = UE(layered_codebook()), [(0, 0)] * 2 + [(3, 5), (0, 0)]
    padded = np.pad(as_oai(PARTS, 512)[3], margin, constant_values=999)
    sent = [
        framed(H[0], SHAPE, 10),
        framed(PARTS[1], SHAPE, 11, noise=1e5),
        framed(PARTS[2].swapaxes(0, 1), SHAPE, 12, rank=2, bits=40, order=b"sra"),
        framed(padded, SHAPE, 13, order=b"ras", grid=(520, 512, 512 - 144, 12, 3)),
        framed(H[4, 0], (1, 24, 8), 14),
    ]
    reports = [ue.report(H[0]), ue.report(H[1], noise_power=1e5), ue.report(H[2], rank=2, bits=40)]
    reports += [ue.report(H[3]), ue.report(H[4, 0])]
    with Receiver(layered_codebook()) as receiver:
        run = start_run(start_cbedge, "--send", f"127.0.0.1:{receiver.address[1]}", "-o", "f.npz")
        with connect("ue.sock") as radio:
            radio.sendall(b"".join(sent) + framed(0 * H[0], SHAPE, 15))
            got = [answer(radio)[:3] for _ in range(6)]
        assert json.loads(finish(run))["invalid_frames"] == 1
    assert got[:5] == [(0, slot, astuple(each)[:4]) for slot, each in enumerate(reports, 10)]
    assert got[5][:2] == (1, 15)
    assert (receiver.latest(0).slot, receiver.latest(0).report) == (14, reports[-1])
    assert np.load("f.npz")["slot"].tolist() == list(range(10, 16))


def test_no_fault_shifts_a_later_frame(start_cbedge):
    run, good = start_run(start_cbedge), framed(H[0], SHAPE, 1)
    expected = (0, 1, astuple(UE(layered_codebook()).report(H[0]))[:4], b"")
    faults = [
        (framed(H[0, :, 1:], (4, 23, 8)), b"has 23 subcarriers"),
        (framed(H[0, 1:], SHAPE), b"takes 6144"),
        (framed(H[0], SHAPE, size=1 << 31), b"at most"),
        (framed(H[0], SHAPE, rank=4), b"ank"),
        (framed(H[0], SHAPE, noise=-3.0), b"linear"),
        (H[0].tobytes(), b"no frame header"),
        (good[:-1000] + good, b"does not end"),
        (good[:-1000], b"was cut"),  # and the radio hangs
    ]
    for sent, cause in faults:
        with connect("ue.sock") as radio:
            radio.sendall(sent)
            status, *_, said = answer(radio)
            assert status == 2 and cause in said
    for size in (10, 1000):  # the radio is killed
        with connect("ue.sock") as radio:
            radio.sendall(good[:size])
    with connect("ue.sock") as radio:
        radio.sendall(good)
        assert answer(radio) == expected
    figures = json.loads(finish(run))
    assert (figures["frames"], figures["refused_frames"]) == (1, len(faults) + 2)


def test_a_second_radio_is_refused_unless_the_first_is_silent(monkeypatch):
    with FramedSocket("ue.sock", layered_codebook().frame_shape, Stop()) as source:
        monkeypatch.setattr("cbedge.runtime.link.framed.SILENCE_SECONDS", 600)
        with connect("ue.sock") as first, connect("ue.sock") as second:
            first.sendall(framed(H[0], SHAPE, 1) + framed(H[0], SHAPE, 2))
            frames = iter(source)
            assert (next(frames).slot, next(frames).slot) == (1, 2)
            assert b"Another radio" in answer(second)[3]
            monkeypatch.setattr("cbedge.runtime.link.framed.SILENCE_SECONDS", 0)
            with connect("ue.sock") as third:
                third.sendall(framed(H[0], SHAPE, 3))
                monkeypatch.setattr(source, "_door_due", np.inf)
                assert next(frames).slot == 3


def test_a_listener_replaces_only_an_abandoned_socket(tmp_path):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind("s")
    with UnixListener("s"), pytest.raises(CbedgeError, match="another process"):
        UnixListener("s")
    assert not (tmp_path / "s").exists()
    with pytest.raises(CbedgeError, match="another file"):
        UnixListener("site.cbk")
    with pytest.raises(CbedgeError, match="too long"):
        UnixListener("s" * 200)


def test_a_fuzzed_header_is_refused_or_read_within_its_bytes():
    rng, shape = np.random.default_rng(0), layered_codebook().frame_shape
    oai = framed(as_oai(PARTS, 512)[0], SHAPE, order=b"ras", grid=(512, 0, 368, 12, 0))
    taken = 0
    for good in [oai[:64], framed(H[0], SHAPE)[:64]] * 3000:
        header = np.frombuffer(good, np.uint8).copy()
        places = rng.integers(0, 64, rng.integers(1, 4))
        header[places] = rng.choice([0, 1, 2, 127, 128, 255, rng.integers(256)], len(places))
        try:
            form, _ = parse_frame_header(header.tobytes(), shape)
        except CbedgeError:
            continue
        taken += 1
        assert form.frames(np.zeros(form.nbytes, np.uint8)).shape == (1, *SHAPE)
    assert 500 < taken < 5000


@pytest.mark.parametrize("bins", [1 << 20, (1 << 32) - 1])
def test_an_oversized_frame_is_refused_before_anything_is_allocated(bins):
    header = framed(H[0], SHAPE, grid=(bins, 0, 0, 1, 0), size=256 * bins % (1 << 32))[:64]
    shape = layered_codebook().frame_shape
    tracemalloc.start()
    with pytest.raises(CbedgeError, match="at most"):
        parse_frame_header(header, shape)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_fuzzed_streams_never_end_the_run_or_serve(start_cbedge):
    rng, good = np.random.default_rng(1), framed(PARTS[0], SHAPE, 5, noise=1e5)
    server = start_cbedge("serve", "site.cbk", "--port", 0, "--socket", "bs.sock")
    run = start_run(start_cbedge, "--no-check")
    read_until(server, b"Listening")
    for path, message, status in [("ue.sock", good, 0), ("bs.sock", b"CBQ1" + bytes(8), 1)]:
        for _ in range(150):
            sent = bytearray(message * 2)
            sent[rng.integers(min(64, len(message)))] = rng.integers(256)
            with connect(path) as client:
                client.sendall(sent[: rng.integers(len(sent))])
                client.shutdown(socket.SHUT_WR)
                with pytest.raises((ConnectionError, EOFError)):
                    while client.recv(4096):
                        pass
                    raise EOFError
        with connect(path) as client:
            client.sendall(message)
            assert answer(client)[0] == status
    for process in (run, server):
        finish(process)
        assert b"Traceback" not in process.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-", "--antennas", 9], "codebook's 8"),
        (["-", "--variable", "H"], "--variable is for files"),
        (["-", "--fft-size", 64], "Give --stride"),
        (["-", "--stride", 12, "--fft-size", 64], "do not fit"),
        (["--socket", "s", "--fft-size", 64], "--fft-size is not for --socket"),
        (["--socket", "s", "--rx", 4], "--rx is not for --socket"),
        (["h.npy", "--dtype", "int16"], "--dtype is for raw frames"),
        (["h.npy", "--key-file", "key"], "--send"),
        ([], "either CHANNELS or --socket"),
    ],
)
def test_no_option_is_ignored(cbedge, arguments, cause):
    assert cause in cbedge("run", "site.cbk", *arguments, fails=True).stderr


def test_raw_16_bit_frames_as_openairinterface_has_them(start_cbedge):
    options = ["--dtype", "int16", "--rx", 4, "--axes", "rx,antenna,subcarrier", "--fft-order"]
    run = start_cbedge("run", "site.cbk", "-", *options, "--stride", 12, "--fft-size", 512)
    printed, errors = run.communicate(as_oai(PARTS, 512).tobytes())
    assert run.returncode == 0, errors
    expected = UE(layered_codebook()).report_batch(H).index
    assert [int(line, 0) for line in printed.split()] == expected
