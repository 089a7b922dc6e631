"""Runs the encoder as a TensorRT engine, through calls that 8.6, 10 and 11 all have."""

import math
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from cbedge.runtime.backends.builds import GapError
from cbedge.runtime.backends.gpu.plans import Plan, aligned
from cbedge.runtime.backends.gpu.prerequisites import install_tensorrt


class EngineRefusedError(GapError):
    """TensorRT did not deserialise the engine."""


@cache
def logger(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given, so that one must outlive everything."""
    return trt.Logger(trt.Logger.ERROR)


def need(result: Any, action: str, gap: type[GapError] = GapError) -> Any:
    """TensorRT reports a failure with None or False, after printing why."""
    if result is None or result is False:
        raise gap(f"TensorRT could not {action} (its reason is above)", "cbedge doctor")
    return result


def start(factory: Callable[[Any], Any], trt: ModuleType) -> Any:
    """Make a `trt.Builder` or a `trt.Runtime`, which report a failure with TypeError."""
    try:
        return factory(logger(trt))
    except TypeError as error:
        cause = f"TensorRT {trt.__version__} could not start (its reason is above)"
        raise GapError(cause, install_tensorrt()) from error


class Engine:
    """Takes a whole batch at once, or in groups of the size that the encoder has fixed."""

    def __init__(self, trt: ModuleType, serialised: bytes, plan: Plan) -> None:
        scheme, self._group = plan.scheme, plan.engine_batch
        self._planes = (2, scheme.rows, scheme.antennas)
        sizes = 4 * math.prod(self._planes), 4 * scheme.feature_count
        self._strides = [aligned((self._group or 0) * size) for size in sizes]
        self._runtime = start(trt.Runtime, trt)
        self._engine = need(
            self._runtime.deserialize_cuda_engine(serialised), "load the engine", EngineRefusedError
        )
        wanted = {
            "planes": ((self._group or -1, *self._planes), trt.float32),
            "features": ((self._group or -1, scheme.feature_count), trt.float32),
        }
        if _tensors(self._engine) != wanted:  # it would write past the buffers
            raise GapError("The codebook's ONNX encoder does not fit its tables", "cbedge design")
        self._context = need(self._engine.create_execution_context(), "make a context")

    def enqueue(self, planes: int, features: int, count: int, stream: int) -> None:
        context, (planes_stride, features_stride) = self._context, self._strides
        if not self._group:
            need(context.set_input_shape("planes", (count, *self._planes)), "take this batch")
        for group in range(-(-count // (self._group or count))):
            need(
                context.set_tensor_address("planes", planes + group * planes_stride)
                and context.set_tensor_address("features", features + group * features_stride)
                and context.execute_async_v3(stream),
                "run the engine",
            )

    def __del__(self) -> None:
        self._context = self._engine = self._runtime = None  # any other order can crash


def _tensors(engine: Any) -> dict[str, tuple[tuple[int, ...], Any]]:
    names = map(engine.get_tensor_name, range(engine.num_io_tensors))
    return {n: (tuple(engine.get_tensor_shape(n)), engine.get_tensor_dtype(n)) for n in names}
