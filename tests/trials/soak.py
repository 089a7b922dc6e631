"""The whole live link under load, while its processes are killed and restarted at random.

    python -m tests.trials.soak site.cbk test.npy --seconds 600

Two UEs run the whole chain: examples/c/radio.c, `run --socket` and `serve`, with a key. The others
replay reports. A slot says which frame it was, so every report and precoder has one right value.
examples/c/base_station.c asks for precoders throughout. The codebook needs rank 2.

Each sender's sent slots are known, so a recording must hold all that were sent while its `serve`
was listening, but for the last second before SIGKILL, and for what the kernel says that it dropped.
"""

import argparse
import json
import multiprocessing
import random
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np

from cbedge.runtime import BS, UE, Sender
from cbedge.runtime.feedback.journal import read_journal
from cbedge.runtime.packing import to_rows
from tests.radio import as_int16, compile_example

CBEDGE = [sys.executable, "-c", "from cbedge.cli.main import main; main()"]
CHAINS, FRAMES, NOISE_POWER, SAFE_SECONDS = 2, 97, 1e6, 1.0


class Life:
    """One process from its start to its end. `ready` is when it said that it listens."""

    def __init__(self, command, folder, output=None):
        self.process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=output, stderr=subprocess.PIPE, text=True
        )
        self.ready = self.ended = self.killed = None
        self.said, self.memory, self.dropped = [], [], 0
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with self.process.stderr as lines:
            for line in lines:
                self.said.append(line)
                if line.startswith("Listening"):
                    self.ready = time.time()

    def weigh(self):
        """Its own memory in MB, with its check's, once it has settled."""
        if self.ready and time.time() > self.ready + 5:
            pid = self.process.pid
            family = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
            texts = "".join(Path(f"/proc/{each}/status").read_text() for each in family)
            self.memory.append(sum(map(int, re.findall(r"RssAnon:\s+(\d+)", texts))) / 1024)

    def end(self, number):
        assert self.process.poll() is None, f"It ended by itself: {self.said}"
        self.ended, self.killed = time.time(), number == signal.SIGKILL
        self.process.send_signal(number)
        self.process.wait()


def kernel_drops(port):
    rows = (line.split() for line in Path("/proc/net/udp").read_text().splitlines())
    return sum(int(row[-1]) for row in rows if row[1] == f"0100007F:{port:04X}")


def replay(codebook, reports, port, key, ues, rate, sent_at, stop):
    """All the other UEs. sent_at[slot] is when its round began and ended."""
    senders = [Sender(codebook, "127.0.0.1", port, ue_id, key) for ue_id in range(CHAINS, ues)]
    times, start = np.frombuffer(sent_at).reshape(-1, 2), time.time()
    for slot in range(len(times)):
        time.sleep(max(0, start + slot / rate - time.time()))
        if stop.is_set():
            return
        began = time.time()
        for sender in senders:
            sender.send(reports[slot % FRAMES], slot)
        times[slot] = began, time.time()


