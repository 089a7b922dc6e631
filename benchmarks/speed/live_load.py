"""Many UEs reporting over loopback into one `Receiver`, which records them as `serve -o` does.

A second process plays the UEs. UE 0 encodes each frame as it reports, and is timed from frame in
to precoder ready. The others replay indices, since real UEs bring their own processors.
"""

import multiprocessing
import resource
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cbedge.benchmarks.speed.timing import percentiles
from cbedge.benchmarks.table import format_table
from cbedge.runtime import UE, CbedgeError, Codebook, Receiver, Sender
from cbedge.runtime.feedback import LiveRecorder
from cbedge.runtime.link.serving import REPORT_COLUMNS, recording_to
from cbedge.runtime.support.progress import log

RAMP_SECONDS = 3
RAMP_STEP = 1.5


@dataclass(frozen=True)
class Trial:
    reports_per_second: float  # as sent, which is below the request if the sender fell behind
    seconds: float
    sent: int
    lost: int
    latency: dict[str, float]
    memory_growth_mb: float  # of the receiving process's peak, after the first tenth of the trial


def measure_load(
    codebook: Codebook, frames: np.ndarray, ues: int, frame_rate: float, seconds: float, ramp: bool
) -> dict[str, Any]:
    """One trial as asked. Then, if `ramp`, faster ones until reports are lost or cannot be sent."""
    trials = [_trial(codebook, frames, ues, frame_rate, seconds)]
    while ramp and not trials[-1].lost and trials[-1].reports_per_second > 0.9 * ues * frame_rate:
        frame_rate *= RAMP_STEP
        trials.append(_trial(codebook, frames, ues, frame_rate, RAMP_SECONDS))
    held = max((trial.reports_per_second for trial in trials if not trial.lost), default=0)
    return {"ues": ues, "highest_rate_held": held, "trials": list(map(asdict, trials))}


def load_table(figures: dict[str, Any]) -> str:
    header = ["Reports/s", "Seconds", "Sent", "Lost", "p50 us", "p99 us", "Growth MB"]
    rows = [
        [
            f"{trial['reports_per_second']:.0f}",
            f"{trial['seconds']:g}",
            trial["sent"],
            trial["lost"],
            *(f"{trial['latency'][name]:.0f}" for name in ("p50_us", "p99_us")),
            f"{trial['memory_growth_mb']:.1f}",
        ]
        for trial in figures["trials"]
    ]
    return (
        f"{format_table(header, rows)}\nHighest rate with nothing lost: "
        f"{figures['highest_rate_held']:.0f} reports a second from {figures['ues']} UEs. "
        "Latency is frame in to precoder ready."
    )


def _trial(
    codebook: Codebook, frames: np.ndarray, ues: int, frame_rate: float, seconds: float
) -> Trial:
    log.info("%d UEs at %g reports a second each, for %g s.", ues, frame_rate, seconds)
    rounds = max(2, round(frame_rate * seconds))
    context = multiprocessing.get_context("spawn")
    frame_in = context.RawArray("d", rounds)  # the monotonic clock is shared between processes
    ready = np.full(rounds, np.nan)
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "feedback.npz"
        recorder = stack.enter_context(LiveRecorder(path, codebook, REPORT_COLUMNS))
        receiver = stack.enter_context(Receiver(codebook, on_report=recording_to(recorder)))
        arguments = (codebook, frames, receiver.address, ues, 1 / frame_rate, frame_in)
        players = context.Process(target=_play_ues, args=arguments, daemon=True)
        players.start()
        latest, settled = None, _peak_mb()
        while (newer := receiver.wait(0, latest, timeout=0.2)) or players.is_alive():
            if newer:
                latest, _ = newer, newer.precoder
                ready[newer.sequence] = time.monotonic()
                settled = _peak_mb() if newer.sequence <= rounds // 10 else settled
        growth = _peak_mb() - settled
    if players.exitcode or not latest:
        raise CbedgeError("The process that plays the UEs failed. Check 'cbedge run' first.")
    began = np.array(frame_in)
    latency = percentiles(1e6 * (ready - began)[~np.isnan(ready)])
    sent = rounds * ues
    rate = (sent - ues) / (began[-1] - began[0])
    return Trial(rate, seconds, sent, sent - receiver.counts["accepted"], latency, growth)


def _play_ues(
    codebook: Codebook,
    frames: np.ndarray,
    address: tuple[str, int],
    ues: int,
    period: float,
    frame_in: Any,
) -> None:
    ue = UE(codebook, "cpu")
    indices = ue.report_batch(frames).index
    timed, *others = (Sender(codebook, *address, ue_id) for ue_id in range(ues))
    start = time.monotonic()
    for turn in range(len(frame_in)):
        # The others report half a period away, so the timed UE does not wait for this process.
        time.sleep(max(0, start + turn * period - time.monotonic()))
        frame_in[turn] = time.monotonic()
        timed.send(ue.encode(frames[turn % len(frames)]))
        time.sleep(max(0, start + (turn + 0.5) * period - time.monotonic()))
        for sender in others:
            sender.send(indices[turn % len(frames)])


def _peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
