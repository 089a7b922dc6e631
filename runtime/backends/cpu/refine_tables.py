"""A long-payload scheme's tables, laid out for the search kernel."""

from typing import NamedTuple

import numpy as np

from cbedge.runtime.backends.cpu.buffers import padded, table
from cbedge.runtime.schemes import StagesScheme

BLOCK = 32  # first beams whose gains are computed together
DELAYS_AT_ONCE = 4


class StageTables(NamedTuple):
    """An axis called parts holds the real part, then the imaginary part."""

    edges: np.ndarray
    widths: np.ndarray
    starts: int
    paths: int
    damping: float
    beam_blocks: np.ndarray  # float32 (block, antenna, parts, beam of the block)
    beams: np.ndarray  # complex64 (beam, antenna)
    carriers: np.ndarray  # complex64 (beam, antenna)
    shapes: np.ndarray  # float32 (antenna, parts, shape)
    overlaps: np.ndarray  # float32 (shape then unturned beam v, parts, shape): shape^H v
    ramps: np.ndarray  # complex64 (stage, delay, subband)
    phasors: np.ndarray  # complex64 (stage,)
    waves: np.ndarray  # float32 (stage, delays at once, lower subband, pair, cosine and sine)
    amplitudes: np.ndarray  # float32 (stage, delay, shape)
    standings: np.ndarray  # float32, the same shape: each place's among the favourites
    favourites: np.ndarray  # int16 (stage, standing): the place that has it
    delay_counts: np.ndarray  # int64 (stage,): how many hold any term


def stage_tables(scheme: StagesScheme) -> StageTables:
    blocks = padded(scheme.beams, 0, BLOCK).reshape(-1, BLOCK, scheme.antennas)

    # Subbands t and -t from mid-band are folded into one, so the middle one counts half.
    to_middle = np.arange(scheme.subbands - 1, -1, -2) / 2
    pairs = padded(scheme.delays, 1, DELAYS_AT_ONCE // 2).reshape(len(scheme.delays), -1, 1, 2)
    waves = np.exp(2j * np.pi * to_middle[:, None] * pairs) / (1 + (to_middle[:, None] == 0))

    standings = scheme.standings.reshape(scheme.amplitudes.shape)
    return StageTables(
        edges=scheme.edges.astype(np.int64),
        widths=scheme.widths.astype(np.int64),
        starts=scheme.start_count,
        paths=scheme.paths,
        damping=float(scheme.damping),
        beam_blocks=table(_parts(blocks.swapaxes(1, 2), 2)),
        beams=table(scheme.beams, np.complex64),
        carriers=table(scheme.carriers, np.complex64),
        shapes=table(_parts(scheme.shapes.T, 1)),
        overlaps=table(_parts(scheme.overlaps, 1)),
        ramps=table(scheme.ramps, np.complex64),
        phasors=table(scheme.phasors, np.complex64),
        waves=table(_parts(waves, -1)),
        amplitudes=table(padded(scheme.amplitudes, 1, DELAYS_AT_ONCE)),
        standings=table(padded(standings, 1, DELAYS_AT_ONCE)),
        favourites=table(scheme.stage_favourites, np.int16),
        delay_counts=table(2 * scheme.used_pairs, np.int64),
    )


def _parts(values: np.ndarray, axis: int) -> np.ndarray:
    return np.stack([values.real, values.imag], axis)
