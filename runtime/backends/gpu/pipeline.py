"""One codebook's state on the GPU, and the steps that put frames through it on one stream."""

from contextlib import suppress
from types import ModuleType

import numpy as np

from cbedge.runtime.backends.gpu.engine import Engine
from cbedge.runtime.backends.gpu.plans import THREADS, Plan


class Pipeline:
    """All memory is allocated here, once. Every method needs the CUDA context to be current."""

    def __init__(self, cuda: ModuleType, plan: Plan, cubin: bytes, engine: Engine | None) -> None:
        self._cuda, self._engine, self._blocks = cuda, engine, plan.blocks
        self._searches = [name for name in plan.blocks if name not in ("front_end", "encoder")]
        # A blocking stream, so it waits for the tables' copies, which may return before they end.
        self._stream = cuda.Stream()

        # Each load of a module has its own `__device__` arrays, so two UEs share nothing.
        self._module = cuda.module_from_buffer(cubin)
        for name, table in plan.tables.items():
            address, size = self._module.get_global(name)
            assert size == table.nbytes, name
            cuda.memcpy_htod(address, np.ascontiguousarray(table))
        self._kernels = {name: self._module.get_function(name) for name in plan.blocks}
        for name, kernel in self._kernels.items():
            kernel.prepare("PPP" if name == "front_end" else "PP")

        # Only these two are pinned: an Orin's GPU does not cache pinned memory.
        frames_shape = (plan.batch, *plan.scheme.frame_shape)
        self._host_frames = cuda.pagelocked_empty(frames_shape, np.complex64)
        self._host_results = cuda.pagelocked_empty((plan.batch, 1 + plan.field_count), np.int64)
        self._memory = [
            cuda.mem_alloc(self._host_frames.nbytes),
            cuda.mem_alloc(plan.batch * plan.planes_bytes),
            cuda.mem_alloc(plan.batch * plan.features_bytes),
            cuda.mem_alloc(self._host_results.nbytes),
        ]
        self._frames, self._planes, self._features, self._results = map(int, self._memory)

    def run(self, frames: np.ndarray) -> np.ndarray:
        """The keys that the search leaves for each of at most `plan.batch` frames."""
        count = len(frames)
        self.copy_in(frames)
        self.front_end(count)
        self.encoder(count)
        self.search(count)
        self.wait()
        return self._host_results[:count].copy()

    def copy_in(self, frames: np.ndarray) -> None:
        staged = self._host_frames[: len(frames)]
        np.copyto(staged, frames)
        self._cuda.memcpy_htod_async(self._frames, staged, self._stream)

    def front_end(self, count: int) -> None:
        self._launch("front_end", count, self._frames, self._planes, self._results)

    def encoder(self, count: int) -> None:
        if self._engine is None:
            self._launch("encoder", count, self._planes, self._features)
        else:
            self._engine.enqueue(self._planes, self._features, count, self._stream.handle)

    def search(self, count: int) -> None:
        for name in self._searches:
            self._launch(name, count, self._features, self._results)
        self._cuda.memcpy_dtoh_async(self._host_results[:count], self._results, self._stream)

    def wait(self) -> None:
        self._stream.synchronize()

    def free(self) -> None:
        with suppress(self._cuda.Error):  # already reported by the call that met it
            self.wait()  # Ctrl-C may have left work in flight
        vars(self).clear()  # PyCUDA and TensorRT free each thing as its last reference goes

    def _launch(self, name: str, count: int, *addresses: int) -> None:
        grid, block = (self._blocks[name], count, 1), (THREADS, 1, 1)
        self._kernels[name].prepared_async_call(grid, block, self._stream, *addresses)
