"""One codebook's state on the GPU, and the steps that put frames through it on one stream."""

from contextlib import suppress
from types import ModuleType

import numpy as np

from cbedge.runtime.backends.gpu.engine import Engine
from cbedge.runtime.backends.gpu.plans import THREADS, Plan


class Pipeline:
    """Every method needs the CUDA context to be current.

    Memory is allocated once, and again only for a UE with more antennas than a batch has frames.
    """

    def __init__(self, cuda: ModuleType, plan: Plan, cubin: bytes, engine: Engine | None) -> None:
        self._cuda, self._engine, self._plan = cuda, engine, plan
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
            kernel.prepare("PPP" if name in ("front_end", "inputs") else "PP")

        self._results_shape = (plan.batch, 1 + plan.scheme.rank * plan.field_count)
        self._request_address, _ = self._module.get_global("request")
        self._asked: tuple[int, np.ndarray] | None = None
        self._allocate(plan.batch)

    def _allocate(self, frames: int) -> None:
        cuda, plan = self._cuda, self._plan
        # Only these two are pinned: an Orin's GPU does not cache pinned memory.
        host_frames = cuda.pagelocked_empty((frames, *plan.scheme.frame_shape), np.complex64)
        self._host_results = cuda.pagelocked_empty(self._results_shape, np.int64)
        sizes = (plan.scheme.frame_shape.nbytes, plan.planes_bytes, plan.features_bytes)
        memory = [cuda.mem_alloc(frames * size) for size in sizes]
        memory.append(cuda.mem_alloc(self._host_results.nbytes))
        self._frames, self._planes, self._features, self._results = map(int, memory)
        self._host_frames, self._memory = host_frames, memory

    def run(self, frames: np.ndarray, request: np.ndarray) -> np.ndarray:
        """Each candidate's result, for (sample, rx, ...) frames whose candidates fit in a batch."""
        count, rx = frames.shape[:2]
        self.ask(rx, request)
        self.copy_in(frames.reshape(count * rx, *frames.shape[2:]))
        if rx > 1:
            self._launch("split_planes", count, self._frames, self._planes)
        if rx > 1 and self._plan.field_count:
            self.encoder(count * rx)
            self._launch("eigenvectors", count, self._features, self._results)
        else:
            if rx > 1:
                self._launch("combine", count, self._planes, self._frames)
            self.front_end(count)
            self.encoder(count)
            self.directions(count)
        self.search(count * len(request), request.shape[1])
        self.wait()
        return self._host_results[: count * len(request)].copy()

    def ask(self, rx: int, request: np.ndarray) -> None:
        """Tell the kernels what to find, unless they know."""
        if self._asked and self._asked[0] == rx and np.array_equal(self._asked[1], request):
            return
        self._asked = None
        self.wait()  # Ctrl-C may have left work in flight
        if rx > len(self._host_frames):
            self._allocate(rx)
        self._cuda.memcpy_htod(self._request_address, self._plan.packed_request(rx, request))
        self._asked = rx, request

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

    def directions(self, count: int) -> None:
        if self._plan.field_count:
            self._launch("leading_directions", count, self._features, self._results)

    def search(self, count: int, layers: int = 1) -> None:
        for _ in range(layers):
            self._launch("search", count, self._features, self._results)
        self._cuda.memcpy_dtoh_async(self._host_results[:count], self._results, self._stream)

    def wait(self) -> None:
        self._stream.synchronize()

    def free(self) -> None:
        with suppress(self._cuda.Error):  # already reported by the call that met it
            self.wait()  # Ctrl-C may have left work in flight
        vars(self).clear()  # PyCUDA and TensorRT free each thing as its last reference goes

    def _launch(self, name: str, count: int, *addresses: int) -> None:
        grid, block = (self._plan.blocks[name], count, 1), (THREADS, 1, 1)
        self._kernels[name].prepared_async_call(grid, block, self._stream, *addresses)
