"""How much longer a report takes from C, through `run --socket`, than `UE.report` takes itself.

    python examples/c/time_link.py site.cbk test.npy --period-us 1000

Both get the same 16-bit frames and options at the same pace, in turns, with the check on.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from cbedge.runtime import UE, read_channels

CBEDGE = [sys.executable, "-c", "from cbedge.cli.main import main; main()"]
FRAMES, TURNS = 200, 4


def time_class(ue: UE, h: np.ndarray, given: argparse.Namespace) -> list[float]:
    times, due = [], time.perf_counter()
    for number in range(given.count // TURNS):
        frame = h[number % len(h)].copy()  # in the cache, as a radio's new estimate is
        due = max(due + given.period_us / 1e6, time.perf_counter())
        if given.period_us:
            time.sleep(max(0, due - time.perf_counter()))
        start = time.perf_counter()
        ue.report(frame, rank=given.rank, noise_power=given.noise_power or None)
        times.append(1e6 * (time.perf_counter() - start))
    return times


def time_radio(folder: str, shape: tuple[int, ...], given: argparse.Namespace) -> list[float]:
    numbers = *shape, given.noise_power, given.period_us, 0, given.count // TURNS
    command = ["./radio", "ue.sock", "frames.sc16", *map(str, numbers)]
    with tempfile.TemporaryFile() as lines:  # a pipe would wake this process for each line
        subprocess.run(command, cwd=folder, stdout=lines, check=True)
        lines.seek(0)
        return [float(line.split()[-1]) for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("codebook", type=Path)
    parser.add_argument("channels")
    parser.add_argument("--rank", type=int)
    parser.add_argument("--noise-power", type=float, default=0, help="frames peak at 8,000")
    parser.add_argument("--period-us", type=float, default=1000)
    parser.add_argument("--count", type=int, default=4000)
    given = parser.parse_args()

    h = np.ascontiguousarray(read_channels(given.channels)[:FRAMES])
    h = np.round(h * (8000 / np.abs(h).max(tuple(range(1, h.ndim)), keepdims=True)))
    ue, times = UE(given.codebook), {"UE.report": [], "From C": []}
    with tempfile.TemporaryDirectory() as folder:
        h.view(np.float32).astype("<i2").tofile(f"{folder}/frames.sc16")
        subprocess.run([*CBEDGE, "header", "-o", "cbedge.h"], cwd=folder, capture_output=True)
        source = Path(__file__).resolve().with_name("radio.c")
        subprocess.run(["cc", "-O2", "-I.", source, "-o", "radio"], cwd=folder, check=True)
        command = [*CBEDGE, "run", given.codebook.resolve(), "--socket", "ue.sock"]
        command += ["--rank", str(given.rank)] if given.rank else []
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, **quiet) as run:
            try:
                while run.poll() is None and not Path(folder, "ue.sock").exists():
                    time.sleep(0.1)
                time.sleep(0.5)
                for _ in range(TURNS):
                    times["UE.report"] += time_class(ue, h, given)
                    times["From C"] += time_radio(folder, (1, *h.shape[1:])[-3:], given)
            finally:
                run.terminate()
    for name, each in times.items():
        print("{}: p50 {:.0f} us, p99 {:.0f} us".format(name, *np.percentile(each, [50, 99])))


if __name__ == "__main__":
    main()
