"""Decodes feedback into a file of precoders, which may be larger than memory."""

import math
import os
import struct
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from cbedge.runtime.bs import BS
from cbedge.runtime.channels.stored import Raw
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.feedback.columns import detail_columns
from cbedge.runtime.feedback.containers import checked_suffix, write_mat, write_npz
from cbedge.runtime.feedback.decoding import Decoding, precoders_shape
from cbedge.runtime.feedback.loader import Feedback
from cbedge.runtime.support.arrays import write_npy
from cbedge.runtime.support.files import PathLike, check_space, write_whole
from cbedge.runtime.support.progress import track

SUFFIXES = (".npy", ".npz", ".mat")
MAX_MAT_BYTES = (1 << 31) - 1024


def write_precoders(path: PathLike, bs: BS, feedback: Feedback) -> int:
    """Write `precoders_shape`, and return how many tracked rows were out of step.

    A .npz or .mat file holds that as `precoders`, with `valid`, `in_step`, `rank`, `cqi` and
    `fingerprint`.
    """
    suffix = checked_suffix(path, SUFFIXES)
    shape = precoders_shape(bs, len(feedback.valid))
    size = shape[0] * bs.rank * bs.frame_shape.nbytes
    if suffix == ".mat" and size > MAX_MAT_BYTES:
        raise CbedgeError(
            f"The precoders take {size / 1e9:.1f} GB, and a .mat variable holds 2 GB. Write .npy, "
            "or look them up in the tables from 'cbedge export'."
        )
    check_space(path, size)
    decoding = Decoding(bs, feedback)
    step = bs.frame_shape.frames_in(64 << 20 if suffix == ".mat" else 2 << 20, bs.rank)
    starts = track(range(0, shape[0], step), "Decoding")
    chunks = (decoding.precoders(start, start + step) for start in starts)
    with write_whole(path) as file:
        if suffix == ".npy":
            write_npy(file, shape, np.complex64, chunks)
        elif suffix == ".npz":
            with zipfile.ZipFile(file, "w") as archive:
                with archive.open("precoders.npy", "w", force_zip64=True) as member:
                    write_npy(member, shape, np.complex64, chunks)
                write_npz(
                    archive, {"valid": feedback.valid, **_beside(decoding)}, bs.codebook.fingerprint
                )
        else:
            from scipy.io import savemat

            write_mat(file, {"valid": feedback.valid}, bs.codebook.fingerprint)
            _append_to_mat(file, shape, chunks)
            file.seek(0, os.SEEK_END)
            savemat(file, _beside(decoding), oned_as="column")  # past the start, it adds no header
    return int((feedback.valid & ~decoding.in_step).sum())


def _beside(decoding: Decoding) -> dict[str, np.ndarray]:
    columns = detail_columns(decoding.used)
    return {"in_step": decoding.in_step, "rank": columns["rank"], "cqi": columns["cqi"]}


def _append_to_mat(file: IO[bytes], shape: tuple[int, ...], chunks: Iterator[np.ndarray]) -> None:
    """Add `precoders` as a version 5 matrix element. SciPy could write it only from memory.

    An element is a type and a size, then contents padded to 8 bytes. A matrix holds elements for
    its flags, its shape, its name, and its real and imaginary parts in column-major order.
    """
    int8, int32, uint32, single, matrix, complex_single = 1, 5, 6, 7, 14, 0x807
    part_bytes = 4 * math.prod(shape)
    padded_bytes = part_bytes + -part_bytes % 8
    heading = struct.pack("=4I", uint32, 8, complex_single, 0)
    heading += struct.pack(f"=2I{len(shape)}i{len(shape) % 2 * 4}x", int32, 4 * len(shape), *shape)
    heading += struct.pack("=2I9s7x", int8, 9, b"precoders")
    file.write(struct.pack("=2I", matrix, len(heading) + 2 * (8 + padded_bytes)) + heading)
    parts = []
    for _ in ("real", "imaginary"):
        file.write(struct.pack("=2I", single, part_bytes))
        parts.append(Raw(file, file.tell(), shape[::-1], np.dtype(np.float32)))
        file.truncate(file.seek(padded_bytes, 1))
    start = 0
    for chunk in chunks:
        box = (*(slice(0, size) for size in shape[:0:-1]), slice(start, start + len(chunk)))
        parts[0].write(box, chunk.real.T)
        parts[1].write(box, chunk.imag.T)
        start += len(chunk)
