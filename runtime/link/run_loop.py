"""Takes a UE through a file of frames or a live stream, and hands the reports to sinks."""

import time
from collections.abc import Iterable, Sequence
from itertools import chain, product
from typing import Protocol

import numpy as np

from cbedge.runtime.channels import Channels
from cbedge.runtime.channels.smoothness import sample_size
from cbedge.runtime.errors import CbedgeError, UnusableFrameError
from cbedge.runtime.frames import is_blank
from cbedge.runtime.limits import MAX_RANK
from cbedge.runtime.link.framed import FramedSocket
from cbedge.runtime.link.raw_frames import RawFrames
from cbedge.runtime.link.report_options import ReportOptions
from cbedge.runtime.link.reporters import Acknowledgements, Reporter, new_reporter
from cbedge.runtime.link.run_check import check_reading
from cbedge.runtime.link.run_summary import RunSummary
from cbedge.runtime.link.watcher import Verdict, Watcher
from cbedge.runtime.report import Report
from cbedge.runtime.support.cores import frames_per_share, in_parallel
from cbedge.runtime.support.progress import log, track
from cbedge.runtime.ue import UE

TIMED_FRAMES = 100
BARE = ReportOptions()


class Sink(Protocol):
    def add(self, report: Report | None, slot: int | None = None) -> None:
        """Take the next frame's report, or None if it has none."""


def run_file(
    ue: UE,
    channels: Channels,
    sinks: Sequence[Sink],
    check: bool = True,
    options: ReportOptions = BARE,
    acknowledgements: Acknowledgements | None = None,
) -> RunSummary:
    """The first frames go one at a time, to measure latency. The rest go in batches, if they can.

    acknowledgements: as for `new_reporter`.
    """
    if not len(channels):
        raise CbedgeError("The channels have no samples. Give a file with at least one frame.")
    summary, sinks = _start(ue, channels.rx, options, sinks)
    if check:
        count = sample_size(ue.frame_shape, channels.rx)
        sample = channels.take(np.unique(np.linspace(0, len(channels) - 1, count, dtype=int)))
        if not (blank := is_blank(sample)).all():
            summary.sgcs = check_reading(ue, sample[~blank], channels.layout)

    step = frames_per_share(channels.rx * channels.frame_shape.nbytes)
    if options.is_over_time:
        _run_over_time(ue, channels, sinks, summary, options, acknowledgements)
        return summary
    timed = min(TIMED_FRAMES, 5 * step, len(channels))
    for start in range(0, timed, step):
        for frame in channels.read(start, min(start + step, timed)):
            asked = options.rank, options.bits, options.noise_power_of(frame)
            _deliver([_encode_timed(ue.report, frame, *asked, summary)], sinks, summary)
    for reports in _encode_chunks(ue, channels, options, range(timed, len(channels), step)):
        _deliver(reports, sinks, summary)
    return summary


def run_live(
    ue: UE,
    frames: RawFrames | FramedSocket,
    sinks: Sequence[Sink],
    watcher: Watcher | None = None,
    options: ReportOptions = BARE,
    acknowledgements: Acknowledgements = tuple,
) -> RunSummary:
    """Answer each frame at once. Then the watcher sees it, and is closed at the end."""
    radio = frames if isinstance(frames, FramedSocket) else None
    summary, sinks = _start(ue, MAX_RANK if radio else frames.rx, options, sinks)
    if radio and summary not in sinks:  # its frames may ask for any report
        sinks = [*sinks, summary]
    reporter = new_reporter(ue, options, acknowledgements)
    for frame in frames:
        try:
            report = _encode_timed(reporter, frame.h, *options.of(frame), summary)
        except CbedgeError as error:
            if not radio:
                raise
            radio.refuse(str(error))
            continue
        if radio:
            radio.answer(report, frame.slot)
        for sink in sinks:
            sink.add(report, frame.slot)
        if watcher:
            watcher.see(frame, summary.frames, report is not None)
        summary.frames += 1
        summary.invalid += report is None
        if watcher and watcher.verdict:
            break
    if watcher:
        watcher.close()
        summary.sgcs, summary.warnings, summary.fault = watcher.verdict or Verdict()
    return summary


