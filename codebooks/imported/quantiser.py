"""Learns the tables of a `ClusteredScheme` from an encoder's latents."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cbedge.codebooks.cnn.kmeans import kmeans
from cbedge.runtime.limits import MAX_SEARCH_BITS

STAGE_BITS = 8
# With fewer, the centroids follow the training points, and leave later stages nothing to learn.
_POINTS_PER_CENTROID = 16
_MOST_RESIDUAL_VALUES = 1 << 18  # that a UE reads for each layer
_ITERATIONS = 20
_LEAST_COST = 0.02  # of the mean, since costs are measured for small errors alone

Stages = list[tuple[int, int, int]]  # bits, first coordinate, number of coordinates
Axes = tuple[np.ndarray, np.ndarray]  # to the coordinates, and back
Tables = dict[str, Any]


def quantisers(
    latents: np.ndarray, bits: int, cost: Callable[[], np.ndarray], rng: np.random.Generator
) -> Iterator[tuple[str, Tables]]:
    """Each form that suits these bits, by name. Which is best depends on the network.

    cost: gives G, by which an error e in the latent loses about e^T G e.
    """
    centre = latents.mean(0, dtype=float).astype(np.float32)
    points, count = latents - centre, latents.shape[1]
    own = np.eye(count), np.eye(count)
    if bits <= MAX_SEARCH_BITS:
        yield "clusters", _fit(points, centre, own, [(bits, 0, count)], rng)
        return
    most = int(np.clip(np.log2(len(points) / _POINTS_PER_CENTROID), 1, STAGE_BITS))
    # The latent's own axes suit one that is bounded, and the weighted ones one that is correlated.
    yield "product", _fit(points, centre, own, _product(points.var(0), bits, most), rng)
    variances, axes = _principal_axes(points, cost(), bits)
    yield "rotated product", _fit(points, centre, axes, _product(variances, bits, most), rng)
    if (-(-bits // most) * len(variances)) << most <= _MOST_RESIDUAL_VALUES:
        stages = [(width, 0, len(variances)) for width in _split(bits, most)]
        yield "residual", _fit(points, centre, axes, stages, rng)


def _principal_axes(points: np.ndarray, cost: np.ndarray, most: int) -> tuple[np.ndarray, Axes]:
    """The strongest, with their variances, once the latent is scaled to make distance its cost."""
    costs, directions = np.linalg.eigh(cost)
    scales = np.sqrt(costs.clip(0) / max(costs.mean(), 1e-300) + _LEAST_COST)
    scaled = points @ (directions * scales)
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(points))
    axes = axes[:, ::-1][:, :most]
    return variances[::-1][:most], (directions * scales @ axes, (directions / scales @ axes).T)


def _split(bits: int, most: int) -> list[int]:
    count = -(-bits // most)
    return [(bits + count - 1 - stage) // count for stage in range(count)]


def _product(variances: np.ndarray, bits: int, most: int) -> Stages:
    """Neighbouring coordinates share a stage while the bits that they deserve fit in one."""
    totals = np.rint(np.cumsum(_water_filling(variances, bits))).astype(int).tolist()
    stages, first, used = [], 0, 0
    for end, total in enumerate(totals, 1):
        if end == len(totals) or (totals[end] - used > most and total > used):
            stages += [(width, first, end - first) for width in _split(total - used, most)]
            first, used = end, total
    return stages


def _water_filling(variances: np.ndarray, bits: int) -> np.ndarray:
    """The bits for each Gaussian coordinate that leave the least squared error."""
    levels = np.log2(np.maximum(variances.astype(float), 1e-12 * variances.max() + 1e-300)) / 2
    ordered = np.sort(levels)[::-1]
    water = ((np.cumsum(ordered) - bits) / np.arange(1, len(levels) + 1)).max()
    return (levels - water).clip(0)


def _fit(
    points: np.ndarray,
    centre: np.ndarray,
    both: Axes,
    stages: Stages,
    rng: np.random.Generator,
) -> Tables:
    axes, inverse = (each.astype(np.float32, "C") for each in both)
    left, centroids = points @ axes, []
    for width, first, size in stages:
        x = left[:, first : first + size]
        found = kmeans(np.ascontiguousarray(x), 1 << width, "kmeans++", rng, _ITERATIONS)
        x -= found.centroids[found.labels]
        centroids.append(found.centroids.ravel())
    tables = {
        "centre": centre,
        "axes": axes,
        "inverse_axes": inverse,
        "centroids": np.concatenate(centroids),
    }
    return tables | {"stages": np.array(stages, np.int32)}
