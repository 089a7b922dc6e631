"""A UE's antennas as one, over the whole band."""

import numpy as np

from cbedge.runtime.backends.cpu.jit import allocating, inline, kernel
from cbedge.runtime.backends.cpu.simd import LANES, fma, lane_sum, load, splat, store, times_j

_HALF = LANES // 2  # complex numbers in a vector
_MOST_SQUARINGS = 30


@kernel
def combined(frame: np.ndarray) -> np.ndarray:
    """`combine_antennas` of an (rx, subcarrier, antenna) frame, which keeps an rx axis of 1."""
    rx = len(frame)
    rows, out = frame.reshape(rx, -1), np.zeros((1, *frame.shape[1:]), np.complex64)
    gram = np.empty((rx, rx), np.complex128)
    for r in range(rx):
        for s in range(r + 1):
            gram[r, s] = _inner(rows[r], rows[s])
            gram[s, r] = gram[r, s].conjugate()
    u, flat = _leading(gram), out.reshape(-1)
    whole = len(flat) // _HALF * _HALF
    for r in range(rx):
        weight, row = np.complex64(u[r].conjugate()), rows[r]
        for at in range(0, whole, _HALF):
            h = load(row, at)
            total = fma(splat(weight.real), h, load(flat, at))
            store(flat, at, fma(splat(weight.imag), times_j(h), total))
        for at in range(whole, len(flat)):
            flat[at] += weight * row[at]
    return out


@inline
def _inner(a: np.ndarray, b: np.ndarray) -> complex:
    """The sum of a * conj(b)."""
    whole = len(a) // _HALF * _HALF
    real = imag = splat(0)
    for at in range(0, whole, _HALF):
        x, y = load(a, at), load(b, at)
        real, imag = fma(x, y, real), fma(x, times_j(y), imag)
    total = complex(float(lane_sum(real)), float(lane_sum(imag)))
    for at in range(whole, len(a)):
        total += a[at] * b[at].conjugate()
    return total


@allocating
def _leading(m: np.ndarray) -> np.ndarray:
    """Squaring leaves m as u u^H, whose column r is u with u[r] real and positive."""
    size, square, trace = len(m), np.empty_like(m), 0.0
    for i in range(size):
        trace += m[i, i].real
    for _ in range(_MOST_SQUARINGS):
        scale, trace = 1 / trace**2, 0.0
        for i in range(size):
            for j in range(size):
                total = 0j
                for k in range(size):
                    total += m[i, k] * m[k, j]
                square[i, j] = total * scale
            trace += square[i, i].real
        m, square = square, m
        if not trace < 1 - 1e-9:  # NaN too
            break
    anchor = 0
    while anchor < size - 1 and not m[anchor, anchor].real > 0.4 / size * trace:
        anchor += 1
    u, norm = np.empty(size, np.complex128), 0.0
    for i in range(size):
        norm += m[i, anchor].real ** 2 + m[i, anchor].imag ** 2
    for i in range(size):
        u[i] = m[i, anchor] * (1 / np.sqrt(norm))
    return u
