"""The `cpu` back end: Numba kernels with explicit SIMD, compiled once per machine."""

from importlib import import_module
from importlib.util import find_spec

from cbedge.runtime.backends.backend import Backend
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.errors import BackendUnavailableError


def create(codebook: Codebook) -> Backend:
    """Each kind of scheme has a module of its name here, with a `CpuBackend`."""
    name = f"{__name__}.{codebook.scheme.kind}"
    if not find_spec(name):
        raise BackendUnavailableError(f"No CPU kernels encode {codebook.scheme.kind}.")
    return import_module(name).CpuBackend(codebook)
