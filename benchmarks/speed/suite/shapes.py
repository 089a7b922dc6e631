"""Each method at small, large and awkward shapes, beside the same job from libraries."""

from collections.abc import Iterator

import numpy as np

from cbedge.benchmarks.speed.latency import load_frames, measure_latency
from cbedge.benchmarks.speed.suite import Row, Setting
from cbedge.benchmarks.speed.throughput import measure_throughput
from cbedge.benchmarks.speed.timing import time_steps
from cbedge.codebooks import design
from cbedge.runtime import BS, UE, Codebook, open_channels
from cbedge.runtime.schemes import Scheme
from cbedge.runtime.schemes.graphs import encoder_onnx
from cbedge.runtime.support.progress import log

# A scenario's band is the same at any number of subcarriers, so one quick design serves them all.
_DESIGN_SUBCARRIERS = 128
_FRAME_BYTES = 256 << 20


def measure(setting: Setting) -> Iterator[Row]:
    for label, arguments in setting.designs.items():
        designed: dict[tuple[int, int], Scheme] = {}
        for subcarriers, antennas in setting.shapes:
            coarse = (min(subcarriers, _DESIGN_SUBCARRIERS), antennas)
            if coarse not in designed:
                training = open_channels(setting.channels("train", setting.samples // 3, coarse))
                quick: Row = {"epochs": 1} if arguments["method"] == "cnn" else {}
                designed[coarse] = design(training, **arguments | quick).scheme
            scheme = designed[coarse].on_grid(subcarriers)
            count = min(setting.samples // 18, scheme.frame_shape.frames_in(_FRAME_BYTES))
            test = open_channels(setting.channels("test", count, scheme.frame_shape))
            log.info("Timing %s at %dx%d.", label, subcarriers, antennas)
            figures = _time(Codebook(scheme, encoder_onnx(scheme)), load_frames(test, count))
            yield {"codebook": label, "shape": f"{subcarriers}x{antennas}", **figures}


def _time(codebook: Codebook, frames: np.ndarray) -> Row:
    ue = UE(codebook, "cpu")
    (first,) = time_steps([ue.encode], frames[:1])[0]
    latency = measure_latency(ue, frames, frame_rate=0)
    own, rival, *_ = latency["pipelines"].values()
    # Enough small frames that opening and closing a file is not what is measured.
    many = np.tile(frames, (min(max(1, _FRAME_BYTES // frames.nbytes), 20), 1, 1))
    bulk = measure_throughput(ue, many, repeats=3)[-1]
    p50 = own["back_to_back"]["p50_us"]
    return {
        "encode us": p50,
        "p99/p50": own["back_to_back"]["p99_us"] / p50,
        "first/p50": first / p50,
        "precoder us": np.median(time_steps([ue.encode, BS(codebook).precoder], frames)[:, 1]),
        "encode x": rival["time_over_cbedge"],
        "batch x": bulk["library_encode_batch_us"] / bulk["encode_batch_us"],
        "run x": bulk["library_run_us"] / bulk["run_us"],
        "wrong": latency["reference"]["wrong"],
    }
