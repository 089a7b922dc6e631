"""What the kinds' CPU back ends share: calling a compiled kernel cheaply."""

from typing import Any

import numba
import numpy as np

from cbedge.runtime.backends.backend import Backend, Step
from cbedge.runtime.codebook import Codebook


class CompiledBackend(Backend):
    """Runs `encode_frames(frames, tables, out)`, which writes each frame's fields to `out`."""

    parallel_batches = True

    def __init__(self, codebook: Codebook, encode_frames: Any, tables: Any) -> None:
        self._tables = tables
        self._fields = np.empty((1, len(codebook.scheme.field_widths)), np.int64)
        frames = numba.types.Array(numba.complex64, 3, "C", readonly=True)
        # Calling the compiled code directly skips a type check that costs microseconds.
        self._encode_frames = encode_frames.compile(
            (frames, numba.typeof(tables), numba.typeof(self._fields))
        )

    def search(self, frame: np.ndarray) -> list[int]:
        self._encode_frames(frame[None], self._tables, self._fields)
        return self._fields.tolist()[0]

    def search_batch(self, frames: np.ndarray) -> np.ndarray:
        fields = np.empty((len(frames), self._fields.shape[1]), np.int64)
        self._encode_frames(frames, self._tables, fields)
        return fields


def direct(step: Any, tables: Any) -> Step:
    """One kernel as a step for timing. After its first call it skips Numba's type check."""
    compiled = None

    def run(value: Any) -> Any:
        nonlocal compiled
        compiled = compiled or step.compile((numba.typeof(value), numba.typeof(tables)))
        return compiled(value, tables)

    return run
