"""The predictor's steps on (delay, beam) cells. The beams are the lanes.

Cells are flat (delay, pool, vector of beams, part, lane). `layout` is those first three sizes.
"""

import numpy as np

from cbedge.runtime.backends.cpu.buffers import scratch
from cbedge.runtime.backends.cpu.complex_lanes import (
    get,
    minus,
    plus_inner,
    plus_product,
    power,
    put,
    scaled,
    zero,
)
from cbedge.runtime.backends.cpu.jit import inline, kernel
from cbedge.runtime.backends.cpu.simd import (
    LANES,
    fma,
    greater,
    lane_sum,
    load,
    maximum,
    splat,
    sqrt,
    store,
    where,
)
from cbedge.runtime.frames.prediction import FIT_MEMORY, LEAST_RIDGE, TAPS, TINY

Layout = tuple[int, int, int]
Past = tuple[np.ndarray, ...]  # TAPS frames of cells, the latest first
SIDE = TAPS + 1  # of a cell's Gram matrix, of which only the upper half is kept


@inline
def _pool_of(cell: int, layout: Layout) -> range:
    """The entries that one vector of cells pools."""
    _, pool, vectors = layout
    first = cell // vectors * pool * vectors + cell % vectors
    return range(first, first + pool * vectors, vectors)


@kernel
def update_errors(
    cells: np.ndarray,
    expected: np.ndarray,
    errors: np.ndarray,
    is_beam: np.ndarray,
    share: float,
    layout: Layout,
) -> tuple[float, float, float, float]:
    """Sums over the cells: of errors, of 1 / their running means, of powers and of powers^2."""
    delays, pool, vectors = layout
    total = inverses = powers = squares = splat(0)
    for cell in range(delays * vectors):
        error = strength = splat(0)
        for at in _pool_of(cell, layout):
            error = error + power(minus(get(cells, at), get(expected, at)))
            strength = strength + power(get(cells, at))
        error, before = error * splat(1 / pool), load(errors, cell * LANES)
        mean = fma(splat(share), error - before, before)
        store(errors, cell * LANES, mean)
        inverses = inverses + load(is_beam, cell % vectors * LANES) / (mean + splat(TINY))
        total, powers, squares = total + error, powers + strength, fma(strength, strength, squares)
    return lane_sum(total), lane_sum(inverses), lane_sum(powers), lane_sum(squares)


@kernel
def clean(
    cells: np.ndarray, expected: np.ndarray, errors: np.ndarray, noise: float, layout: Layout
) -> np.ndarray:
    out = scratch(len(cells))
    for cell in range(layout[0] * layout[2]):
        share = splat(noise) / (load(errors, cell * LANES) + splat(TINY))
        share = where(greater(share, splat(1)), splat(1), share)
        for at in _pool_of(cell, layout):
            value = get(cells, at)
            put(out, at, minus(value, scaled(minus(value, get(expected, at)), share)))
    return out


@kernel
def learn(
    cells: np.ndarray, past: Past, grams: np.ndarray, taps: np.ndarray, ridge: float, layout: Layout
) -> np.ndarray:
    """Update `grams` and `taps`, and return the cells that are expected next."""
    expected, factor = scratch(len(cells)), scratch(2 * SIDE * SIDE * LANES)
    for cell in range(layout[0] * layout[2]):
        gram = grams[cell * 2 * SIDE * SIDE * LANES :]
        _add_products(cells, past, _pool_of(cell, layout), gram)
        weights = taps[cell * 2 * TAPS * LANES :]
        _solve(gram, ridge, factor, weights)
        _filter(cells, past[0], past[1], past[2], weights, _pool_of(cell, layout), expected)
    return expected


@kernel
def extrapolate(past: Past, taps: np.ndarray, ahead: int, layout: Layout) -> np.ndarray:
    """The recursion runs on the weights of the past, which are fewer than the pool's values."""
    out, weights = scratch(len(past[0])), scratch(2 * SIDE * LANES)
    for cell in range(layout[0] * layout[2]):
        for tap in range(SIDE):
            put(weights, tap, (splat(tap == 0), splat(0)))
        for _ in range(ahead):
            latest = get(weights, 0)
            for tap in range(TAPS):
                own = get(taps, cell * TAPS + tap)
                put(weights, tap, plus_product(get(weights, tap + 1), latest, own))
        _filter(past[0], past[1], past[2], past[3], weights, _pool_of(cell, layout), out)
    return out


@inline
def _add_products(cells: np.ndarray, past: Past, pool: range, gram: np.ndarray) -> None:
    for i in range(TAPS, 0, -1):
        for j in range(i, SIDE):
            put(gram, i * SIDE + j, get(gram, (i - 1) * SIDE + j - 1))
    a = b = c = d = zero()
    own = splat(0)
    for at in pool:
        z = get(cells, at)
        own = own + power(z)
        a, b = plus_inner(a, z, get(past[0], at)), plus_inner(b, z, get(past[1], at))
        c, d = plus_inner(c, z, get(past[2], at)), plus_inner(d, z, get(past[3], at))
    for lag, (real, imag) in enumerate(((own, splat(0)), a, b, c, d)):
        before = scaled(get(gram, lag), splat(FIT_MEMORY))
        put(gram, lag, (before[0] + real, before[1] + imag))


@inline
def _solve(gram: np.ndarray, ridge: float, upper: np.ndarray, taps: np.ndarray) -> None:
    """By Cholesky's U^H U. `upper` holds 1 / U on its diagonal, and U^-H b in column 0."""
    loading = fma(splat(LEAST_RIDGE), get(gram, SIDE + 1)[0], splat(ridge))
    for i in range(1, SIDE):
        pivot = get(gram, i * SIDE + i)[0] + loading
        for k in range(1, i):
            pivot = pivot - power(get(upper, k * SIDE + i))
        inverse = splat(1) / sqrt(maximum(pivot, loading))
        put(upper, i * SIDE + i, (inverse, splat(0)))
        for column in range(i + 1, SIDE + 1):
            j, known = column % SIDE, zero()
            for k in range(1, i):
                known = plus_inner(known, get(upper, k * SIDE + i), get(upper, k * SIDE + j))
            real, imag = get(gram, i * SIDE + j if j else i)
            put(
                upper,
                i * SIDE + j,
                scaled(minus((real, imag if j else splat(0) - imag), known), inverse),
            )
    for i in range(TAPS, 0, -1):
        known = zero()
        for j in range(i + 1, SIDE):
            known = plus_product(known, get(upper, i * SIDE + j), get(taps, j - 1))
        put(taps, i - 1, scaled(minus(get(upper, i * SIDE), known), get(upper, i * SIDE + i)[0]))


@inline
def _filter(
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    d: np.ndarray,
    weights: np.ndarray,
    pool: range,
    out: np.ndarray,
) -> None:
    w = get(weights, 0), get(weights, 1), get(weights, 2), get(weights, 3)
    for at in pool:
        total = plus_product(plus_product(zero(), w[0], get(a, at)), w[1], get(b, at))
        put(out, at, plus_product(plus_product(total, w[2], get(c, at)), w[3], get(d, at)))
