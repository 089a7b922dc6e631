"""HDF5 files, and MATLAB's -v7.3, which is HDF5 with its axes reversed."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path

import h5py
import numpy as np

from cbedge.runtime.channels.layout import Shape
from cbedge.runtime.channels.stored import (
    BLOCK_BYTES,
    MOST_COMPRESSION,
    Box,
    Raw,
    Reversed,
    Stored,
    check_holds,
    scratch_file,
)
from cbedge.runtime.channels.variables import Variable, array_variable
from cbedge.runtime.support.progress import track

_ELSEWHERE = "stored in other files, which cbedge does not follow"


def is_hdf5(path: Path) -> bool:
    return h5py.is_hdf5(path)


def hdf5_variables(path: Path, matlab: bool) -> list[Variable]:
    with h5py.File(path, "r") as file:
        links: list[bytes] = []
        file.id.links.visit(links.append)  # lists soft and external links, but follows neither
        shown = (link for link in links if not (matlab and link.startswith(b"#")))
        return [each for link in shown if (each := _variable(path, file, link, matlab))]


def _variable(path: Path, file: h5py.File, link: bytes, matlab: bool) -> Variable | None:
    name = link.decode(errors="replace")
    kind = file.id.links.get_info(link).type
    if kind != h5py.h5l.TYPE_HARD:
        return Variable(name, kind="a link" if kind == h5py.h5l.TYPE_SOFT else _ELSEWHERE)
    dataset = file[link]
    if not isinstance(dataset, h5py.Dataset):
        return None
    if dataset.is_virtual or dataset.external:
        return Variable(name, kind=_ELSEWHERE)
    if dataset.shape is None or "MATLAB_empty" in dataset.attrs:
        return Variable(name, kind="empty")
    if "MATLAB_int_decode" in dataset.attrs:
        return Variable(name, kind="text or logical")
    shape = dataset.shape[::-1] if matlab else dataset.shape
    return array_variable(name, shape, dataset.dtype, partial(_open, path, link, matlab), matlab)


def _open(path: Path, link: bytes, matlab: bool) -> Stored:
    dataset = h5py.File(path, "r")[link]  # the file closes with its last dataset
    if not _is_standard(dataset.id.get_type()):
        raise ValueError("its numbers are in no standard format")
    size, offset = path.stat().st_size, dataset.id.get_offset()
    stored: Stored
    if dataset.chunks:
        for shape in (dataset.shape, dataset.chunks):
            check_holds(shape, dataset.dtype, max(MOST_COMPRESSION * size, BLOCK_BYTES))
        stored = _Dataset(dataset)
    else:
        check_holds(dataset.shape, dataset.dtype, min(dataset.id.get_storage_size(), size))
        if offset is None or dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype):
            stored = _Dataset(dataset)
        else:  # HDF5 reads scattered runs far more slowly
            with path.open("rb") as file:
                stored = Raw(file, offset, dataset.shape, dataset.dtype)
    return Reversed(stored) if matlab else stored


def _is_standard(kind: h5py.h5t.TypeID) -> bool:
    """h5py overruns its buffers when it converts a record with an altered float type."""
    if isinstance(kind, h5py.h5t.TypeCompoundID):
        return all(_is_standard(kind.get_member_type(n)) for n in range(kind.get_nmembers()))
    return kind.dtype.kind == "c" or kind == h5py.h5t.py_create(kind.dtype)


class _Dataset(Stored):
    def __init__(self, dataset: h5py.Dataset) -> None:
        self.shape, self.dtype, self._dataset = dataset.shape, dataset.dtype, dataset
        self._chunks = dataset.chunks or (1,) * len(self.shape)
        self._unpacked: Raw | None = None

    def read(self, box: Box) -> np.ndarray:
        return self._unpacked.read(box) if self._unpacked else self._dataset[box]

    def step(self, axis: int, most: int) -> int:
        """Whole chunks. If those span too many samples, each would be inflated over and over."""
        if not self._unpacked and min(self._chunks[axis], self.shape[axis]) > most:
            self._unpacked = self._unpack()
        return self._unpacked.step(axis, most) if self._unpacked else min(self._chunks[axis], most)

    def cost(self, sides: Sequence[int]) -> int:
        """Whole chunks are inflated."""
        touched = zip(sides, self._chunks, self.shape, strict=True)
        return super().cost([min(side + chunk - 1, length) for side, chunk, length in touched])

    def _unpack(self) -> Raw:
        with scratch_file(self._dataset.nbytes) as scratch:
            unpacked = Raw(scratch, 0, self.shape, self.dtype)
        tiles = _tiles(self.shape, self._chunks, BLOCK_BYTES // self.dtype.itemsize)
        for box in track(tiles, "Unpacking"):
            unpacked.write(box, self._dataset[box])
        return unpacked


def _tiles(shape: Shape, chunks: Shape, most_values: int) -> list[Box]:
    """Cover an array with boxes of whole chunks, as long as they can be on the last axes."""
    tile = list(map(min, chunks, shape))
    for axis in reversed(range(len(shape))):
        tile[axis] = min(shape[axis], tile[axis] * max(1, most_values // math.prod(tile)))
    edges = (
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(shape, tile, strict=True)
    )
    return list(product(*edges))
