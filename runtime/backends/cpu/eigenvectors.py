"""Each subband's eigenvectors, for a UE with several antennas. The subbands are the vector lanes.

A subband's rows X are its subcarriers at each UE antenna. Of X^H X and X X^H the smaller is solved.
"""

import numpy as np

from cbedge.runtime.backends.backend import HIGHEST_POWER, LOWEST_POWER
from cbedge.runtime.backends.cpu.buffers import scratch, zeroed
from cbedge.runtime.backends.cpu.complex_lanes import (
    Complex,
    get,
    inverse_root,
    plus_inner,
    plus_product,
    power,
    put,
    scaled,
)
from cbedge.runtime.backends.cpu.jit import allocating, inline, kernel
from cbedge.runtime.backends.cpu.occupancy import cleared
from cbedge.runtime.backends.cpu.simd import LANES, Vector, greater, load, splat, sqrt, store, where
from cbedge.runtime.backends.cpu.tridiagonal import leading_eigenpairs
from cbedge.runtime.frames.subbands import FAINT_LAYER

_CHUNK = 8  # rows whose operands stay in the first-level cache


@kernel
def layer_directions(frame: np.ndarray, edges: np.ndarray, layers: int) -> tuple[np.ndarray, bool]:
    """As the reference's, complex64 (layer, subband, antenna), and if the frame is in range."""
    subbands, antennas = len(edges) - 1, frame.shape[2]
    e, powers = np.empty((layers, subbands, antennas), np.complex64), scratch(subbands + LANES)
    used = cleared(frame)
    for first in range(0, subbands, LANES):
        _solve_group(used, edges[first : first + LANES + 1], e, first, powers)

    strongest, faults, occupied = 0.0, 0, 0
    for t in range(subbands):
        strongest, faults = max(strongest, powers[t]), faults + (powers[t] != powers[t])
    for t in range(subbands):
        powers[t] = (edges[t + 1] - edges[t]) * (powers[t] > 0)
        occupied += int(powers[t])
    for layer in range(layers):
        for t in range(subbands):
            weight = np.float32(np.sqrt(powers[t] / max(occupied, 1)))
            for antenna in range(antennas):
                value = e[layer, t, antenna]
                e[layer, t, antenna] = complex(weight * value.real, weight * value.imag)
    return e, faults == 0 and LOWEST_POWER <= strongest <= HIGHEST_POWER


@allocating
def _solve_group(
    frame: np.ndarray, edges: np.ndarray, e: np.ndarray, first: int, powers: np.ndarray
) -> None:
    """Set `e` and `powers` for up to LANES subbands from `first` on."""
    rx, _, antennas = frame.shape
    longest = 0
    for lane in range(len(edges) - 1):
        longest = max(longest, edges[lane + 1] - edges[lane])
    rows = rx * longest
    few_rows = len(e) <= rows < antennas
    size, held = (rows, rows) if few_rows else (antennas, _CHUNK)
    x, matrix = zeroed(2 * held * antennas * LANES), zeroed(2 * size * size * LANES)
    for start in range(0, rows, held):
        count = min(held, rows - start)
        _gather(frame, edges, start, count, x)
        if few_rows:  # this gives conj(X X^H), whose eigenvectors are conjugates too
            _add_inner_products(x, size, antennas, antennas, 1, matrix)
        else:
            _add_inner_products(x, size, 1, count, antennas, matrix)

    trace = splat(0)
    for i in range(size):
        trace = trace + get(matrix, i * size + i)[0]
    store(powers, first, trace)
    scale = where(greater(trace, splat(1e-37)), splat(1) / trace, splat(0))
    for i in range(size):
        for j in range(i + 1):
            put(matrix, i * size + j, scaled(get(matrix, i * size + j), scale))
    shares, vectors = leading_eigenpairs(matrix, size, len(e))

    v = scratch(2 * antennas * LANES)
    for layer in range(len(e)):
        found, total = vectors[2 * layer * size * LANES :], splat(0)
        for antenna in range(antennas):
            entry = (
                _from_rows(x, antenna, antennas, found, rows) if few_rows else get(found, antenna)
            )
            total = total + power(entry) * (scale if few_rows else splat(1))
            put(v, antenna, entry)
        fade = load(shares, layer * LANES) * splat(1 / FAINT_LAYER) - splat(1)
        fade = where(greater(fade, splat(1)), splat(1), fade)
        factor = inverse_root(total) * fade * inverse_root(fade)
        _scatter(v, factor * sqrt(scale) if few_rows else factor, e[layer, first:], len(edges) - 1)


@inline
def _gather(frame: np.ndarray, edges: np.ndarray, start: int, count: int, x: np.ndarray) -> None:
    """Rows from `start` on, as (row, antenna) across the lanes. A short subband ends in zeros."""
    rx, _, antennas = frame.shape
    for row in range(count):
        offset, ue_antenna = divmod(start + row, rx)
        for lane in range(len(edges) - 1):
            inside = edges[lane] + offset < edges[lane + 1]
            values = frame[ue_antenna, edges[lane] + offset * inside]
            at, keep = np.uintp(2 * row * antennas * LANES + lane), np.float32(inside)
            for value in values:
                x[at], x[at + np.uintp(LANES)] = keep * value.real, keep * value.imag
                at += np.uintp(2 * LANES)


@inline
def _add_inner_products(
    x: np.ndarray, size: int, step: int, depth: int, depth_step: int, matrix: np.ndarray
) -> None:
    """matrix[i, j] += sum_k conj(x[i * step + k * depth_step]) * x[j * step + k * depth_step]"""
    for i in range(0, size, 2):
        below = min(i + 1, size - 1)  # two rows and two columns at once, which may be the same
        for j in range(0, below + 1, 2):
            right = min(j + 1, size - 1)
            a, b = get(matrix, i * size + j), get(matrix, i * size + right)
            c, d = get(matrix, below * size + j), get(matrix, below * size + right)
            for k in range(0, depth * depth_step, depth_step):
                upper, lower = get(x, i * step + k), get(x, below * step + k)
                first, second = get(x, j * step + k), get(x, right * step + k)
                a, b = plus_inner(a, upper, first), plus_inner(b, upper, second)
                c, d = plus_inner(c, lower, first), plus_inner(d, lower, second)
            put(matrix, i * size + j, a)
            put(matrix, i * size + right, b)
            put(matrix, below * size + j, c)
            put(matrix, below * size + right, d)


@inline
def _from_rows(x: np.ndarray, antenna: int, antennas: int, u: np.ndarray, rows: int) -> Complex:
    """One entry of X^H conj(u)."""
    total = (splat(0), splat(0))
    for row in range(rows):
        total = plus_product(total, get(x, row * antennas + antenna), get(u, row))
    return total[0], splat(0) - total[1]


@inline
def _scatter(v: np.ndarray, factor: Vector, out: np.ndarray, lanes: int) -> None:
    for antenna in range(out.shape[1]):
        put(v, antenna, scaled(get(v, antenna), factor))
        for lane in range(lanes):
            at = 2 * antenna * LANES + lane
            out[lane, antenna] = complex(v[at], v[at + LANES])
