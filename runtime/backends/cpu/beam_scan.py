"""The best beam by trying them all. With few antennas that is quicker than ruling beams out."""

import numpy as np

from cbedge.runtime.backends.cpu.buffers import table
from cbedge.runtime.backends.cpu.jit import kernel
from cbedge.runtime.backends.cpu.scan import BLOCK, best_row, in_blocks
from cbedge.runtime.schemes.gain import packed_projectors

MOST_ANTENNAS = 6


def projector_table(beams: np.ndarray) -> np.ndarray:
    """float32 (block, antenna, antenna, beam of the block)"""
    antennas = beams.shape[1]
    return table(in_blocks(packed_projectors(beams)).reshape(-1, antennas, antennas, BLOCK))


@kernel
def scan_beams(packed: np.ndarray, projectors: np.ndarray) -> int:
    """packed: as `covariance` gives it, which with so few antennas is one vector wide."""
    blocks, antennas = projectors.shape[:2]
    return best_row(packed, antennas, antennas, projectors, blocks)
