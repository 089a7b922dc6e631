"""The back ends, loaded by name. Each has a `create` that returns a `Backend`."""

import logging
from collections.abc import Callable
from importlib import import_module
from typing import TypeVar

from cbedge.runtime.backends.backend import Backend
from cbedge.runtime.backends.builds import NotBuiltError
from cbedge.runtime.backends.gpu import backend as gpu_backend
from cbedge.runtime.backends.gpu.board import is_jetson
from cbedge.runtime.backends.gpu.prerequisites import NoGpuError
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.errors import BackendUnavailableError, CbedgeError
from cbedge.runtime.schemes import ImportedScheme
from cbedge.runtime.support.progress import log

GPU_BACKENDS = ("tensorrt", "cuda")
BACKENDS = (*GPU_BACKENDS, "cpu", "onnx", "reference")

Result = TypeVar("Result")


def open_backend(codebook: Codebook, name: str) -> tuple[str, Backend]:
    """Start the named back end, or for "auto" the fastest that can run. Returns its name too."""

    def start(name: str) -> tuple[str, Backend]:
        if name in GPU_BACKENDS:  # they differ only in what runs the encoder
            return name, gpu_backend.create(codebook, name)
        return name, import_module(f"{__name__}.{name}").create(codebook)

    return first_working(codebook, name, start)


def first_working(codebook: Codebook, name: str, attempt: Callable[[str], Result]) -> Result:
    """Call `attempt` with this back end's name, or for "auto" with each in turn until one works.

    No kernel is written for an imported network, so for that "cpu" stands for "onnx".
    """
    on_cpu = "onnx" if isinstance(codebook.scheme, ImportedScheme) else "cpu"
    if name in BACKENDS:
        return attempt(on_cpu if name == "cpu" else name)
    if name != "auto":
        raise CbedgeError(f"There is no back end {name!r}. Choose auto, {', '.join(BACKENDS)}.")
    faults = []
    for candidate in GPU_BACKENDS:
        try:
            return attempt(candidate)
        except NoGpuError as fault:
            faults.append(str(fault))
            log.info("Passing over tensorrt and cuda: %s.", fault.cause)
            break
        except BackendUnavailableError as fault:
            faults.append(str(fault))
            # A library user sees warnings alone, and should hear of a GPU that only lacks a build.
            level = logging.WARNING if isinstance(fault, NotBuiltError) else logging.INFO
            log.log(level, "Passing over %s: %s", candidate, fault)
    if is_jetson() and on_cpu == "onnx":  # TensorRT cannot run every network
        log.warning("This network runs on the Jetson's CPU. %s", faults[0])
    elif is_jetson():
        raise BackendUnavailableError(
            f"No GPU back end works on this Jetson, and cpu runs only if you name it. {faults[0]}"
        )
    return attempt(on_cpu)
