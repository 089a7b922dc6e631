"""Every TensorRT call that the product makes, held to the signature in the real bindings."""

import inspect
import re
from dataclasses import replace

import pytest
import tensorrt_bindings as real

from cbedge.export import build_engine, open_ue
from cbedge.export.doctor import examine
from cbedge.runtime.backends.gpu.engine import start
from cbedge.runtime.errors import BackendUnavailableError
from tests.backend_suite import assert_matches_reference
from tests.gpu.emulation import fake_tensorrt as fake
from tests.network_suite import case
from tests.synthetic import multipath, synthetic_codebook

BORROWED = [
    *("BuilderFlag", "MemoryPoolType", "NetworkDefinitionCreationFlag"),
    *("__version__", "Dims", "Logger", "float32"),
]
CLASSES = ["Builder", "IBuilderConfig", "ICudaEngine", "IExecutionContext", "OnnxParser", "Runtime"]
CLASSES += ["IOptimizationProfile"]
PLAIN = {"int": int, "SupportsInt": int, "str": str, "bool": bool, "buffer": bytes, "Buffer": bytes}
PLAIN |= {"Dims": tuple}  # the bindings convert it


def fits(value, annotation):
    """Whether a value is of a type as pybind11 prints it. A stand-in passes by its name."""
    names = set(re.findall(r"\w+", annotation))
    lineage = {kind.__name__ for kind in type(value).__mro__}
    return bool(names & lineage) or any(isinstance(value, PLAIN.get(name, ())) for name in names)


def accepts(doc, name, arguments):
    for listed in re.findall(rf"^(?:\d+\. )?{name}\(self: [^,)]*(?:, )?(.*)\) -> ", doc, re.M):
        parameters = re.findall(r"\w+: ([^,=]+)(=[^,]*)?", listed)
        needed = sum(not default for _, default in parameters)
        if needed <= len(arguments) <= len(parameters) and all(
            fits(value, annotation)
            for value, (annotation, _) in zip(arguments, parameters, strict=False)
        ):
            return True
    return False


@pytest.fixture
def unchecked(monkeypatch):
    """The stand-in's methods that have not yet been called, and so compared with the real ones."""
    remaining = set()

    def checking(owner, name, method):
        doc = getattr(getattr(real, owner), name).__doc__
        remaining.add((owner, name))

        def checked(self, *arguments):
            assert accepts(doc, name, arguments), f"{owner}.{name}{arguments} against {doc}"
            remaining.discard((owner, name))
            result = method(self, *arguments)
            assert isinstance(result, bool) == bool(re.search(r"\) -> bool", doc)), doc
            return result

        return checked

    for name in BORROWED:
        monkeypatch.setattr(fake, name, getattr(real, name))
    for owner in CLASSES:
        for name, member in list(vars(getattr(fake, owner)).items()):
            made_by_product = name == "__init__" and not owner.startswith("I")
            if inspect.isfunction(member) and (made_by_product or not name.startswith("_")):
                monkeypatch.setattr(getattr(fake, owner), name, checking(owner, name, member))
            elif not name.startswith("_"):
                assert isinstance(getattr(getattr(real, owner), name), property)
    return remaining


def test_every_call_fits_the_real_signature(gpu, unchecked):
    codebook = synthetic_codebook("cnn", 13, 5, bits=3)
    with open_ue(codebook, "tensorrt") as ue:
        assert_matches_reference(ue, multipath(2, 13, 5))
    assert not any(finding.stops for finding in examine())
    with pytest.raises(BackendUnavailableError, match="could not parse"):
        build_engine(type(codebook)(codebook.scheme, b"\xff"), "tensorrt")
    frames = 1e5 * multipath(2, 13, 5)
    build_engine(replace(case("channel"), validation_frames=frames), fp16=True)
    assert unchecked == (
        set() if hasattr(real.BuilderFlag, "FP16") else {("IBuilderConfig", "set_flag")}
    )
    assert real.IBuilderConfig.max_aux_streams.fset


def test_a_wrong_call_would_be_noticed():
    doc = real.IExecutionContext.set_tensor_address.__doc__
    assert accepts(doc, "set_tensor_address", ("planes", 256))
    assert not accepts(doc, "set_tensor_address", (0, 256))
    assert not accepts(doc, "set_tensor_address", ("planes",))


@pytest.mark.parametrize("factory", [real.Builder, real.Runtime])
def test_a_library_that_cannot_start_is_one_line(factory):
    with pytest.raises(BackendUnavailableError, match="could not start"):
        start(factory, real)
