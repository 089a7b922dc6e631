"""Whole commands in new processes: start-up, memory, and growth with ten times the samples."""

import subprocess
import sys
import time
from collections.abc import Iterator

from cbedge.benchmarks.speed.suite import Row, Setting
from cbedge.runtime import CbedgeError
from cbedge.runtime.support.progress import log

# A child's own peak: the one that wait4 gives includes this process's, from before the exec.
_COMMAND = """
import pathlib
from importlib.metadata import distribution
distribution("cbedge").entry_points["cbedge"].load()(standalone_mode=False)
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
_SHAPE = (128, 32)


def measure(setting: Setting) -> Iterator[Row]:
    if sys.platform != "linux":
        raise CbedgeError("The commands part reads peak memory from Linux. Choose another --part.")
    folder, fewer = setting.folder, setting.samples // 9
    train = setting.channels("train", setting.samples, _SHAPE)
    test, lone = (setting.channels("test", count, _SHAPE) for count in (fewer, 1))
    site, feedback = folder / "site.cbk", folder / "feedback.npz"
    yield _run("-", 0, "--help")
    for label, design in setting.designs.items():
        options = ["--method", design["method"], "--bits", design["bits"], "-o", site]
        yield _run(label, setting.samples, "design", train, *options)
        yield _run(label, 0, "build-engine", site)
        yield _run(label, 1, "run", site, lone)
        for copies in (1, 10):
            count, files = copies * fewer, [test] * copies
            yield _run(label, count, "run", site, *files, "-o", feedback)
            yield _run(label, count, "decode", site, feedback, "-o", folder / "w.npy")
    for copies in (1, 10):
        yield _run(label, copies * fewer, "bench rate", *[test] * copies, site)


def _run(codebook: str, samples: int, name: str, *arguments: object) -> Row:
    log.info("Timing %s.", name)
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", _COMMAND, *name.split(), *map(str, arguments)],
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise CbedgeError(f"cbedge {name} failed: {result.stderr.splitlines()[-1]}")
    return {
        "command": name,
        "codebook": codebook,
        "samples": samples or "-",
        "seconds": time.perf_counter() - start,
        "peak MB": int(result.stdout.split()[-1]) * 1024 / 1e6,
    }
