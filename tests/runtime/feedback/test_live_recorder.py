"""Live recordings survive every way of ending."""

import errno
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from cbedge.runtime import CbedgeError, Report, Sender
from cbedge.runtime.feedback import LiveRecorder, journal, read_feedback, recorder
from tests.runtime.link.test_live import SHORT, finish, start_server

SUFFIXES = [".npz", ".mat", ".csv"]


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SHORT.save("site.cbk")


def indices(path):
    return read_feedback(path, SHORT).index.tolist()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def record(path, *values):
    with LiveRecorder(path, SHORT) as live:
        for value in values:
            live.add(Report(value, 10))


def test_sigkill_loses_nothing_and_a_restart_keeps_both(cbedge, start_cbedge):
    record("r.mat", 1)
    for values, number in [([2, 3], signal.SIGKILL), ([4], signal.SIGTERM)]:
        server, port = start_server(start_cbedge, "-o", "r.mat")
        with Sender(SHORT, "127.0.0.1", port) as sender:
            for value in values:
                sender.send(value)
        wait_until(lambda sent=values: indices("r.mat.journal") == sent)
        if number == signal.SIGTERM:
            finish(server)
            continue
        with pytest.raises(CbedgeError, match="Another process is recording"):
            record("r.mat", 9)
        server.kill()
        server.wait()
        cbedge("decode", "site.cbk", "r.mat", "-o", "w.npy")
        assert len(np.load("w.npy")) == 2
    kept = {path.name: indices(path) for path in Path().glob("r.*")}
    assert kept == {"r.1.mat": [1], "r.2.mat": [2, 3], "r.mat": [4]}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_renamed_folder_takes_the_recording_along(suffix):
    Path("a").mkdir()
    with LiveRecorder(f"a/r{suffix}", SHORT) as live:
        live.add(Report(5, 10))
        Path("a").rename("b")
        Path("a").mkdir()
    assert [(path, indices(path)) for path in Path().glob("?/*")] == [(Path(f"b/r{suffix}"), [5])]


def test_a_second_ctrl_c_leaves_the_journal_and_says_where(monkeypatch, caplog):
    monkeypatch.setattr(recorder, "save_tables", lambda *_: signal.raise_signal(signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        record("r.npz", 1, 2)
    signal.signal(signal.SIGINT, before)
    assert "r.npz.journal, which decode reads" in caplog.text
    assert indices("r.npz") == [1, 2]


@pytest.mark.parametrize("freed", [False, True])
def test_a_full_disk_is_told_at_once_and_keeps_what_was_written(monkeypatch, caplog, freed):
    room, write = [0], os.write

    def limited(descriptor, data):
        if not room[0]:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        room[0] -= (count := write(descriptor, data[: room[0]]))
        return count

    live = LiveRecorder("r.npz", SHORT)
    room[0] = 3 * live._row.itemsize + 5
    monkeypatch.setattr(journal.os, "write", limited)
    for value in range(10):
        live.add(Report(value, 10))
    wait_until(lambda: "No space left" in caplog.text)
    assert indices("r.npz") == [0, 1, 2]
    if freed:
        room[0] = 1 << 20
        live.__exit__(None)
    else:
        with pytest.raises(CbedgeError, match="lacks 7 rows"):
            live.__exit__(None)
    assert indices("r.npz") == list(range(10 if freed else 3))


def test_a_journal_that_a_power_cut_tore_gives_its_whole_rows():
    with LiveRecorder("r.npz", SHORT) as live:
        for value in range(20):
            live.add(Report(value, 10))
        wait_until(lambda: len(indices("r.npz")) == 20)
        whole, size = Path("r.npz.journal").read_bytes(), live._row.itemsize
    rng, rows_at = np.random.default_rng(0), len(whole) - 20 * size
    for cut in rng.integers(rows_at, len(whole), 30):
        Path("torn.journal").write_bytes(whole[:cut] + bytes(int(rng.integers(200))))
        assert indices("torn.journal") == list(range((cut - rows_at) // size))
    refused = 0
    for place in rng.integers(0, rows_at, 300):
        Path("torn.journal").write_bytes(whole[:place] + rng.bytes(1) + whole[place + 1 :])
        try:
            indices("torn.journal")
        except CbedgeError:
            refused += 1
    assert refused > 200
