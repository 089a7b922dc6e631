"""`tensorrt` over the virtual GPU, with ONNX Runtime as the engine.

bindings/tensorrt_calls.py holds every public name here, and every call, to the real bindings.
"""

import enum
import weakref

import numpy as np
import onnx
import onnxruntime

from tests.gpu.emulation.virtual_gpu import ALIGNMENT, gpu

__version__ = "10.3.0"

NetworkDefinitionCreationFlag = enum.IntEnum("Flag", {"EXPLICIT_BATCH": 0, "STRONGLY_TYPED": 1})
BuilderFlag = enum.Enum("BuilderFlag", "TF32 FP16")
MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")
float32 = enum.Enum("DataType", "FLOAT").FLOAT
Dims = tuple
_LACKING = {"DFT", "Det", "Unique"}  # some of the operators that the real parser refuses


class Logger:
    ERROR = 1

    def __init__(self, severity):
        pass


def _built_for():
    return f"{__version__} {gpu.name}\n".encode()


def _watch(owner, *needs):
    """Note a misuse if `owner` is dropped with no context, or after something that it needs."""

    def check(needs):
        if not gpu.depth or not all(need() for need in needs):
            gpu.misuses.append("TensorRT was torn down out of order, or with no context")

    gpu.need_context(type(owner).__name__)
    weakref.finalize(owner, check, [weakref.ref(need) for need in needs]).atexit = False


class INetworkDefinition:
    def __init__(self, flags):
        self._explicit_batch = not __version__.startswith("8.") or flags & 1


class IOptimizationProfile:
    def set_shape(self, name, least, usual, most):
        assert name == "planes" and least[0] <= usual[0] <= most[0]
        self._most = most[0]


class IBuilderConfig:
    __slots__ = ("_most", "_tf32", "max_aux_streams")

    def __init__(self):
        self._tf32, self._most, self.max_aux_streams = True, 0, -1

    def set_memory_pool_limit(self, pool, size):
        pass

    def add_optimization_profile(self, profile):
        self._most = profile._most
        return 0

    def set_flag(self, flag):
        pass

    def clear_flag(self, flag):
        self._tf32 &= flag != BuilderFlag.TF32


class Builder:
    def __init__(self, logger):
        gpu.need_context("Builder")

    def create_network(self, flags):
        return INetworkDefinition(flags)

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        assert not config._tf32 and config.max_aux_streams == 0
        return memoryview(_built_for() + config._most.to_bytes(4, "big") + network._onnx)


class OnnxParser:
    num_errors = 0

    def __init__(self, network, logger):
        self._network = network

    def parse(self, model):
        try:
            onnx.checker.check_model(model)
            assert self._network._explicit_batch
            lacking = _LACKING & {node.op_type for node in onnx.load_from_string(model).graph.node}
            assert not lacking, f"No importer registered for op: {min(lacking)}"
        except (ValueError, onnx.checker.ValidationError, AssertionError) as error:
            self._error, self.num_errors = error, 1
        self._network._onnx = model
        return not self.num_errors

    def get_error(self, index):
        return self._error


class Runtime:
    def __init__(self, logger):
        _watch(self)

    def deserialize_cuda_engine(self, serialised):
        if not serialised.startswith(_built_for()):
            return None
        return ICudaEngine(self, serialised.removeprefix(_built_for()))


class ICudaEngine:
    num_io_tensors = 2

    def __init__(self, runtime, model):
        _watch(self, runtime)
        self._most, model = int.from_bytes(model[:4], "big"), model[4:]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        tensors = [*self._session.get_inputs(), *self._session.get_outputs()]
        self._shapes = {
            each.name: [size if type(size) is int else -1 for size in each.shape]
            for each in tensors
        }

    def get_tensor_name(self, index):
        return list(self._shapes)[index]

    def get_tensor_shape(self, name):
        return Dims(self._shapes[name])

    def get_tensor_dtype(self, name):
        return float32

    def create_execution_context(self):
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        _watch(self, engine)
        self._session, self._shapes, self._tensors = engine._session, dict(engine._shapes), {}
        self._most = engine._most

    def set_input_shape(self, name, shape):
        if not 1 <= shape[0] <= self._most or list(shape[1:]) != self._shapes[name][1:]:
            return False
        self._shapes = {each: [shape[0], *sizes[1:]] for each, sizes in self._shapes.items()}
        return True

    def set_tensor_address(self, name, address):
        if name not in self._shapes or address % ALIGNMENT or -1 in self._shapes[name]:
            return False
        memory = gpu.span(address, 4 * int(np.prod(self._shapes[name])))
        self._tensors[name] = memory.view(np.float32).reshape(self._shapes[name])
        return True

    def execute_async_v3(self, stream):
        if len(self._tensors) < 2:
            return False
        session, (given, wanted), tensors = self._session, self._shapes, dict(self._tensors)

        def run():
            tensors[wanted][...] = session.run(None, {given: tensors[given]})[0]

        gpu.enqueue("engine", stream, run)
        return True
