"""Each layer's SINR after an MMSE receiver, as `metrics.mmse_sinr` defines it."""

import numpy as np

from cbedge.runtime.backends.cpu.jit import inline, kernel
from cbedge.runtime.backends.cpu.occupancy import cleared
from cbedge.runtime.backends.cpu.simd import LANES, fma, lane_sum, load, splat, times_j

_HALF = LANES // 2  # complex numbers in a vector


@kernel
def layer_sinr(
    frame: np.ndarray, w: np.ndarray, edges: np.ndarray, noise_power: float, out: np.ndarray
) -> int:
    """Set `out`, (layer, subcarrier), on the occupied subcarriers, and return how many those are.

    frame: (rx, subcarrier, antenna). w: (layer, subband, antenna).
    """
    h, rank, occupied = cleared(frame), len(w), 0
    matched, scale = np.conj(w), 1 / np.sqrt(rank * noise_power)
    g, matrix = np.empty((rank, len(h)), np.complex128), np.empty((rank, rank), np.complex128)
    for t in range(len(edges) - 1):
        for f in range(edges[t], edges[t + 1]):
            if not _has_channel(h, f):
                continue
            occupied += 1
            for layer in range(rank):
                for r in range(len(h)):
                    g[layer, r] = scale * _inner(matched[layer, t], h[r, f])
            _set_gram(g, matrix)
            _invert(matrix)
            for layer in range(rank):
                out[layer, f] = max(1 / matrix[layer, layer].real - 1, 0)
    return occupied


@inline
def _has_channel(h: np.ndarray, f: int) -> bool:
    for r in range(len(h)):
        for value in h[r, f]:
            if value != 0:
                return True
    return False


@inline
def _inner(a: np.ndarray, b: np.ndarray) -> complex:
    """a^H b"""
    real = imag = splat(0)
    rest, whole = 0j, len(a) - len(a) % _HALF
    for at in range(0, whole, _HALF):
        real, imag = (
            fma(load(a, at), load(b, at), real),
            fma(times_j(load(a, at)), load(b, at), imag),
        )
    for i in range(whole, len(a)):
        rest += a[i].conjugate() * b[i]
    return rest + complex(lane_sum(real), lane_sum(imag))


@inline
def _set_gram(g: np.ndarray, matrix: np.ndarray) -> None:
    """I + G^H G, held to what float64 can invert."""
    trace = 0.0
    for i in range(len(g)):
        for j in range(i + 1):
            total = 0j
            for r in range(g.shape[1]):
                total += g[i, r].conjugate() * g[j, r]
            matrix[i, j], matrix[j, i] = total, total.conjugate()
        trace += matrix[i, i].real
    scale = 1 / max(1, 1e-13 * trace)
    for i in range(len(g)):
        for j in range(len(g)):
            matrix[i, j] = scale * matrix[i, j] + (i == j)


@inline
def _invert(matrix: np.ndarray) -> None:
    """Gauss-Jordan in place. A positive definite matrix needs no pivoting."""
    size = len(matrix)
    for k in range(size):
        pivot, matrix[k, k] = 1 / matrix[k, k].real, 1
        for j in range(size):
            matrix[k, j] *= pivot
        for i in range(size):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
