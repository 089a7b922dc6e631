"""Whether raw bytes are of the type that they are read as. Other bytes have random exponents."""

import numpy as np

from cbedge.runtime.errors import CbedgeError

_FILE_SIGNATURES = (b"\x93NUMPY", b"MATLAB", b"\x89HDF\r\n", b"PK\x03\x04\x14\0", b"PK\x03\x04-\0")
_NO_VALUE = (0, 0x7F800000, 0x7FC00000)  # zero, infinity and NaN, of either sign
_WIDEST_OCTAVES = 100


def refuse_files(start: bytes) -> None:
    if start.startswith(_FILE_SIGNATURES):
        raise CbedgeError("Live input takes raw frames, but this is a file. Give its name.")


def check_type(stored: np.ndarray, dtype: str) -> bool:
    """Raise if a frame's bytes are of another type. Returns False if they are blank."""
    words = _words(stored)
    if not _exponents(words).size:
        return False
    if _is_doubles(words):
        found = "complex128"
    elif _is_tame(words):
        found = "int16" if dtype == "int16" and not _has_busy_low_bits(words) else "complex64"
    elif dtype != "int16" and (
        _is_tame(words.byteswap()) or any(_is_tame(_words(stored[n:])) for n in (1, 2, 3))
    ):
        raise CbedgeError(
            f"The stream does not look like little-endian {dtype}: it is big-endian, or starts "
            "inside a value. Restart the radio and run together, or convert it."
        )
    else:
        found = "int16"
    if found != dtype:
        raise CbedgeError(
            f"The stream does not look like little-endian {dtype}, but like "
            f"{'16-bit I/Q' if found == 'int16' else found}. Give --dtype {found}. If it is read "
            "rightly, add --no-check."
        )
    return True


def is_garbled(stored: np.ndarray, dtype: str) -> bool:
    """Whether floats are read from the wrong byte."""
    if dtype == "int16":
        return False
    double = dtype == "complex128"
    words = _words(stored)[1::2] if double else _words(stored)
    return bool(_exponents(words).size) and not _is_tame(words, double)


def _words(stored: np.ndarray) -> np.ndarray:
    return stored[: len(stored) // 4 * 4].view("<u4")


def _exponents(words: np.ndarray) -> np.ndarray:
    magnitudes = words & 0x7FFFFFFF
    return magnitudes[~np.isin(magnitudes, _NO_VALUE)] >> 23


def _is_tame(words: np.ndarray, double: bool = False) -> bool:
    """Whether they are normal floats, or the high halves of doubles, of one scale."""
    exponents = _exponents(words)
    if not exponents.size:
        return False
    low, high = np.percentile(exponents, [5, 95])
    if double:  # eight octaves a step, and within what a float could hold
        return low >= 112 and high <= 143
    return low > 0 and high < 254 and high - low < _WIDEST_OCTAVES


def _is_doubles(words: np.ndarray) -> bool:
    """Their low halves are zero, or no floats of one scale."""
    low_halves = _exponents(words[::2])
    wild = not low_halves.size or np.ptp(np.percentile(low_halves, [5, 95])) > _WIDEST_OCTAVES / 2
    return wild and _is_tame(words[1::2], double=True)


def _has_busy_low_bits(words: np.ndarray) -> bool:
    """As floats have, where 16-bit I would be far stronger than Q in all but its sign."""
    quadrature = np.abs((words[words != 0] >> 16).astype(np.int32) & 0x7FFF)
    return bool(np.percentile(quadrature, 5) > 8192 and np.ptp(words & 0xFFFF) > 1 << 15)
