"""What the kinds' CPU back ends share: calling a compiled kernel cheaply."""

from typing import Any

import numba
import numpy as np

from cbedge.runtime.backends.backend import Backend
from cbedge.runtime.codebook import Codebook


class CompiledBackend(Backend):
    """Runs `encode_frames(frames, request, tables, out)`, whose arrays are `search_request`'s."""

    parallel_batches = True

    def __init__(self, codebook: Codebook, encode_frames: Any, tables: Any) -> None:
        self._tables, self._plain = tables, np.array([[codebook.scheme.field_widths]], np.int64)
        self._fields = np.empty_like(self._plain)
        frames = numba.types.Array(numba.complex64, 4, "C", readonly=True)
        ints = numba.typeof(self._plain)
        # Calling the compiled code directly skips a type check that costs microseconds.
        self._encode_frames = encode_frames.compile((frames, ints, numba.typeof(tables), ints))

    def search(self, frame: np.ndarray) -> list[int]:
        return self.search_antennas(frame[None])

    def search_antennas(self, frame: np.ndarray) -> list[int]:
        self._encode_frames(frame[None], self._plain, self._tables, self._fields)
        return self._fields.tolist()[0][0]

    def search_request(self, frames: np.ndarray, request: np.ndarray) -> np.ndarray:
        fields = np.zeros((len(frames), len(request), request[0].size), np.int64)
        self._encode_frames(frames, request, self._tables, fields)
        return fields


class Direct:
    """A kernel that is called with one set of types, so that only its first call checks them.

    tables: last arguments that are always the same.
    """

    def __init__(self, step: Any, *tables: Any) -> None:
        self._step, self._tables, self._compiled = step, tables, None

    def __call__(self, *values: Any) -> Any:
        if not self._compiled:
            self._compiled = self._step.compile(tuple(map(numba.typeof, values + self._tables)))
        return self._compiled(*values, *self._tables)
