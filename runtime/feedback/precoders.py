"""Decodes feedback into a file of precoders, which may be larger than memory."""

import math
import struct
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from cbedge.runtime.bs import BS
from cbedge.runtime.channels.stored import Raw
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.feedback.containers import checked_suffix, write_mat, write_npz
from cbedge.runtime.feedback.loader import Feedback
from cbedge.runtime.support.arrays import write_npy
from cbedge.runtime.support.files import PathLike, check_space, write_whole
from cbedge.runtime.support.progress import track

SUFFIXES = (".npy", ".npz", ".mat")
MAX_MAT_BYTES = (1 << 31) - 1024


def write_precoders(path: PathLike, bs: BS, feedback: Feedback) -> None:
    """Write complex64 (sample, subcarrier, antenna), with zeros for rows that are not valid.

    A .npz or .mat file holds that as `precoders`, with `valid` and `fingerprint`.
    """
    suffix = checked_suffix(path, SUFFIXES)
    shape = (len(feedback.valid), *bs.frame_shape)
    size = shape[0] * bs.frame_shape.nbytes
    if suffix == ".mat" and size > MAX_MAT_BYTES:
        raise CbedgeError(
            f"The precoders take {size / 1e9:.1f} GB, and a .mat variable holds 2 GB. Write .npy, "
            "or look them up in the tables from 'cbedge export'."
        )
    check_space(path, size)
    with write_whole(path) as file:
        if suffix == ".npy":
            write_npy(file, shape, np.complex64, _decode(bs, feedback, 2 << 20))
        elif suffix == ".npz":
            with zipfile.ZipFile(file, "w") as archive:
                write_npz(archive, {"valid": feedback.valid}, bs.codebook.fingerprint)
                with archive.open("precoders.npy", "w", force_zip64=True) as member:
                    write_npy(member, shape, np.complex64, _decode(bs, feedback, 2 << 20))
        else:
            write_mat(file, {"valid": feedback.valid}, bs.codebook.fingerprint)
            _append_to_mat(file, shape, _decode(bs, feedback, 64 << 20))


def _decode(bs: BS, feedback: Feedback, chunk_bytes: int) -> Iterator[np.ndarray]:
    step = bs.frame_shape.frames_in(chunk_bytes)
    for start in track(range(0, len(feedback.valid), step), "Decoding"):
        precoders = bs.precoder_batch(feedback.index[start : start + step])
        precoders[~feedback.valid[start : start + step]] = 0
        yield precoders


def _append_to_mat(file: IO[bytes], shape: tuple[int, ...], chunks: Iterator[np.ndarray]) -> None:
    """Add `precoders` as a version 5 matrix element. SciPy could write it only from memory.

    An element is a type and a size, then contents padded to 8 bytes. A matrix holds elements for
    its flags, its shape, its name, and its real and imaginary parts in column-major order.
    """
    int8, int32, uint32, single, matrix, complex_single = 1, 5, 6, 7, 14, 0x807
    part_bytes = 4 * math.prod(shape)
    padded_bytes = part_bytes + -part_bytes % 8
    heading = struct.pack(
        "=4I 2I3i4x 2I9s7x", uint32, 8, complex_single, 0, int32, 12, *shape, int8, 9, b"precoders"
    )
    file.write(struct.pack("=2I", matrix, len(heading) + 2 * (8 + padded_bytes)) + heading)
    parts = []
    for _ in ("real", "imaginary"):
        file.write(struct.pack("=2I", single, part_bytes))
        parts.append(Raw(file, file.tell(), shape[::-1], np.dtype(np.float32)))
        file.truncate(file.seek(padded_bytes, 1))
    start = 0
    for chunk in chunks:
        box = (slice(0, shape[2]), slice(0, shape[1]), slice(start, start + len(chunk)))
        parts[0].write(box, chunk.real.T)
        parts[1].write(box, chunk.imag.T)
        start += len(chunk)
