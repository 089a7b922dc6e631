"""From a network as its user has it to one self-contained ONNX model, as `Network` takes it."""

import copy
import logging
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import external_data_helper

from cbedge.runtime.errors import CbedgeError, require_extra
from cbedge.runtime.limits import MAX_CODEBOOK_BYTES, check_range
from cbedge.runtime.schemes.model_inputs import ANGLE_DELAY, EIGENVECTORS, ModelInput
from cbedge.runtime.schemes.network import (
    BATCH_AXIS,
    MAX_FIXED_BATCH,
    Network,
    batched,
    check_self_contained,
    first_line,
    open_session,
    parse_model,
    parts_of,
)
from cbedge.runtime.support.progress import log

MAX_MODEL_BYTES = MAX_CODEBOOK_BYTES * 2 // 5  # two must fit in a codebook, with its tables
_USUAL_BATCHES = (*range(1, 65), 100, 128, 200, 256, 512)


def network_tables(
    encoder: Any, decoder: Any, frame_shape: tuple[int, int], input: str, **options: int | None
) -> dict[str, Any]:
    """An `ImportedScheme`'s attributes, but for its bits, its layers and its quantiser's."""
    subcarriers, antennas = frame_shape
    model = _read_model(encoder, "encoder") if _is_file(encoder) else None
    if model and input == ANGLE_DELAY and options.get("taps") is None:
        sizes = _input_sizes(model, "encoder")
        options["taps"] = (sizes[2] or None) if len(sizes) == 4 else None
    model_input = ModelInput.of(input, subcarriers, **options)
    noise = np.random.default_rng(0).standard_normal((3, subcarriers, antennas, 2)) @ [1, 1j]
    planes = model_input.planes(noise).astype(np.float32)
    meaning = f"the input {input}{' at this subband size' * (input == EIGENVECTORS)} is"
    model = model or _exported(encoder, planes, "encoder")
    first = _as_network(model, planes, "encoder", meaning)
    if len(first.output_shape) != 1:
        shape = batched(first.output_shape)
        raise CbedgeError(f"The encoder gives {shape}, not (batch, n). Flatten its output.")

    latents = first.run(planes)
    if _is_file(decoder):
        model = _read_model(decoder, "decoder")
    else:
        model = _exported(decoder, latents, "decoder")
    second = _as_network(model, latents, "decoder", "the encoder gives")
    second.check_shapes(first.output_shape, first.input_shape)
    return {
        "subcarriers": subcarriers,
        "antennas": antennas,
        "input": input,
        "first_tap": model_input.first_tap,
        "taps": model_input.taps,
        "edges": model_input.edges,
        "encoder_model": np.frombuffer(first.content, np.uint8),
        "decoder_model": np.frombuffer(second.content, np.uint8),
    }


def _is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _read_model(path: Any, role: str) -> onnx.ModelProto:
    """With the weights that lie in files beside it, and with its functions written out."""
    path = Path(path)
    _check_size(path.stat().st_size, role)
    model = parse_model(path.read_bytes(), f"{role} {path}")
    folder, total = path.resolve().parent, 0
    for tensor in filter(
        external_data_helper.uses_external_data, parts_of(model, onnx.TensorProto)
    ):
        name = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
        try:
            file = (folder / name).resolve()
            if not file.is_relative_to(folder):
                raise ValueError("it is outside the model's own folder")
            _check_size(max(total, file.stat().st_size), role)
            external_data_helper.load_external_data_for_tensor(tensor, str(folder))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            cause = getattr(error, "strerror", None) or first_line(error)
            raise CbedgeError(
                f"The {role}'s weights in {name!r} cannot be read: {cause}."
            ) from error
        total += len(tensor.raw_data)
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _exported(module: Any, example: np.ndarray, role: str) -> onnx.ModelProto:
    """A torch module in evaluation mode, with a free batch axis. The module itself is untouched."""
    if not hasattr(module, "state_dict"):
        raise CbedgeError(
            f"The {role} must be a file or a torch module, not {type(module).__name__}."
        )
    require_extra("train", "Importing a torch module", "torch", "onnxscript")
    import torch

    log.info("Exporting the %s to ONNX.", role)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    module, x = copy.deepcopy(module).cpu().float().eval(), torch.from_numpy(example)
    try:
        with torch.no_grad():
            module(x)
    except Exception as error:  # it is the user's own code
        shape = batched(example.shape[1:])
        raise CbedgeError(f"The {role} fails on {shape}: {first_line(error)}.") from error
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            free = ({0: torch.export.Dim.AUTO},)
            program = torch.onnx.export(
                module, (x,), dynamic_shapes=free, dynamo=True, verbose=False
            )
    except Exception as error:
        cause = first_line(error.__cause__ or error)
        raise CbedgeError(f"torch cannot export the {role}: {cause}.") from error
    assert program
    return program.model_proto


