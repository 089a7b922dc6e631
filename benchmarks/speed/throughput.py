"""Frames in bulk, from memory and from a file, beside the batched library pipeline."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from cbedge.benchmarks.speed.library import library_pipeline
from cbedge.benchmarks.speed.timing import median_seconds
from cbedge.benchmarks.table import format_table
from cbedge.runtime import UE, open_channels
from cbedge.runtime.feedback import Recorder
from cbedge.runtime.link.run_loop import run_file
from cbedge.runtime.support.cores import usable_cores

_TRIAL_FRAMES = 1024
_LIBRARY_BATCHES = (32, 256, 1024)


def measure_throughput(ue: UE, frames: np.ndarray, repeats: int = 5) -> list[dict[str, Any]]:
    """Microseconds a frame on one core, then on all. The file is a .npy in the disk cache."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "channels.npy", frames)
        counts = (
            sorted({1, usable_cores()}) if hasattr(os, "sched_setaffinity") else [usable_cores()]
        )
        return [_on_cores(ue, frames, folder, cores, repeats) for cores in counts]


def throughput_table(rows: list[dict[str, Any]]) -> str:
    cells = [
        [job, row["cores"], f"{own:.1f}", f"{rival:.1f}", f"{rival / own:.1f}x"]
        for job in ("encode_batch", "run")
        for row in rows
        for own, rival in [(row[f"{job}_us"], row[f"library_{job}_us"])]
    ]
    return format_table(["Microseconds a frame", "Cores", "cbedge", "Libraries", "Ratio"], cells)


def _on_cores(ue: UE, frames: np.ndarray, folder: Path, cores: int, repeats: int) -> dict[str, Any]:
    path = folder / "channels.npy"

    def run() -> None:
        with Recorder(folder / "feedback.npz", ue.codebook) as recorder:
            run_file(ue, open_channels(path, frame_shape=ue.frame_shape), [recorder], check=False)

    def by_library(h: np.ndarray, size: int) -> np.ndarray:
        batches = (np.asarray(h[start : start + size]) for start in range(0, len(h), size))
        return np.concatenate([pipelines[size].encode_batch(batch) for batch in batches])

    def library_run() -> None:
        np.savez(folder / "library.npz", index=by_library(np.load(path, mmap_mode="r"), batch))

    with _only(cores):
        trials = {size: np.stack([frames[:size]] * 2) for size in _LIBRARY_BATCHES}
        pipelines = {
            size: library_pipeline(ue.codebook.scheme, h, cores) for size, h in trials.items()
        }
        tried = median_seconds(
            {n: partial(by_library, frames[:_TRIAL_FRAMES], n) for n in pipelines}, 1
        )
        batch = min(tried, key=tried.__getitem__)
        jobs = {
            "encode_batch_us": lambda: ue.encode_batch(frames),
            "library_encode_batch_us": lambda: by_library(frames, batch),
            "run_us": run,
            "library_run_us": library_run,
        }
        seconds = median_seconds(jobs, repeats)
    return {"cores": cores, **{name: 1e6 * each / len(frames) for name, each in seconds.items()}}


@contextmanager
def _only(cores: int) -> Iterator[None]:
    narrowed = cores < usable_cores()
    if narrowed:
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        with threadpool_limits(cores):
            yield
    finally:
        if narrowed:
            os.sched_setaffinity(0, allowed)
