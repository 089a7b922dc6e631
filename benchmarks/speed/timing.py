"""Timing calls one by one, with the contenders taking turns so that they share any noise."""

import gc
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from cbedge.runtime.backends.backend import Step

Name = TypeVar("Name")
_SETTLE_SECONDS = 0.1  # BLAS threads spin about this long after their last job
_TURNS = 4
_WARM_UP_CALLS = 20


def percentiles(microseconds: np.ndarray) -> dict[str, float]:
    p50, p99, most = np.percentile(microseconds, [50, 99, 100]).tolist()
    return {"p50_us": p50, "p99_us": p99, "max_us": most}


def time_in_turns(
    contenders: Mapping[str, Step], frames: np.ndarray, period: float = 0
) -> dict[str, dict[str, float]]:
    """Each contender's latency over all frames: back to back, or one every `period` seconds."""
    times: dict[str, list[np.ndarray]] = {name: [] for name in contenders}
    for share in np.array_split(frames, min(_TURNS, len(frames))):
        for name, encode in contenders.items():
            time_steps([encode], frames[-_WARM_UP_CALLS:])  # its tables return to the caches
            times[name].append(time_steps([encode], share, period))
    return {name: percentiles(np.concatenate(shares)) for name, shares in times.items()}


def time_each_step(named: Mapping[str, Step], frames: np.ndarray) -> dict[str, dict[str, float]]:
    """Each step's latency, where a step takes the result of the one before."""
    steps = list(named.values())
    time_steps(steps, frames[-_WARM_UP_CALLS:])
    return dict(zip(named, map(percentiles, time_steps(steps, frames).T), strict=True))


def median_seconds(jobs: Mapping[Name, Callable[[], Any]], repeats: int) -> dict[Name, float]:
    """For work too long to time in microseconds."""
    seconds: dict[Name, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            time.sleep(_SETTLE_SECONDS)
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    return {name: float(np.median(each)) for name, each in seconds.items()}


def time_steps(steps: Sequence[Step], frames: np.ndarray, period: float = 0) -> np.ndarray:
    """Microseconds, (frame, step)."""
    nanoseconds = np.empty((len(frames), len(steps)))
    due = time.perf_counter()
    with _no_garbage_collection():
        for row, value in enumerate(frames):
            if period:
                due += period
                time.sleep(max(0, due - time.perf_counter()))
            for column, step in enumerate(steps):
                start = time.perf_counter_ns()
                value = step(value)
                nanoseconds[row, column] = time.perf_counter_ns() - start
    return nanoseconds / 1000


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
