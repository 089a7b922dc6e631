"""The exact nearest centroid, reading only a few percent of the table.

The nearest centroid c has the greatest score q.c - |c|^2 / 2. A query q is sparse in delay and
angle, so its cells (the two maps' values at one place) are read strongest first, in rounds. The
cells not yet read can add at most |q_rest| |c_rest| to a score. A centroid that cannot catch up
with the best one drops out, and the last few are checked in full.
"""

from typing import NamedTuple

import numpy as np

from cbedge.runtime.backends.cpu.buffers import CACHE_LINE, padded, scratch, table
from cbedge.runtime.backends.cpu.jit import inline, kernel
from cbedge.runtime.backends.cpu.simd import (
    LANES,
    at_least,
    count_bits,
    fma,
    lane_max,
    lane_sum,
    load,
    load_int8,
    load_int8_pairs,
    lowest_bit,
    maximum,
    pair_dot,
    prefetch,
    splat,
    splat_int,
    splat_int16_pair,
    store,
    to_floats,
)
from cbedge.runtime.schemes.cnn import CnnScheme

BLOCK = 2 * LANES  # centroids that stay or drop out together
_FIRST_ROUND_CELLS = 8
_QUERY_NORM = 32_000  # the rounds use the query as int16, at this norm


class CentroidTables(NamedTuple):
    """The centroids, padded to whole blocks."""

    by_centroid: np.ndarray  # int8 (K, map, cell)
    by_cell: np.ndarray  # int8 (cell, K and some slack then map)
    scales: np.ndarray  # float32 (K,)
    squares: np.ndarray  # float32 (K,): sum of squares of the int8 values
    penalties: np.ndarray  # float32 (K,): |c|^2 / 2, and infinite for padding
    largest_norm: float


