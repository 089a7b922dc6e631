"""A radio in Python, built from the tables in docs/formats.md, and the C examples compiled."""

import shutil
import socket
import struct
import subprocess
from importlib.resources import files
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parent.parent / "examples" / "c"
HEADER_FOLDER = files("cbedge.runtime.link") / "data"
STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]


def compile_example(name, folder, *flags, compiler="gcc"):
    program = Path(folder, name)
    command = [shutil.which(compiler), *STRICT, *flags, f"-I{HEADER_FOLDER}", "-o", program]
    subprocess.run([*command, EXAMPLES / f"{name}.c"], check=True)
    return program


def as_int16(h, peak=8000):
    """Each frame at that peak: int16 (..., 2), and the same values as complex64."""
    parts = np.ascontiguousarray(h, np.complex64).view(np.float32).reshape(*h.shape, 2)
    scale = peak / np.abs(parts).max(tuple(range(1, parts.ndim)), keepdims=True)
    parts = np.rint(parts * scale).astype("<i2")
    return parts, parts.astype(np.float32).view(np.complex64)[..., 0]


def as_oai(parts, fft_size):
    """(sample, rx, block, port, 2) as [rx][port][FFT bin], from DC up, each estimate 12 times."""
    samples, rx, blocks, ports, _ = parts.shape
    grid = np.zeros((samples, rx, ports, fft_size, 2), "<i2")
    grid[..., : 12 * blocks, :] = parts.swapaxes(2, 3).repeat(12, axis=3)
    return np.roll(grid, -6 * blocks, axis=3)


def framed(values, shape, slot=0, rank=0, bits=0, noise=0.0, order=b"", grid=(0,) * 5, size=None):
    kind, size = 2 if values.dtype == np.int16 else 1, values.nbytes if size is None else size
    fields = b"CBH1", 0, slot, rank, bits, noise, kind, order, *shape, *grid, size
    header = struct.pack("<4sIIHHdI4s3H2x6I", *fields)
    return header + values.tobytes() + b"CBE1" + struct.pack("<I", slot)


def connect(path):
    radio = socket.socket(socket.AF_UNIX)
    radio.settimeout(120)
    radio.connect(str(path))
    return radio


def answer(connection):
    """(status, slot, the report's four parts, the bytes that follow)."""
    with connection.makefile("rb", buffering=0) as file:
        head = file.read(304)
        slot, status, rank, cqi, bits, size, index = struct.unpack("<8xI4xhhhH12xI8x256s", head)
        rest = file.read(size) if size else b""
    index = int.from_bytes(index[: (bits + 7) // 8], "big")
    return status, slot, (index, bits, rank, None if cqi < 0 else cqi), rest


def read_until(process, text):
    """Its standard error, to the end of the first line that has this text."""
    said = b""
    while text not in said:
        line = process.stderr.readline()
        assert line, said
        said += line
    return said
