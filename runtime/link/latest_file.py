"""Every UE's latest precoder as one file, for simulators that cannot hold a `Receiver`."""

import time

import numpy as np

from cbedge.runtime.feedback.containers import save_tables
from cbedge.runtime.link.receiver import Receiver
from cbedge.runtime.packing import to_rows
from cbedge.runtime.support.files import PathLike

MAX_LATEST_BYTES = 128 << 20


def write_latest(path: PathLike, receiver: Receiver) -> None:
    """Replace the file atomically. Past its size limit, it holds the UEs that were heard last."""
    bs = receiver.bs
    most = bs.frame_shape.frames_in(MAX_LATEST_BYTES)
    reports = list(filter(None, map(receiver.latest, sorted(receiver.ue_ids[-most:]))))
    now = time.time()
    indices = to_rows((report.index for report in reports), bs.bits)
    tables = {
        "ue": np.array([report.ue_id for report in reports], np.uint32),
        "sequence": np.array([report.sequence for report in reports], np.uint32),
        "arrival_time": np.array([now - report.age for report in reports]),
        "index": indices,
        "precoders": bs.precoder_batch(indices),
    }
    save_tables(path, tables, bs.codebook.fingerprint)
