"""Arrays in files, read a box at a time."""

import math
import os
import shutil
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import IO

import numpy as np

from cbedge.runtime.channels.layout import Shape, from_parts
from cbedge.runtime.errors import CbedgeError

Box = tuple[slice, ...]

BLOCK_BYTES = 32 << 20
# Deflate packs at most 1032 bytes into one.
MOST_COMPRESSION = 1100
# Below this, a read costs more in calls than in copying.
_LONG_RUN_BYTES = 16 << 10


class Stored(ABC):
    """An array with its axes in the order that the tool which wrote it shows."""

    shape: Shape
    dtype: np.dtype

    @abstractmethod
    def read(self, box: Box) -> np.ndarray:
        """A new array. `box` has a slice for each axis, with a start and a stop inside it."""

    def step(self, axis: int, most: int) -> int:
        """How many positions along `axis`, up to `most`, are best read together."""
        return 1

    def cost(self, sides: Sequence[int]) -> int:
        """About how many bytes it takes to read a box with these sides."""
        return math.prod(sides) * self.dtype.itemsize


class InMemory(Stored):
    def __init__(self, values: np.ndarray) -> None:
        self.shape, self.dtype, self._values = values.shape, values.dtype, values

    def read(self, box: Box) -> np.ndarray:
        return self._values[box].copy(order="K")


class Reversed(Stored):
    """The transpose: how Fortran and MATLAB see an array that is stored in C order."""

    def __init__(self, stored: Stored) -> None:
        self.shape, self.dtype, self._stored = stored.shape[::-1], stored.dtype, stored

    def read(self, box: Box) -> np.ndarray:
        return self._stored.read(box[::-1]).T

    def step(self, axis: int, most: int) -> int:
        return self._stored.step(len(self.shape) - 1 - axis, most)

    def cost(self, sides: Sequence[int]) -> int:
        return self._stored.cost(sides[::-1])


class Parts(Stored):
    """Complex values from two real arrays of one shape."""

    def __init__(self, real: Stored, imaginary: Stored) -> None:
        self.shape, self.dtype = real.shape, np.result_type(real.dtype, imaginary.dtype, "c8")
        self._parts = real, imaginary

    def read(self, box: Box) -> np.ndarray:
        return from_parts(*(part.read(box) for part in self._parts))

    def step(self, axis: int, most: int) -> int:
        return max(part.step(axis, most) for part in self._parts)

    def cost(self, sides: Sequence[int]) -> int:
        return sum(part.cost(sides) for part in self._parts)


class Raw(Stored):
    """Values in C order from `offset` on. Plain reads, unlike a map, leave nothing resident."""

    def __init__(self, file: IO[bytes], offset: int, shape: Shape, dtype: np.dtype) -> None:
        self.shape, self.dtype, self._offset = shape, dtype, offset
        self._strides = [math.prod(shape[n + 1 :]) * dtype.itemsize for n in range(len(shape))]
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def read(self, box: Box) -> np.ndarray:
        values = np.empty([part.stop - part.start for part in box], self.dtype)
        self._transfer(os.preadv, box, values)
        return values

    def write(self, box: Box, values: np.ndarray) -> None:
        self._transfer(os.pwritev, box, np.ascontiguousarray(values))

    def step(self, axis: int, most: int) -> int:
        scattered = math.prod(self.shape[:axis]) > 1 and self._strides[axis] < _LONG_RUN_BYTES
        return most if scattered else 1

    def _transfer(self, call: Callable[..., int], box: Box, values: np.ndarray) -> None:
        for offset, run in self._runs(box, values.reshape(-1).view(np.uint8).data):
            done = call(self._descriptor, [run], offset)
            while done < len(run):
                more = call(self._descriptor, [run[done:]], offset + done)
                if not more:
                    raise EOFError("it ends early")
                done += more

    def _runs(self, box: Box, buffer: memoryview) -> Iterator[tuple[int, memoryview]]:
        """The box's unbroken stretches of the file, each with its part of the buffer."""
        partial = [n for n, part in enumerate(box) if part.stop - part.start < self.shape[n]]
        last = max(partial, default=0)
        offsets = np.array([self._offset + box[last].start * self._strides[last]])
        for part, stride in zip(box[:last], self._strides, strict=False):
            offsets = np.add.outer(offsets, np.arange(part.start, part.stop) * stride).ravel()
        size = len(buffer) // len(offsets)
        for start, offset in zip(range(0, len(buffer), size), offsets.data, strict=True):
            yield offset, buffer[start : start + size]


def check_holds(shape: Shape, dtype: np.dtype, capacity: int) -> None:
    """Refuse a header that declares more than its file can hold, before anything is allocated."""
    declared = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or declared > capacity:
        raise ValueError(f"it declares {declared} bytes of values, more than it holds")


def scratch_file(size: int) -> IO[bytes]:
    """A temporary file with no name, for an array that cannot be read in pieces as it is packed."""
    folder = tempfile.gettempdir()
    if size > shutil.disk_usage(folder).free:
        raise CbedgeError(
            f"Unpacking the channels needs {size / 1e9:.1f} GB, more than {folder} has free. "
            "Set TMPDIR to a larger folder, or save them uncompressed."
        )
    return tempfile.TemporaryFile()