class Soak:
    def __init__(self, codebook, channels, folder, ues, rate, seed):
        self.codebook, self.folder, self.ues, self.rate = (
            Path(codebook).resolve(),
            folder,
            ues,
            rate,
        )
        parts, h = as_int16(channels[:FRAMES])
        parts.tofile(folder / "frames.sc16")
        (folder / "key").write_text(f"{random.Random(seed).getrandbits(256):064x}\n")
        self.shape, self.random = h.shape[1:], random.Random(seed)
        ue = UE(codebook)
        self.reports = [ue.report(frame, rank=2, noise_power=NOISE_POWER) for frame in h]
        self.indices = to_rows((report.index for report in self.reports), ue.bits)
        self.precoders = [BS(codebook).precoder(report).tobytes() for report in self.reports]
        self.programs = [compile_example(n, folder, "-O2") for n in ("radio", "base_station")]
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.names = ["serve", *(f"{kind}{n}" for kind in ("run", "radio") for n in range(CHAINS))]
        self.lives = {name: [] for name in self.names}
        self.answers = [{} for _ in range(CHAINS)]  # when each slot's report reached its radio
        self.counts = Counter()

    def start(self, name):
        common, output = [self.codebook, "--key-file", "key", "-o", f"{name}.npz"], None
        if name == "serve":
            command = [*CBEDGE, "serve", *common, "--port", self.port, "--socket", "bs.sock"]
        elif name.startswith("run"):
            command = [*CBEDGE, "run", *common, "--socket", f"{name[-1]}.sock", "--rank", 2]
            command += ["--send", f"127.0.0.1:{self.port}", "--ue-id", name[-1]]
        else:
            first, output = 1_000_000 * len(self.lives[name]), subprocess.PIPE
            command = [self.programs[0], f"{name[-1]}.sock", "frames.sc16", *self.shape]
            command += [NOISE_POWER, 1e6 / self.rate, first, 999_999]
        life = Life(command, self.folder, output or subprocess.DEVNULL)
        self.lives[name].append(life)
        if output:
            arguments = life.process.stdout, self.answers[int(name[-1])]
            threading.Thread(target=self._hear_radio, args=arguments, daemon=True).start()

    def _hear_radio(self, lines, answers):
        with lines:
            for line in lines:
                slot, rank, cqi, _, index = (int(word, 0) for word in line.split()[:5])
                right = self.reports[slot % FRAMES]
                self.counts["wrong answers"] += (index, rank, cqi) != (right.index, 2, right.cqi)
                answers[slot] = time.time()

    def end(self, name, number):
        life = self.lives[name][-1]
        life.dropped = kernel_drops(self.port)
        life.end(number)

    def ask(self, station):
        ue_id = self.random.choice([self.random.randrange(CHAINS), self.random.randrange(self.ues)])
        station.stdin.write(b"%d\n" % ue_id)
        station.stdin.flush()
        status, slot, rank, cqi, _, _, size = map(float, station.stdout.readline().split())
        got, row = (rank, cqi, station.stdout.read(int(size))), int(slot) % FRAMES
        if not status:
            self.counts["precoders"] += 1
            self.counts["wrong precoders"] += got != (2, self.reports[row].cqi, self.precoders[row])

    def play(self, seconds, kill_seconds):
        context = multiprocessing.get_context("spawn")
        sent_at, stop = context.RawArray("d", 2 * int(self.rate * (seconds + 600))), context.Event()
        fixed = self.codebook, self.reports, self.port, self.folder / "key", self.ues, self.rate
        others = context.Process(target=replay, args=(*fixed, sent_at, stop), daemon=True)
        others.start()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        try:
            for name in self.names:
                self.start(name)
            with subprocess.Popen([self.programs[1], "bs.sock"], cwd=self.folder, **pipes) as bs:
                victims, ends = [], time.time() + seconds
                while time.time() < ends or victims:
                    self._work(bs, self.random.uniform(0.2, 1.8) * kill_seconds)
                    victims = victims or self.random.sample(self.names, len(self.names))
                    name = victims.pop()
                    self.end(name, self.random.choice([signal.SIGKILL] * 3 + [signal.SIGTERM]))
                    self.start(name)
                    self.counts["kills"] += 1
                self._work(bs, 2 * SAFE_SECONDS)
            stop.set()
            for name in reversed(self.names):
                self.end(name, signal.SIGKILL)
        finally:
            others.kill()
            for lives in self.lives.values():
                for life in lives:
                    life.process.kill()
        self.sent_at = np.frombuffer(sent_at).reshape(-1, 2)

    def _work(self, station, seconds):
        """From when all are listening."""
        servers, ends = [self.lives[name][-1] for name in self.names[: 1 + CHAINS]], np.inf
        while time.time() < ends:
            for _ in range(25):
                self.ask(station)
                time.sleep(0.01)
            for life in servers:
                assert life.process.poll() is None, life.said
                life.weigh()
            if all(life.ready for life in servers):
                ends = min(ends, time.time() + seconds)

    def recorded(self, name):
        """Of all of a command's recordings: (ue, slot) of each row, with its report checked."""
        for path in self.folder.glob(f"{name}.*npz*"):
            with path.open("rb") as file:
                is_journal = path.suffix == ".journal"
                table = read_journal(file).table if is_journal else dict(np.load(file))
            if slots := np.array(table["slot"]).tolist() if len(table["valid"]) else []:
                right = self.indices[np.array(slots) % FRAMES]
                wrong = (table["index"] != right).reshape(len(slots), -1).any(1)
                self.counts["wrong rows"] += int(wrong.sum())
                self.counts["rows"] += len(slots)
                yield table["ue"] if name == "serve" else np.zeros(len(slots)), np.array(slots)

    def audit(self):
        def safe(life, began, ended):
            """A radio hears of a slot just after it is sent, or on a busy machine well after."""
            end = life.ended - (SAFE_SECONDS if life.killed else 0)
            return (began > (life.ready or np.inf)) & (ended < end)

        ues, slots = map(np.concatenate, zip(*self.recorded("serve"), strict=True))
        replayed = np.bincount(slots[ues >= CHAINS], minlength=len(self.sent_at))
        chains = []
        for n, answers in enumerate(self.answers):
            answered, at = np.array(list(answers)), np.array(list(answers.values()))
            own = np.concatenate([each for _, each in self.recorded(f"run{n}")])
            due = np.any([safe(life, at, at) for life in self.lives[f"run{n}"]], axis=0)
            self.counts["answers"] += len(answered)
            self.counts["lost by run"] += int((due & ~np.isin(answered, own)).sum())
            chains.append(at[due & ~np.isin(answered, slots[ues == n])])
        for life in self.lives["serve"]:
            rounds = safe(life, *self.sent_at.T)
            missing = int((self.ues - CHAINS - replayed[rounds]).sum())
            missing += sum(int(safe(life, at - SAFE_SECONDS, at).sum()) for at in chains)
            self.counts["dropped by the kernel"] += life.dropped
            self.counts["lost by serve"] += max(0, missing - life.dropped)
        weighed = [life.memory for lives in self.lives.values() for life in lives if life.memory]
        growth = max((memory[-1] - memory[0] for memory in weighed), default=0)
        said = Counter(
            re.sub(r"\d+", "N", line.strip())
            for lives in self.lives.values()
            for life in lives
            for line in life.said
        )
        return {**self.counts, "most growth in a life, MB": round(growth, 1), "said": said}


def soak(codebook, channels, seconds, ues=64, rate=200, kill_seconds=10, seed=0):
    with tempfile.TemporaryDirectory() as folder:
        trial = Soak(codebook, channels, Path(folder), ues, rate, seed)
        trial.play(seconds, kill_seconds)
        return trial.audit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("codebook")
    parser.add_argument("channels", help="a .npy file of (sample, rx, subcarrier, antenna)")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--kill-seconds", type=float, default=10, help="between kills, on average")
    given = parser.parse_args()
    loaded = np.load(given.channels, mmap_mode="r")
    figures = soak(given.codebook, loaded, given.seconds, kill_seconds=given.kill_seconds)
    print(json.dumps(figures, indent=2))
