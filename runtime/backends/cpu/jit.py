"""How the kernels are compiled, and where the compiled code is kept."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba

from cbedge.runtime.support.files import cache_folder

# Numba's type hints leave out its settings and some options.
_config: Any = numba.config
_compile: Any = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)


def _build_folder() -> Path:
    """Numba notices a change only in a kernel's own file, so the name covers all their sources."""
    digest = hashlib.sha256()
    runtime = Path(__file__).parents[2]
    for pattern in ("backends/cpu/*.py", "backends/backend.py", "schemes/*.py", "frames/*.py"):
        for source in sorted(runtime.glob(pattern)):
            digest.update(source.read_bytes())
    return cache_folder() / "cpu" / digest.hexdigest()[:16]


BUILD_FOLDER = _build_folder()


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It releases the GIL, and is compiled once per machine."""
    users_folder, _config.CACHE_DIR = _config.CACHE_DIR, str(BUILD_FOLDER)
    try:
        return _compile(function, cache=True, nogil=True)
    finally:
        _config.CACHE_DIR = users_folder


def allocating(function: Callable[..., Any]) -> Any:
    """A part of a kernel that makes or returns arrays."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def inline(function: Callable[..., Any]) -> Any:
    """A part of a kernel that only borrows arrays, and so counts no references."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True, _nrt=False)
