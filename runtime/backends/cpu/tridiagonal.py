"""The leading eigenvectors of LANES Hermitian matrices at once, one in each lane.

Householder reflections make a matrix tridiagonal, Sturm counts close in on each eigenvalue, and
inverse iteration finds its vector. No step branches on a value, so the lanes never part.

A real vector is flat (entry, lane), and a complex one (entry, real and imaginary, lane). A matrix
is flat (row, column, real and imaginary, lane), of trace 1 or 0, and only its lower half is used.
"""

import numpy as np

from cbedge.runtime.backends.cpu.buffers import scratch, zeroed
from cbedge.runtime.backends.cpu.complex_lanes import (
    get,
    inverse_root,
    plus_inner,
    plus_product,
    power,
    put,
    scaled,
)
from cbedge.runtime.backends.cpu.jit import allocating, inline
from cbedge.runtime.backends.cpu.simd import (
    LANES,
    Vector,
    absolute,
    fma,
    greater,
    load,
    maximum,
    splat,
    sqrt,
    store,
    where,
)

_QUARTERINGS = 12  # of the range 0 to 1, down to float32's last digit
_INVERSE_STEPS = 3
_LEAST_PIVOT, _TINY = 1e-8, 1e-24


@allocating
def leading_eigenpairs(matrix: np.ndarray, size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` eigenvalues, the greatest first, and as many unit vectors. It spoils `matrix`."""
    length = size * LANES
    diagonal, beside, pivots = scratch(length), zeroed(length), scratch(length)
    phases, spare = scratch(2 * length), scratch(2 * length)
    _reduce(matrix, size, diagonal, beside, phases, spare)
    values, real_vectors = scratch(count * LANES), scratch(count * length)
    vectors = scratch(2 * count * length)
    for n in range(count):
        value = _eigenvalue(diagonal, beside, n)
        store(values, n * LANES, value)
        _factorise(diagonal, beside, value, pivots)
        _inverse_iteration(beside, pivots, real_vectors, n)
        vector = vectors[2 * n * length : 2 * (n + 1) * length]
        for i in range(size):
            entry, (real, imag) = load(real_vectors, n * length + i * LANES), get(phases, i)
            put(vector, i, (entry * real, entry * imag))
        _reflect_back(matrix, size, vector)
    return values, vectors


@inline
def _reduce(
    matrix: np.ndarray,
    size: int,
    diagonal: np.ndarray,
    beside: np.ndarray,
    phases: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Find the real tridiagonal form, in which beside[k] joins entries k - 1 and k.

    Column k is left with the v of its reflection I - v v^H, and `phases` with what made it real.
    """
    zero = (splat(0), splat(0))
    put(phases, 0, (splat(1), splat(0)))
    for k in range(size - 1):
        total = splat(0)
        for i in range(k + 1, size):
            total = total + power(get(matrix, i * size + k))
        head, norm = get(matrix, (k + 1) * size + k), sqrt(total)
        has_phase = greater(power(head), splat(_TINY))
        real, imag = scaled(head, inverse_root(power(head)))
        phase = (where(has_phase, real, splat(1)), imag)
        store(beside, (k + 1) * LANES, norm)
        put(phases, k + 1, plus_product(zero, get(phases, k), scaled(phase, splat(-1))))

        head_size = sqrt(power(head))
        put(matrix, (k + 1) * size + k, scaled(phase, head_size + norm))
        scale = inverse_root(norm * (norm + head_size))
        for i in range(k + 1, size):
            put(matrix, i * size + k, scaled(get(matrix, i * size + k), scale))
        _reflect_rest(matrix, size, k, spare)
    for k in range(size):
        store(diagonal, k * LANES, get(matrix, k * size + k)[0])


@inline
def _reflect_rest(matrix: np.ndarray, size: int, k: int, q: np.ndarray) -> None:
    """M -= v q^H + q v^H past row and column k, where q = M v - (v^H M v / 2) v."""
    for i in range(k + 1, size):
        v = get(matrix, i * size + k)
        total = scaled(v, get(matrix, i * size + i)[0])
        for j in range(k + 1, i):
            entry = get(matrix, i * size + j)
            total = plus_product(total, entry, get(matrix, j * size + k))
            put(q, j, plus_inner(get(q, j), entry, v))
        put(q, i, total)
    along = (splat(0), splat(0))
    for i in range(k + 1, size):
        along = plus_inner(along, get(matrix, i * size + k), get(q, i))
    half = (along[0] * splat(-0.5), splat(0))
    for i in range(k + 1, size):
        put(q, i, plus_product(get(q, i), half, get(matrix, i * size + k)))
    for i in range(k + 1, size):
        less_v, less_q = scaled(get(matrix, i * size + k), splat(-1)), scaled(get(q, i), splat(-1))
        for j in range(k + 1, i + 1):
            entry = plus_inner(get(matrix, i * size + j), get(q, j), less_v)
            put(matrix, i * size + j, plus_inner(entry, get(matrix, j * size + k), less_q))


@inline
def _reflect_back(matrix: np.ndarray, size: int, vector: np.ndarray) -> None:
    for k in range(size - 2, -1, -1):
        along = (splat(0), splat(0))
        for i in range(k + 1, size):
            along = plus_inner(along, get(matrix, i * size + k), get(vector, i))
        along = scaled(along, splat(-1))
        for i in range(k + 1, size):
            put(vector, i, plus_product(get(vector, i), along, get(matrix, i * size + k)))


@inline
def _eigenvalue(diagonal: np.ndarray, beside: np.ndarray, n: int) -> Vector:
    """The one with n above it. T - x I has as many positive pivots as eigenvalues above x."""
    low, step, one, none = splat(0), 1.0, splat(1), splat(0)
    for _ in range(_QUARTERINGS):
        step /= 4
        # Three points at once keep the divider busy.
        x, y, z = low + splat(step), low + splat(2 * step), low + splat(3 * step)
        a = b = c = one
        above_x = above_y = above_z = none
        for at in range(0, len(diagonal), LANES):
            entry, square = (
                load(diagonal, at),
                fma(load(beside, at), load(beside, at), splat(_TINY)),
            )
            a, b, c = entry - x - square / a, entry - y - square / b, entry - z - square / c
            above_x = above_x + where(greater(none, a), none, one)
            above_y = above_y + where(greater(none, b), none, one)
            above_z = above_z + where(greater(none, c), none, one)
        low = where(greater(above_x, splat(n)), x, low)
        low = where(greater(above_y, splat(n)), y, low)
        low = where(greater(above_z, splat(n)), z, low)
    return low + splat(step / 2)


@inline
def _factorise(diagonal: np.ndarray, beside: np.ndarray, value: Vector, out: np.ndarray) -> None:
    """The inverse pivots of T - value * I."""
    inverse = splat(0)
    for at in range(0, len(diagonal), LANES):
        pivot = load(diagonal, at) - value - load(beside, at) * load(beside, at) * inverse
        usable = greater(absolute(pivot), splat(_LEAST_PIVOT))
        inverse = splat(1) / where(usable, pivot, splat(_LEAST_PIVOT))
        store(out, at, inverse)


@inline
def _inverse_iteration(beside: np.ndarray, pivots: np.ndarray, vectors: np.ndarray, n: int) -> None:
    """Set vector n, kept clear of those before it, whose eigenvalues may be the same."""
    length = len(beside)
    z = vectors[n * length : (n + 1) * length]
    for at in range(0, length, LANES):
        store(z, at, splat((at // LANES + 1) * (n + 0.618034) * 0.754878 % 1 - 0.4))
    for _ in range(_INVERSE_STEPS):
        entry = splat(0)
        for at in range(0, length, LANES):
            entry = (load(z, at) * splat(_LEAST_PIVOT) - load(beside, at) * entry) * load(
                pivots, at
            )
            store(z, at, entry)
        for at in range(length - 2 * LANES, -1, -LANES):
            entry = load(z, at) - load(beside, at + LANES) * load(pivots, at) * entry
            store(z, at, entry)
        for start in range(0, n * length, length):
            along = splat(0)
            for at in range(0, length, LANES):
                along = fma(load(vectors, start + at), load(z, at), along)
            for at in range(0, length, LANES):
                store(z, at, load(z, at) - along * load(vectors, start + at))
        total = splat(0)
        for at in range(0, length, LANES):
            total = fma(load(z, at), load(z, at), total)
        scale = splat(1) / sqrt(maximum(total, splat(1e-36)))
        for at in range(0, length, LANES):
            store(z, at, load(z, at) * scale)
