"""A `Receiver` that writes files, for simulators in other processes."""

import time
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from cbedge.runtime.codebook import Codebook
from cbedge.runtime.feedback import Recorder
from cbedge.runtime.link.datagram import Envelope
from cbedge.runtime.link.latest_file import write_latest
from cbedge.runtime.link.receiver import Receiver
from cbedge.runtime.link.stopping import Stop
from cbedge.runtime.support.files import PathLike
from cbedge.runtime.support.progress import log

REPORT_COLUMNS = {"ue": np.uint32, "sequence": np.uint32, "arrival_time": np.float64}


def recording_to(recorder: Recorder) -> Callable[[Envelope], None]:
    """An `on_report` for a recorder with REPORT_COLUMNS."""
    return lambda sent: recorder.add(sent.report, sent.ue_id, sent.sequence, time.time())


def serve(
    codebook: Codebook,
    port: int,
    host: str,
    recording: PathLike | None,
    latest: PathLike | None,
    interval: float,
    stop: Stop,
    subcarriers: int | None = None,
) -> dict[str, int]:
    """Receive until `stop` is requested, and return the counts."""
    with ExitStack() as stack:
        on_report = None
        if recording:
            recorder = stack.enter_context(Recorder(recording, codebook, REPORT_COLUMNS, live=True))
            on_report = recording_to(recorder)
        receiver = Receiver(codebook, port, host, on_report=on_report, subcarriers=subcarriers)
        with receiver:
            if latest:
                write_latest(latest, receiver)  # so that an earlier run's file is not taken as live
            log.info("Listening on %s port %d. Ctrl-C stops.", *receiver.address)
            written, warned = 0, False
            while not stop.requested:
                time.sleep(interval)
                counts = receiver.counts
                if latest and counts["accepted"] > written:
                    written = counts["accepted"]
                    write_latest(latest, receiver)
                if counts["wrong_codebook"] and not warned:
                    log.warning("A UE is using another codebook. Its reports are only counted.")
                    warned = True
        if latest:
            write_latest(latest, receiver)
    return {**receiver.counts, "ues": len(receiver.ue_ids)}
