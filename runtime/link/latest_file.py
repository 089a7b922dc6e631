"""Every UE's latest precoder as one file, for simulators that cannot hold a `Receiver`."""

import time

import numpy as np

from cbedge.runtime.feedback.columns import detail_columns
from cbedge.runtime.feedback.containers import save_tables
from cbedge.runtime.feedback.decoding import decode
from cbedge.runtime.feedback.recorder import NO_SLOT
from cbedge.runtime.frames import with_rx
from cbedge.runtime.link.receiver import Receiver
from cbedge.runtime.packing import to_rows
from cbedge.runtime.support.files import PathLike

MAX_LATEST_BYTES = 128 << 20


def write_latest(path: PathLike, receiver: Receiver) -> None:
    """Replace the file atomically. Past its size limit, it holds the UEs that were heard last."""
    bs = receiver.bs
    most = bs.frame_shape.frames_in(MAX_LATEST_BYTES, bs.rank)
    heard = list(filter(None, map(receiver.latest, sorted(receiver.ue_ids[-most:]))))
    reports, now = [latest.report for latest in heard], time.time()
    precoders = decode(bs, reports)
    for w, latest in zip(with_rx(precoders), heard, strict=True):
        if latest.report.sequence is not None:
            w[: latest.rank] = latest.precoder
    tables = {
        "ue": np.array([latest.ue_id for latest in heard], np.uint32),
        "sequence": np.array([latest.sequence for latest in heard], np.uint32),
        "slot": np.array([NO_SLOT if each.slot is None else each.slot for each in heard], np.int64),
        "arrival_time": np.array([now - latest.age for latest in heard]),
        "index": to_rows((report.index for report in reports), bs.bits),
        **detail_columns(reports),
        "in_step": np.array([latest.in_step for latest in heard], bool),
        "precoders": precoders,
    }
    save_tables(path, tables, bs.codebook.fingerprint)
