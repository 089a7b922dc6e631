"""An ONNX model of one input and one output, checked as a user's file and run by ONNX Runtime."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.limits import check_range

BATCH_AXIS = "batch"
MAX_FIXED_BATCH = 1024
_RUNS_AT_ONCE = 32  # more would only push the activations out of the caches
_STANDARD = ("", "ai.onnx")


def parse_model(content: bytes, role: str) -> onnx.ModelProto:
    try:
        model = onnx.load_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise CbedgeError(f"The {role} is not an ONNX model. Save it with torch.onnx.export.")
    return model


def parts_of(message: Message, kind: type) -> Iterator[Any]:
    """Every message of this type, however deep: in subgraphs, attributes and functions too."""
    if isinstance(message, kind):
        yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type and not isinstance(value := getattr(message, field.name), Message):
            for each in value:
                yield from parts_of(each, kind)
        elif field.message_type and message.HasField(field.name):
            yield from parts_of(value, kind)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rpartition(" : ")[2][:300].rstrip(". ")


def check_self_contained(model: onnx.ModelProto, role: str) -> None:
    """Running it must read no other file, and need no code but ONNX's own operators."""
    if any(map(onnx.external_data_helper.uses_external_data, parts_of(model, onnx.TensorProto))):
        raise CbedgeError(f"The {role} refers to data outside itself.")
    for node in parts_of(model, onnx.NodeProto):
        if node.domain not in _STANDARD or not onnx.defs.has(node.op_type):
            name = f"{node.domain}.{node.op_type}".lstrip(".")
            raise CbedgeError(
                f"The {role} has the custom operator {name!r}. Export it with ONNX's own alone."
            )


def open_session(content: bytes, role: str, batch: int | None = None) -> Any:
    """On one core. Given `batch`, the free axis is fixed, so that shapes are worked out once."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # a failure is raised too
    if batch:
        options.add_free_dimension_override_by_name(BATCH_AXIS, batch)
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no other base class
        raise CbedgeError(f"ONNX Runtime cannot load the {role}: {first_line(error)}.") from error


class Network:
    """Threads may share it. Shapes leave out the batch axis, and `batch` is None if it is free."""

    def __init__(self, content: bytes, role: str) -> None:
        self.content, self.role = content, role
        model = parse_model(content, role)
        check_self_contained(model, role)
        ends = [*model.graph.input, *model.graph.output]
        names = ["planes", "features"][:: 1 if role == "encoder" else -1]
        types = [end.type.tensor_type for end in ends]
        shapes = [[axis.dim_value for axis in each.shape.dim] for each in types]
        if (
            [end.name for end in ends] != names
            or any(each.elem_type != onnx.TensorProto.FLOAT for each in types)
            or any(len(shape) < 2 or min(shape[1:]) < 1 for shape in shapes)
        ):
            raise CbedgeError(f"The {role} does not have the input and the output that it should.")
        self._input = names[0]
        self.batch = shapes[0][0] or None
        check_range(f"The {role}'s fixed batch size", self.batch or 1, MAX_FIXED_BATCH)
        self.input_shape, self.output_shape = (tuple(shape[1:]) for shape in shapes)

    def check_shapes(self, given: tuple[int, ...], wanted: tuple[int, ...]) -> None:
        if (self.input_shape, self.output_shape) != (given, wanted):
            raise CbedgeError(
                f"The {self.role} takes {batched(self.input_shape)} to "
                f"{batched(self.output_shape)}, not {batched(given)} to {batched(wanted)}."
            )

    def run(self, x: np.ndarray) -> np.ndarray:
        """float32, for any number of samples."""
        if len(x) == 1 and self.batch in (None, 1):
            return self._call(self._single, np.asarray(x, np.float32))
        step = self.batch or _RUNS_AT_ONCE
        y = np.empty((len(x), *self.output_shape), np.float32)
        for start in range(0, len(x), step):
            part = np.asarray(x[start : start + step], np.float32)
            whole = np.resize(part, (step, *part.shape[1:])) if self.batch else part
            y[start : start + step] = self._call(self._session, whole)[: len(part)]
        return y

    @cached_property
    def _session(self) -> Any:
        return open_session(self.content, self.role)

    @cached_property
    def _single(self) -> Any:
        return self._session if self.batch else open_session(self.content, self.role, 1)

    def _call(self, session: Any, x: np.ndarray) -> np.ndarray:
        try:
            (y,) = session.run(None, {self._input: x})
        except Exception as error:
            cause = first_line(error)
            raise CbedgeError(f"The {self.role} fails on a batch of {len(x)}: {cause}.") from error
        if y.shape != (len(x), *self.output_shape):  # kernels would read past it
            raise CbedgeError(f"The {self.role} gave {y.shape} for a batch of {len(x)}.")
        return y


def batched(shape: tuple[int, ...]) -> str:
    return f"({', '.join(map(str, ['batch', *shape]))})"
