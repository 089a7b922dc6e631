"""What tracking costs in time: beside fresh reports, and the predictor beside its NumPy version."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cbedge.benchmarks.speed.machine import describe_machine
from cbedge.benchmarks.speed.timing import percentiles, time_steps
from cbedge.benchmarks.table import format_table
from cbedge.runtime import BS, UE, CbedgeError, Predictor, Report
from cbedge.runtime.channels import Channels
from cbedge.runtime.frames import is_blank


def measure_tracking(
    ue: UE, channels: Channels, ues: int, ahead: int, rank: int, bits: int | None
) -> dict[str, Any]:
    """The contenders take turns, UE by UE. Every report is acknowledged at once."""
    if channels.slots < 2:
        raise CbedgeError("These channels have no slot axis. Name their time axis so in --axes.")
    bs = BS(ue.codebook)
    times: dict[str, list[float]] = defaultdict(list)
    stops = np.append(channels.run_starts[1:], len(channels))
    for start, stop in list(zip(channels.run_starts.tolist(), stops.tolist(), strict=True))[:ues]:
        h = channels.read(start, stop)
        for names, steps in _contenders(ue, bs, ahead, {"rank": rank, "bits": bits}).items():
            for name, column in zip(names, time_steps(steps, h[~is_blank(h)]).T, strict=True):
                times[name] += column.tolist()
    figures = {
        name: percentiles(np.array(each)) | {"mean_us": np.mean(each)}
        for name, each in times.items()
    }
    return {"machine": describe_machine(), "backend": ue.backend, "steps": figures}


def tracking_table(figures: dict[str, Any]) -> str:
    steps, columns = figures["steps"], ("p50_us", "mean_us", "p99_us")
    rows = [[name, *(f"{each[column]:.0f}" for column in columns)] for name, each in steps.items()]
    p50 = {name: each["p50_us"] for name, each in steps.items()}
    cost = p50["tracked report"] / p50["fresh report"]
    speed_up = p50["predictor in NumPy"] / p50["predictor"]
    return (
        f"{format_table(['Step', 'p50 us', 'Mean us', 'p99 us'], rows)}\n"
        f"A tracked report takes {cost:.2f} times as long as a fresh one. The predictor is "
        f"{speed_up:.1f} times as fast as in NumPy."
    )


def _contenders(
    ue: UE, bs: BS, ahead: int, asked: dict[str, Any]
) -> dict[tuple[str, ...], list[Callable[[Any], Any]]]:
    tracker, follower, array = ue.track(ahead), bs.track(), ue.codebook.array

    def tracked(frame: np.ndarray) -> Report:
        tracker.acknowledge(follower.acknowledgement)
        return tracker.report(frame, **asked)

    return {
        ("tracked report", "its precoder"): [tracked, follower.precoder],
        ("fresh report", "fresh precoder"): [partial(ue.report, **asked), bs.precoder],
        ("predictor",): [Predictor(ahead, array).predict],
        ("predictor in NumPy",): [Predictor(ahead, array, reference=True).predict],
    }
