""".npy and .npz files. Nothing is unpickled."""

import shutil
import struct
import zipfile
from functools import partial
from pathlib import Path
from typing import IO

from cbedge.runtime.channels.stored import (
    MOST_COMPRESSION,
    Raw,
    Reversed,
    Stored,
    check_holds,
    scratch_file,
)
from cbedge.runtime.channels.variables import Variable, array_variable
from cbedge.runtime.support.arrays import read_npy_header

_PIECE_BYTES = 1 << 20
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field


def npy_variables(path: Path) -> list[Variable]:
    with path.open("rb") as file:
        shape, _, dtype = read_npy_header(file)
    return [array_variable("", shape, dtype, partial(_open_npy, path))]


def npz_variables(path: Path) -> list[Variable]:
    variables = []
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if not member.endswith(".npy"):
                variables.append(Variable(member, kind="not an array"))
                continue
            with archive.open(member) as file:
                shape, _, dtype = read_npy_header(file)
            opener = partial(_open_member, path, member)
            variables.append(array_variable(member.removesuffix(".npy"), shape, dtype, opener))
    return variables


def _open_npy(path: Path) -> Stored:
    with path.open("rb") as file:
        return _array_at(file, 0, path.stat().st_size)


def _open_member(path: Path, name: str) -> Stored:
    """Read the member through once, which checks its CRC, and unpack it if it is compressed."""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive, archive.open(name) as member:
        entry = archive.getinfo(name)
        if entry.file_size > MOST_COMPRESSION * path.stat().st_size:
            raise ValueError(f"it declares {entry.file_size} bytes, more than it holds")
        if entry.compress_type != zipfile.ZIP_STORED:
            with scratch_file(entry.file_size) as scratch:
                shutil.copyfileobj(member, scratch, _PIECE_BYTES)
                return _array_at(scratch, 0, scratch.tell())
        size = sum(map(len, iter(partial(member.read, _PIECE_BYTES), b"")))
        file.seek(entry.header_offset)
        start = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))) + file.tell()
        return _array_at(file, start, start + size)


def _array_at(file: IO[bytes], start: int, end: int) -> Stored:
    file.seek(start)
    shape, fortran_order, dtype = read_npy_header(file)
    check_holds(shape, dtype, end - file.tell())
    if fortran_order:
        return Reversed(Raw(file, file.tell(), shape[::-1], dtype))
    return Raw(file, file.tell(), shape, dtype)
