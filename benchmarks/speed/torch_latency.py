"""Frame in to index out on a GPU: each GPU back end, beside the same pipeline in torch."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from cbedge.benchmarks.speed.latency import agreement
from cbedge.benchmarks.speed.timing import Step, time_in_turns
from cbedge.benchmarks.table import format_table
from cbedge.export import open_ue
from cbedge.runtime import CbedgeError, Codebook
from cbedge.runtime.backends.gpu.device import open_gpu
from cbedge.runtime.errors import BackendUnavailableError, require_extra
from cbedge.runtime.support.progress import log

CHECKED_FRAMES = 100


def measure_on_gpu(codebook: Codebook, frames: np.ndarray) -> dict[str, Any]:
    gpu = open_gpu()
    rivals = _torch_contenders(codebook)
    with ExitStack() as ues:
        contenders = {"cbedge cuda": ues.enter_context(open_ue(codebook, "cuda")).encode}
        try:
            contenders["cbedge tensorrt"] = ues.enter_context(open_ue(codebook, "tensorrt")).encode
        except BackendUnavailableError as error:
            log.warning("Leaving out tensorrt: %s", error)
        times = time_in_turns(contenders | rivals, frames)
        pipelines = {
            name: {
                **times[name],
                "wrong": agreement(encode, codebook.scheme, frames[:CHECKED_FRAMES])["wrong"],
                "speed_over": {r: times[r]["p50_us"] / times[name]["p50_us"] for r in rivals},
            }
            for name, encode in (contenders | rivals).items()
        }
    return {
        "gpu": gpu.name,
        "method": codebook.method,
        "bits": codebook.bits,
        "frame_shape": codebook.frame_shape,
        "frames": len(frames),
        "pipelines": pipelines,
    }


def gpu_table(figures: dict[str, Any]) -> str:
    pipelines = figures["pipelines"]
    rivals = next(iter(pipelines.values()))["speed_over"]
    header = ["Microseconds", "p50", "p99", "max", "Wrong", *(f"Speed / {name}" for name in rivals)]
    rows = [
        [
            name,
            *(f"{pipeline[figure]:.1f}" for figure in ("p50_us", "p99_us", "max_us")),
            pipeline["wrong"],
            *(f"{ratio:.1f}x" for ratio in pipeline["speed_over"].values()),
        ]
        for name, pipeline in pipelines.items()
    ]
    title = "{frames} frames of {frame_shape[0]}x{frame_shape[1]}, {method} at {bits} bits, {gpu}."
    return f"{title.format_map(figures)}\n{format_table(header, rows)}"


def _torch_contenders(codebook: Codebook) -> dict[str, Step]:
    require_extra("train", "The comparison with torch", "torch")
    import torch

    from cbedge.benchmarks.speed.torch_pipeline import torch_contenders

    if not torch.cuda.is_available():
        raise CbedgeError(
            f"torch {torch.__version__} sees no GPU. Install a CUDA build of it, or use "
            "'cbedge bench latency' to time cbedge alone."
        )
    return torch_contenders(codebook.scheme, "cuda")
