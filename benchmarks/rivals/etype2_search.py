"""The UE's search for good eType II coefficients.

The standard fixes only the decoder, and a careless encoder would flatter whatever it is compared
with. Weights and aims are (sample, candidate, layer, row, subband), and coefficients have a tap in
place of the subband. A row is one of the 2L (polarisation, beam) pairs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cbedge.benchmarks.rivals.eigen import leading_eigenvectors
from cbedge.benchmarks.rivals.etype2_coefficients import Codes, flat, largest, quantise, tap_basis
from cbedge.runtime.metrics import orthonormal, row_power

_ROUNDS = 8
_UPHILL_ROUNDS = 4
_FINALISTS = 4
_TINY = 1e-12


class Budget(NamedTuple):
    taps: int  # M_v, for each layer
    each: int  # the most non-zero coefficients in one layer
    total: int  # and in all layers


def search(y: np.ndarray, budget: Budget) -> tuple[np.ndarray, np.ndarray, Codes]:
    """The best of two starts for each rotation, refined by alternating aims and coefficients.

    y: (sample, rotation, layer, subband, target, row), such that a layer's weights x score
    sum |sum(y * x)|^2. Returns each sample's rotation, a mask (sample, layer, N3) of the taps, and
    the coefficients, (sample, layer, row, N3).
    """
    directions = _directions(y)
    strengths = row_power((y @ directions[..., None])[..., 0])
    aims = np.concatenate(_starts(directions.swapaxes(-1, -2), strengths), axis=1)
    samples, rotations = np.arange(len(y))[:, None], np.tile(np.arange(y.shape[1]), (len(y), 2))
    worth = strengths.sum(-1, keepdims=True)

    used, kept = _sparse(aims, budget, worth[samples, rotations])
    if y.shape[2] > 1:  # layers are slow to refine, so only the best starts go on
        leaders = _scores(y[samples, rotations], kept).argsort(1)[:, -_FINALISTS:]
        aims, kept, rotations = (part[samples, leaders] for part in (aims, kept, rotations))
    y, worth = y[samples, rotations], worth[samples, rotations]

    def refined(step: Callable, goal: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray]:
        sparse = used, kept
        for _ in range(rounds):
            sparse = _sparse(step(goal, _weights(sparse[1])), budget, worth)
        return sparse

    used, kept = refined(_nearest_aims, aims, _ROUNDS)
    if y.shape[4] == 1:  # one eigenvector for each subband
        # A step may help one layer at a later one's cost, so the candidates before it stay in.
        climbed = refined(_uphill, y[..., 0, :].conj().swapaxes(-1, -2), _UPHILL_ROUNDS)
        used, kept = np.hstack([used, climbed[0]]), np.hstack([kept, climbed[1]])
        y, rotations = np.hstack([y, y]), np.hstack([rotations, rotations])
    codes = quantise(kept)
    best = samples[:, 0], _scores(y, codes.values()).argmax(1)
    return rotations[best], used[best], Codes(*(part[best] for part in codes))


def _directions(y: np.ndarray) -> np.ndarray:
    """The best orthonormal weights that each subband could have: (..., layer, subband, row)."""
    if y.shape[2] == 1:
        return leading_eigenvectors(y.conj().swapaxes(-1, -2) @ y)
    # The beams hold only part of each eigenvector. These are the nearest orthonormal vectors.
    left, _, right = np.linalg.svd(y[..., 0, :].conj().swapaxes(2, 3), full_matrices=False)
    return (left @ right).swapaxes(2, 3)


def _starts(directions: np.ndarray, strengths: np.ndarray) -> list[np.ndarray]:
    """Two choices of each subband's free phase. A poor choice smears the taps."""
    row = (np.abs(directions) ** 2 * strengths[..., None, :]).sum(-1).argmax(-1)
    real_row = _unit(np.take_along_axis(directions, row[..., None, None], -2)).conj()
    steps = np.angle(_inner(directions, np.roll(directions, 1, -1)))
    closure = np.angle(np.exp(1j * steps.sum(-1, keepdims=True))) / steps.shape[-1]
    smooth = np.exp(1j * np.cumsum(steps - closure, -1))
    return [directions * real_row, directions * smooth]


def _sparse(
    weights: np.ndarray, budget: Budget, worth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mask of the strongest taps, and the largest coefficients in them among zeros.

    Where the layers compete for coefficients, each one's power counts by its `worth`.
    """
    subbands = weights.shape[-1]
    coefficients = _times(weights, tap_basis(subbands).conj() / np.float32(subbands))
    power = np.abs(coefficients) ** 2
    used = largest(power.sum(-2), budget.taps)
    power = flat(power * used[..., None, :])
    order = power.argsort(-1)[..., -budget.each :]
    wanted = np.ones(order.shape, bool)
    if budget.total < budget.each * order.shape[-2]:
        gains = np.take_along_axis(power, order, -1) * worth
        gains[..., -1] = np.inf  # every layer has one
        wanted = largest(flat(gains), budget.total).reshape(gains.shape)
    kept = np.zeros(power.shape, bool)
    np.put_along_axis(kept, order, wanted, -1)
    return used, coefficients * (kept.reshape(coefficients.shape) & used[..., None, :])


def _nearest_aims(aims: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of all weights that are as good as `aims`, those near `weights`.

    A subband's phase is free. So is a layer's part along the earlier ones, which the BS removes.
    """
    aims, rest = _outside_earlier_layers(aims, weights)
    return aims * _unit(_inner(aims, rest)) + (weights - rest)


def _uphill(eigenvectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A step along the gradient of each layer's SGCS, to which a subband's norm is free too."""
    goals, rest = _outside_earlier_layers(eigenvectors, weights)
    fit = _inner(rest, goals) / np.maximum(_inner(rest, rest).real, _TINY)
    curvature = np.abs(fit) ** 2
    gradient = goals * fit.conj() - curvature * rest
    return weights + gradient / np.maximum(curvature.mean(-1, keepdims=True), _TINY)


def _outside_earlier_layers(aims: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Each layer of both, less its part along the earlier layers of `weights`."""
    aims, rest = aims.copy(), weights.copy()
    for layer in range(1, weights.shape[2]):
        earlier = rest[:, :, layer - 1, None]
        unit = earlier / np.sqrt(np.maximum(_inner(earlier, earlier).real, _TINY))
        for later in (aims[:, :, layer:], rest[:, :, layer:]):
            later -= unit * _inner(unit, later)
    return [aims, rest]


def _scores(y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The log of the product of each candidate's layers' SGCS, which gives up on none of them."""
    weights = _weights(coefficients).swapaxes(-1, -2)
    sent = orthonormal(weights.reshape(-1, *weights.shape[2:])).reshape(weights.shape)
    scores = np.log(row_power((y @ sent[..., None])[..., 0]).sum(-1) + _TINY).sum(-1)
    scores[row_power(weights).min((2, 3)) < 1e-6] = -np.inf  # they cancel in some subband
    return scores


def _weights(coefficients: np.ndarray) -> np.ndarray:
    return _times(coefficients, tap_basis(coefficients.shape[-1]))


def _inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...rt,...rt->...t", first.conj(), second)[..., None, :]


def _unit(z: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.angle(z))


def _times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """rows @ matrix as one large product, not many small ones."""
    return (rows.reshape(-1, len(matrix)) @ matrix).reshape(rows.shape)
