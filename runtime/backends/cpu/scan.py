"""The row of a small table that has the greatest product with a query, by trying them all."""

import numpy as np

from cbedge.runtime.backends.cpu.jit import inline
from cbedge.runtime.backends.cpu.simd import (
    LANES,
    at_least,
    fma,
    lane_max,
    load,
    load_splat,
    lowest_bit,
    splat,
)

BLOCK = 4 * LANES


def in_blocks(rows: np.ndarray) -> np.ndarray:
    """(2**bits, value) as (block, value, row of the block). Few rows repeat to fill one."""
    filled = np.resize(rows, (max(len(rows), BLOCK), rows.shape[1]))
    return filled.reshape(-1, BLOCK, rows.shape[1]).swapaxes(1, 2)


@inline
def best_row(query: np.ndarray, lines: int, length: int, table: np.ndarray, blocks: int) -> int:
    """query: `lines` of `length` values, a vector apart. table: as `in_blocks` gives it."""
    best, greatest, at = 0, np.float32(-np.inf), 0
    for block in range(blocks):
        a = b = c = d = splat(0)
        for line in range(lines):
            for place in range(length):
                entry = load_splat(query, line * LANES + place)
                a = fma(entry, load(table, at), a)
                b = fma(entry, load(table, at + LANES), b)
                c = fma(entry, load(table, at + 2 * LANES), c)
                d = fma(entry, load(table, at + 3 * LANES), d)
                at += BLOCK
        for part, gains in enumerate((a, b, c, d)):
            if at_least(gains, splat(greatest)) and lane_max(gains) > greatest:
                greatest = lane_max(gains)
                best = block * BLOCK + part * LANES + lowest_bit(at_least(gains, splat(greatest)))
    return best
