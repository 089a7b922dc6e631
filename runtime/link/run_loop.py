"""Takes a UE through a file of frames or a live stream, and hands the reports to sinks."""

import time
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Protocol

import numpy as np

from cbedge.runtime.channels import Channels, Layout
from cbedge.runtime.channels.smoothness import sample_size
from cbedge.runtime.errors import CbedgeError, UnusableFrameError
from cbedge.runtime.frames import is_blank
from cbedge.runtime.link.run_check import check_reading
from cbedge.runtime.link.run_summary import RunSummary
from cbedge.runtime.report import Report
from cbedge.runtime.support.cores import frames_per_share, in_parallel
from cbedge.runtime.support.progress import track
from cbedge.runtime.ue import UE

TIMED_FRAMES = 100


class Sink(Protocol):
    def add(self, report: Report | None) -> None:
        """Take the next frame's report, or None if it has none."""


def run_file(ue: UE, channels: Channels, sinks: Sequence[Sink], check: bool = True) -> RunSummary:
    """The first frames go one at a time, to measure latency. The rest go in batches."""
    if not len(channels):
        raise CbedgeError("The channels have no samples. Give a file with at least one frame.")
    summary = RunSummary()
    if check:
        spread = np.unique(
            np.linspace(0, len(channels) - 1, sample_size(ue.frame_shape), dtype=int)
        )
        sample = channels.take(spread)
        if not (blank := is_blank(sample)).all():
            summary.sgcs = check_reading(ue, sample[~blank], channels.layout)

    step = frames_per_share(channels.frame_shape.nbytes)
    timed = min(TIMED_FRAMES, 5 * step, len(channels))
    for start in range(0, timed, step):
        for frame in channels.read(start, min(start + step, timed)):
            _deliver([_encode_timed(ue, frame, summary)], sinks, summary)
    for reports in _encode_chunks(ue, channels, range(timed, len(channels), step)):
        _deliver(reports, sinks, summary)
    return summary


def run_live(
    ue: UE, frames: Iterable[np.ndarray], layout: Layout, sinks: Sequence[Sink], check: bool = True
) -> RunSummary:
    """Answer each frame at once. The check looks at the first ones after their answers."""
    summary = RunSummary()
    sample: list[np.ndarray] = []
    for frame in frames:
        report = _encode_timed(ue, frame, summary)
        _deliver([report], sinks, summary)
        if check and summary.sgcs is None and report is not None:
            sample.append(frame.copy())
            if len(sample) == sample_size(ue.frame_shape):
                summary.sgcs = check_reading(ue, np.array(sample), layout, raw=True)
                sample.clear()
    if sample:
        summary.sgcs = check_reading(ue, np.array(sample), layout, raw=True)
    return summary


def _encode_timed(ue: UE, frame: np.ndarray, summary: RunSummary) -> Report | None:
    start = time.perf_counter_ns()
    try:
        report = ue.report(frame)
    except UnusableFrameError:
        return None
    summary.add_latency(time.perf_counter_ns() - start)
    return report


def _deliver(reports: list[Report | None], sinks: Sequence[Sink], summary: RunSummary) -> None:
    summary.frames += len(reports)
    summary.invalid += len(reports) - sum(map(bool, reports))
    for report, sink in product(reports, sinks):
        sink.add(report)


def _encode_chunks(ue: UE, channels: Channels, starts: range) -> Iterable[list[Report | None]]:
    """Each core reads a chunk, if the file allows, and encodes it while it is still in cache."""

    def read(start: int) -> np.ndarray:
        return channels.read_unchecked(start, min(start + starts.step, len(channels)))

    def encode(chunk: tuple[int, np.ndarray | None]) -> list[Report | None]:
        start, frames = chunk
        frames = read(start) if frames is None else frames
        blank = is_blank(frames)
        try:
            reports = iter(ue.report_batch(frames[~blank] if blank.any() else frames))
        except UnusableFrameError as error:
            finite = np.isfinite(frames).all(axis=(1, 2))
            raise channels.not_finite(start + int(finite.argmin())) from error
        return [None if skipped else next(reports) for skipped in blank.tolist()]

    chunks = ((start, None if channels.parallel_reads else read(start)) for start in starts)
    return track(in_parallel(encode, chunks), "Encoding", len(starts))