def centroid_tables(scheme: CnnScheme) -> CentroidTables:
    grids = padded(scheme.centroids.reshape(-1, 2, scheme.taps, scheme.antennas))
    by_centroid = padded(grids.reshape(len(grids), 2, -1), 0, BLOCK)
    # Rows that are an odd number of cache lines long spread over all of the cache's sets.
    pairs = np.stack([by_centroid[:, 0], by_centroid[:, 1]], axis=-1).view(np.int16)[..., 0]
    by_cell = np.pad(pairs, ((0, CACHE_LINE // 2), (0, 0))).T
    scales, energies = scheme.centroid_scales, scheme.energies
    return CentroidTables(
        table(by_centroid, np.int8),
        table(by_cell, np.int16).view(np.int8),
        table(padded(scales, 0, BLOCK)),
        table(padded(np.rint(energies / scales.astype(float) ** 2), 0, BLOCK)),
        table(padded(energies / 2, 0, BLOCK, fill=np.inf)),
        float(np.sqrt(energies.max())),
    )


@kernel
def nearest_centroid(query: np.ndarray, tables: CentroidTables) -> int:
    size, _, cells = tables.by_centroid.shape
    unread = scratch(cells)  # each cell's energy, until it has been read
    query_energy, threshold = _cell_energies(query, unread)
    to_int16 = _QUERY_NORM / np.sqrt(max(query_energy, 1e-30))
    chosen, pairs = np.empty(cells, np.int64), np.empty(2 * cells, np.int16)
    scores, unread_squares = scratch(size), scratch(size)
    live, masks = np.empty(size // BLOCK, np.int64), np.empty(size // BLOCK, np.int64)
    for at in range(0, size, LANES):
        store(scores, at, splat(0) - load(tables.penalties, at))
        store(unread_squares, at, load(tables.squares, at))
        live[at // BLOCK] = at // BLOCK * BLOCK

    blocks, read, best, least = len(live), 0, -1, np.inf
    while True:
        count, threshold = _choose_cells(
            unread, threshold, max(_FIRST_ROUND_CELLS, read // 2), chosen
        )
        for i in range(count):
            unread[chosen[i]] = -1
            pairs[2 * i] = np.int16(np.rint(query[chosen[i]] * to_int16))
            pairs[2 * i + 1] = np.int16(np.rint(query[cells + chosen[i]] * to_int16))
        read += count
        leader = _read_cells(
            tables, chosen, pairs, count, 1 / to_int16, live, blocks, scores, unread_squares
        )
        if leader != best:
            distance = _distance(query, tables, leader)
            if distance < least:
                best, least = leader, distance

        # Rounding moved each of the 2 * read values by at most half a step.
        rounding = (np.sqrt(read / 2) + 1) / to_int16 * tables.largest_norm
        target = (query_energy - least) / 2 - rounding
        blocks, survivors = _drop_out(
            tables, scores, unread_squares, target, _sum_positive(unread), live, masks, blocks
        )
        # Checking one in full reads as much as `cells / BLOCK` cells of one block.
        if read == cells or (survivors - 1) * cells <= BLOCK * (blocks * read + 64):
            break

    for block in range(blocks):
        mask = masks[block]
        while mask:
            centroid = live[block] + lowest_bit(mask)
            mask &= mask - 1
            if centroid != best:
                distance = _distance(query, tables, centroid)
                if distance < least:
                    best, least = centroid, distance
    return best


@inline
def _cell_energies(query: np.ndarray, energies: np.ndarray) -> tuple[float, float]:
    """Fill `energies`, and return their sum and their largest."""
    total = largest = splat(0)
    for cell in range(0, len(energies), LANES):
        a, b = load(query, cell), load(query, len(energies) + cell)
        energy = fma(a, a, b * b)
        store(energies, cell, energy)
        total, largest = total + energy, maximum(largest, energy)
    return lane_sum(total), lane_max(largest)


@inline
def _sum_positive(values: np.ndarray) -> float:
    total = splat(0)
    for at in range(0, len(values), LANES):
        total = total + maximum(load(values, at), splat(0))
    return lane_sum(total)


@inline
def _choose_cells(
    unread: np.ndarray, threshold: float, wanted: int, chosen: np.ndarray
) -> tuple[int, float]:
    """Lower the threshold until `wanted` unread cells reach it, or all do, and list them."""
    count = 0
    while count < wanted and threshold > 0:
        threshold = threshold / 2 if threshold > 1e-12 else 0.0
        count = 0
        for cell in range(0, len(unread), LANES):
            count += count_bits(at_least(load(unread, cell), splat(threshold)))
    count = 0
    for cell in range(0, len(unread), LANES):
        mask = at_least(load(unread, cell), splat(threshold))
        while mask:
            chosen[count] = cell + lowest_bit(mask)
            count += 1
            mask &= mask - 1
    return count, threshold


@inline
def _read_cells(
    tables: CentroidTables,
    chosen: np.ndarray,
    pairs: np.ndarray,
    count: int,
    step: float,
    live: np.ndarray,
    blocks: int,
    scores: np.ndarray,
    unread_squares: np.ndarray,
) -> int:
    """Add the chosen cells to the live blocks' scores, and return the centroid now in the lead."""
    row = tables.by_cell.shape[1]
    leader, lead = 0, -np.inf
    for block in range(blocks):
        first = live[block]
        ahead = 2 * (live[min(block + 2, blocks - 1)] - first)
        dot0 = dot1 = square0 = square1 = splat_int(0)
        for i in range(count):
            at, q = chosen[i] * row + 2 * first, splat_int16_pair(pairs, 2 * i)
            prefetch(tables.by_cell, at + ahead)
            c0, c1 = (
                load_int8_pairs(tables.by_cell, at),
                load_int8_pairs(tables.by_cell, at + BLOCK),
            )
            dot0, square0 = pair_dot(c0, q, dot0), pair_dot(c0, c0, square0)
            dot1, square1 = pair_dot(c1, q, dot1), pair_dot(c1, c1, square1)
        for at, dot, square in ((first, dot0, square0), (first + LANES, dot1, square1)):
            score = fma(to_floats(dot), load(tables.scales, at) * splat(step), load(scores, at))
            store(scores, at, score)
            store(unread_squares, at, load(unread_squares, at) - to_floats(square))
            if at_least(score, splat(lead)):
                lead = lane_max(score)
                leader = at + lowest_bit(at_least(score, splat(lead)))
    return leader


@inline
def _drop_out(
    tables: CentroidTables,
    scores: np.ndarray,
    unread_squares: np.ndarray,
    target: float,
    unread_energy: float,
    live: np.ndarray,
    masks: np.ndarray,
    blocks: int,
) -> tuple[int, int]:
    """Keep the blocks with a centroid that may still reach `target`. Count them, and those."""
    kept = survivors = 0
    for block in range(blocks):
        mask = 0
        for lane in (0, LANES):
            at = live[block] + lane
            scale = load(tables.scales, at)
            gap = maximum(splat(target) - load(scores, at), splat(0))
            reach = splat(unread_energy) * scale * scale * load(unread_squares, at)
            mask |= at_least(reach, gap * gap) << lane
        live[kept], masks[kept] = live[block], mask
        kept += mask != 0
        survivors += count_bits(mask)
    return kept, survivors


@inline
def _distance(query: np.ndarray, tables: CentroidTables, centroid: int) -> float:
    scale, row = splat(-tables.scales[centroid]), centroid * len(query)
    first = second = splat(0)
    for at in range(0, len(query), 2 * LANES):
        a = fma(load_int8(tables.by_centroid, row + at), scale, load(query, at))
        b = fma(load_int8(tables.by_centroid, row + at + LANES), scale, load(query, at + LANES))
        first, second = fma(a, a, first), fma(b, b, second)
    return lane_sum(first + second)