def _input_sizes(model: onnx.ModelProto, role: str) -> list[int]:
    """Those of its one input, with 0 for a free axis."""
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in constants]
    if (len(inputs), len(model.graph.output)) != (1, 1):
        raise CbedgeError(
            f"The {role} must have one input and one output, not {len(inputs)} and "
            f"{len(model.graph.output)}."
        )
    if {end.type.tensor_type.elem_type for end in (*inputs, *model.graph.output)} != {1}:
        raise CbedgeError(f"The {role}'s input and output must be float32.")
    return [max(axis.dim_value, 0) for axis in inputs[0].type.tensor_type.shape.dim]


def _as_network(model: onnx.ModelProto, example: np.ndarray, role: str, meaning: str) -> Network:
    """example: a few inputs that differ. meaning: what their shape follows from, for messages."""
    check_self_contained(model, role)
    _check_size(model.ByteSize(), role)
    batch, *sizes = _input_sizes(model, role) or [0]
    wanted = example.shape[1:]
    if len(sizes) != len(wanted) or any(
        a not in (0, b) for a, b in zip(sizes, wanted, strict=True)
    ):
        raise CbedgeError(
            f"The {role} takes {batched(tuple(sizes))}, but {meaning} {batched(wanted)}."
        )
    check_range(f"The {role}'s fixed batch size", batch or 1, MAX_FIXED_BATCH)

    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    (given,) = (each.name for each in graph.input if each.name not in constants)
    names = ["planes", "features"][:: 1 if role == "encoder" else -1]
    _rename(model, dict(zip([given, graph.output[0].name], names, strict=True)))
    for each in (graph.input, graph.output, graph.value_info):
        del each[:]
    graph.input.append(_end(names[0], batch, wanted))
    graph.output.append(onnx.helper.make_tensor_value_info(names[1], onnx.TensorProto.FLOAT, None))

    session = open_session(model.SerializeToString(), role)
    batch, shape = _working_batch(session, example, batch, role)
    graph.input[0].CopyFrom(_end(names[0], batch, wanted))
    graph.output[0].CopyFrom(_end(names[1], batch, shape))
    network = Network(model.SerializeToString(), role)
    _check_steady(network, example)
    return network


def _working_batch(
    session: Any, example: np.ndarray, declared: int, role: str
) -> tuple[int, tuple[int, ...]]:
    """The batch size that it really takes, or 0 for any, and the shape of one output.

    Torch's exporters can declare the axis free, and yet write their example's size into a layer.
    """
    faults: list[str] = []

    def output_shape(size: int) -> tuple[int, ...]:
        x = np.resize(example, (size, *example.shape[1:]))
        try:
            (y,) = session.run(None, {session.get_inputs()[0].name: x})
        except Exception as error:  # ONNX Runtime's errors have no other base class
            faults.append(f"fails on a batch of {size}: {first_line(error)}")
            return ()
        faults.append(f"gave {y.shape} for a batch of {size}")
        return y.shape[1:] if y.size and y.shape[:1] == (size,) else ()

    if not declared and (shape := output_shape(1)) and shape == output_shape(len(example)):
        return 0, shape
    for size in [declared] if declared else _USUAL_BATCHES:
        if shape := output_shape(size):
            if not declared:
                log.info("The %s's batch axis is declared free, but it takes only %d.", role, size)
            return size, shape
    raise CbedgeError(f"The {role} {faults[0]}.")


def finite_outputs(network: Network, x: np.ndarray) -> np.ndarray:
    y = network.run(x)
    if not np.isfinite(y).all():
        raise CbedgeError(f"The {network.role} gives NaN or infinity. Check its weights.")
    return y


def _check_steady(network: Network, x: np.ndarray) -> None:
    together = finite_outputs(network, x)
    alone = np.concatenate([finite_outputs(network, each[None]) for each in x])
    if np.abs(together - alone).max() > 1e-3 * np.abs(alone).max():
        raise CbedgeError(
            f"The {network.role}'s output is random, or depends on the rest of its batch. "
            "Call eval() before you export it."
        )


def _rename(model: onnx.ModelProto, ends: dict[str, str]) -> None:
    """Any other tensor that has one of the new names gives way."""
    names = {new: f"{new} before import" for new in ends.values()} | ends
    for node in parts_of(model, onnx.NodeProto):
        for listed in (node.input, node.output):
            listed[:] = [names.get(name, name) for name in listed]
        del node.metadata_props[:]  # the user's source code, by file and line
        node.ClearField("doc_string")
    for kind in (onnx.TensorProto, onnx.ValueInfoProto):
        for each in parts_of(model, kind):
            if each.name in names:
                each.name = names[each.name]


def _end(name: str, batch: int, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    axes: list[str | int] = [batch or BATCH_AXIS, *shape]
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, axes)


def _check_size(size: int, role: str) -> None:
    if size > MAX_MODEL_BYTES:
        raise CbedgeError(f"The {role} is larger than the limit, {MAX_MODEL_BYTES >> 20} MiB.")
