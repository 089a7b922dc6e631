"""A DFT along the rows of an array whose columns fill the lanes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cbedge.runtime.backends.cpu.buffers import scratch, table
from cbedge.runtime.backends.cpu.complex_lanes import get, plus_product, put, zero
from cbedge.runtime.backends.cpu.jit import allocating, inline
from cbedge.runtime.backends.cpu.simd import LANES, load_splat, splat


class RowDft(NamedTuple):
    """Pass after pass, each row becomes a weighted sum of as many rows as the pass's radix."""

    radices: np.ndarray  # int64 (pass,)
    sources: np.ndarray  # int32, flat (pass, row, radix)
    weights: np.ndarray  # float32, flat (pass, row, radix, part)


@lru_cache(maxsize=8)
def row_dft(length: int) -> RowDft:
    """After each pass, row m * done + k is bin k of the DFT of every step-th row from m on."""
    radices: list[int] = []
    sources, weights, done = [], [], 1
    while done < length or not radices:
        radix = next(
            (n for n in (4, 2, 3, 5, 7, 11, 13) if length // done % n == 0), length // done
        )
        step = length // done // radix
        m, k, q = np.meshgrid(*map(np.arange, (step, done * radix, radix)), indexing="ij")
        radices.append(radix)
        sources.append(((m + q * step) * done + k % done).ravel())
        done *= radix
        weights.append(np.exp(-2j * np.pi * q * k / done).ravel() / np.sqrt(radix))
    return RowDft(
        np.array(radices, np.int64),
        np.concatenate(sources).astype(np.int32),
        table(np.concatenate(weights), np.complex64).view(np.float32),
    )


@allocating
def transformed(x: np.ndarray, entries: int, dft: RowDft, sign: int) -> np.ndarray:
    """The unitary DFT of flat (row, entry, part, lane), or with a sign of -1 its inverse."""
    length, first = len(dft.sources) // dft.radices.sum(), 0
    for radix in dft.radices:
        out = scratch(len(x))
        for row in range(length):
            _sum_rows(x, entries, dft, first, radix, sign, out[2 * row * entries * LANES :])
            first += radix
        out[2 * length * entries * LANES :] = 0
        x = out
    return x


@inline
def _sum_rows(
    x: np.ndarray, entries: int, dft: RowDft, first: int, radix: int, sign: int, out: np.ndarray
) -> None:
    """Four entries at once, which at a row's end may be the same."""
    weights, last = dft.weights, entries - 1
    for i in range(0, entries, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a = b = c = d = zero()
        for term in range(first, first + radix):
            weight = load_splat(weights, 2 * term), load_splat(weights, 2 * term + 1) * splat(sign)
            at = dft.sources[np.uintp(term)] * entries
            a, b = plus_product(a, weight, get(x, at + i)), plus_product(b, weight, get(x, at + j))
            c, d = plus_product(c, weight, get(x, at + k)), plus_product(d, weight, get(x, at + m))
        put(out, i, a)
        put(out, j, b)
        put(out, k, c)
        put(out, m, d)
