"""The best beam by trying them all. With few antennas that is quicker than ruling beams out."""

import numpy as np

from cbedge.runtime.backends.cpu.buffers import table
from cbedge.runtime.backends.cpu.jit import kernel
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
from cbedge.runtime.schemes.gain import packed_projectors

MOST_ANTENNAS = 6
_BLOCK = 4 * LANES


def projector_table(beams: np.ndarray) -> np.ndarray:
    """float32 (block, antenna, antenna, beam of the block). Few beams repeat to fill one."""
    antennas = beams.shape[1]
    projectors = np.resize(packed_projectors(beams), (max(len(beams), _BLOCK), antennas**2))
    return table(projectors.reshape(-1, _BLOCK, antennas, antennas).transpose(0, 2, 3, 1))


@kernel
def scan_beams(packed: np.ndarray, projectors: np.ndarray) -> int:
    """packed: as `covariance` gives it, which with so few antennas is one vector wide."""
    blocks, antennas = projectors.shape[:2]
    best, greatest, at = 0, np.float32(-np.inf), 0
    for block in range(blocks):
        a = b = c = d = splat(0)
        for row in range(antennas):
            for column in range(antennas):
                entry = load_splat(packed, row * LANES + column)
                a = fma(entry, load(projectors, at), a)
                b = fma(entry, load(projectors, at + LANES), b)
                c = fma(entry, load(projectors, at + 2 * LANES), c)
                d = fma(entry, load(projectors, at + 3 * LANES), d)
                at += _BLOCK
        for part, gains in enumerate((a, b, c, d)):
            if at_least(gains, splat(greatest)) and lane_max(gains) > greatest:
                greatest = lane_max(gains)
                best = block * _BLOCK + part * LANES + lowest_bit(at_least(gains, splat(greatest)))
    return best