def _run_over_time(
    ue: UE,
    channels: Channels,
    sinks: Sequence[Sink],
    summary: RunSummary,
    options: ReportOptions,
    acknowledgements: Acknowledgements | None,
) -> None:
    """Each UE starts afresh. A file with no slot axis is one UE's frames in time order."""
    starts = set(channels.run_starts.tolist()) if channels.slots > 1 else {0}
    if channels.slots == 1:
        log.info("There is no slot axis, so the samples are taken for one UE's frames in time.")
    for row, frame in enumerate(chain.from_iterable(channels.chunks("Encoding"))):
        if row in starts:  # with nothing lost, the same file gets the same sequence numbers
            reporter = new_reporter(
                ue, options, acknowledgements, None if acknowledgements else row
            )
        asked = options.rank, options.bits, options.noise_power_of(frame)
        _deliver([_encode_timed(reporter, frame, *asked, summary)], sinks, summary)


def _start(
    ue: UE, rx: int, options: ReportOptions, sinks: Sequence[Sink]
) -> tuple[RunSummary, Sequence[Sink]]:
    """A trial report refuses bad options before any output, and pays for first calls."""
    noise = np.random.default_rng(0).standard_normal((rx, *ue.frame_shape, 2), np.float32)
    frame = noise.view(np.complex64)[..., 0]
    asked = options.rank, options.bits, options.noise_power_of(frame)
    reporter = new_reporter(ue, options)
    for _ in range(3 if options.is_over_time else 1):  # a predictor takes that many to start
        _encode_timed(reporter, frame if rx > 1 else frame[0], *asked, RunSummary())
    summary = RunSummary()
    return summary, sinks if options.is_bare(ue.bits) else [*sinks, summary]


def _encode_timed(
    reporter: Reporter,
    frame: np.ndarray,
    rank: int | None,
    bits: int | None,
    noise_power: float | None,
    summary: RunSummary,
) -> Report | None:
    """The one place where a single frame becomes a report."""
    start = time.perf_counter_ns()
    try:
        report = reporter(frame, rank=rank, bits=bits, noise_power=noise_power)
    except UnusableFrameError:
        return None
    summary.add_latency(time.perf_counter_ns() - start)
    return report


def _deliver(reports: list[Report | None], sinks: Sequence[Sink], summary: RunSummary) -> None:
    summary.frames += len(reports)
    summary.invalid += len(reports) - sum(map(bool, reports))
    for report, sink in product(reports, sinks):
        sink.add(report)


def _encode_chunks(
    ue: UE, channels: Channels, options: ReportOptions, starts: range
) -> Iterable[list[Report | None]]:
    """Each core reads a chunk, if the file allows, and encodes it while it is still in cache."""
    # The UE checks frames itself. But a noise power needs them on the single frames' scale.
    read_range = channels.read if options.gives_cqi else channels.read_unchecked

    def read(start: int) -> np.ndarray:
        return read_range(start, min(start + starts.step, len(channels)))

    def encode(chunk: tuple[int, np.ndarray | None]) -> list[Report | None]:
        start, frames = chunk
        frames = read(start) if frames is None else frames
        blank = is_blank(frames)
        usable = frames[~blank] if blank.any() else frames
        rank, bits, noise_power = options.rank, options.bits, options.noise_powers(usable)
        try:
            reports = iter(ue.report_batch(usable, rank=rank, bits=bits, noise_power=noise_power))
        except UnusableFrameError as error:
            finite = np.isfinite(frames).reshape(len(frames), -1).all(axis=1)
            raise channels.not_finite(start + int(finite.argmin())) from error
        return [None if skipped else next(reports) for skipped in blank.tolist()]

    chunks = ((start, None if channels.parallel_reads else read(start)) for start in starts)
    return track(in_parallel(encode, chunks), "Encoding", len(starts))
