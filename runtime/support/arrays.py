"""NumPy's .npy and .npz formats, written in pieces and read without trusting their headers."""

import io
import lzma
import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterable
from typing import IO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike

# What zipfile and NumPy raise on a cut or altered file.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    tokenize.TokenError,
    EOFError,
    KeyError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return shape, Fortran order and dtype, and leave the file at the first value."""
    version = npy.read_magic(file)
    read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    return read(file)


def parse_npy(content: bytes) -> np.ndarray:
    """View the bytes of a .npy file as a read-only array. Nothing is allocated or unpickled."""
    file = io.BytesIO(content)
    shape, fortran_order, dtype = read_npy_header(file)
    values = np.frombuffer(content, dtype, math.prod(shape), file.tell())
    return values.reshape(shape, order="F" if fortran_order else "C")


def write_npy(
    file: IO[bytes], shape: tuple[int, ...], dtype: DTypeLike, chunks: Iterable[np.ndarray]
) -> None:
    """Write a .npy array from consecutive slices of its first axis."""
    header = {"descr": npy.dtype_to_descr(np.dtype(dtype)), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(file, header)
    for chunk in chunks:
        file.write(np.ascontiguousarray(chunk, dtype).reshape(-1).view(np.uint8).data)


def npy_bytes(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    write_npy(file, array.shape, array.dtype, [array])
    return file.getvalue()


def read_members(file: IO[bytes], most_bytes: int) -> dict[str, bytes]:
    """All members of a ZIP file, unless it declares more than `most_bytes` or than it can hold."""
    size = file.seek(0, io.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        declared = sum(member.file_size for member in members)
        if declared > most_bytes:
            raise ValueError(f"it declares {declared} bytes, and the limit is {most_bytes}")
        if sum(member.compress_size for member in members) > size:
            raise ValueError("it declares more bytes than it holds")
        contents = {}
        for member in members:
            with archive.open(member) as content:
                contents[member.filename] = content.read(member.file_size + 1)
        return contents
