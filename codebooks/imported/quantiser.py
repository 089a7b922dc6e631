"""Learns the tables of a `ClusteredScheme` from an encoder's latents."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cbedge.codebooks.cnn.kmeans import kmeans
from cbedge.runtime.limits import MAX_SEARCH_BITS

STAGE_BITS = 8
# With fewer, the centroids follow the training points, and leave later stages nothing to learn.
_POINTS_PER_CENTROID = 16
_MOST_RESIDUAL_VALUES = 1 << 18  # that a UE reads for each layer
_ITERATIONS = 20

Stages = list[tuple[int, int, int]]  # bits, first coordinate, number of coordinates
Tables = dict[str, Any]


def quantisers(
    latents: np.ndarray, bits: int, rng: np.random.Generator
) -> Iterator[tuple[str, Tables]]:
    """Each form that suits these bits, by name. Which is best depends on the network."""
    centre = latents.mean(0, dtype=float).astype(np.float32)
    points, count = latents - centre, latents.shape[1]
    own = np.eye(count, dtype=np.float32)
    if bits <= MAX_SEARCH_BITS:
        yield "clusters", _fit(points, centre, own, [(bits, 0, count)], rng)
        return
    most = int(np.clip(np.log2(len(points) / _POINTS_PER_CENTROID), 1, STAGE_BITS))
    if (-(-bits // most) * count) << most <= _MOST_RESIDUAL_VALUES:
        stages = [(width, 0, count) for width in _split(bits, most)]
        yield "residual", _fit(points, centre, own, stages, rng)
    # The latent's own axes suit one that is bounded, and its principal axes one that is correlated.
    yield "product", _fit(points, centre, own, _product(points.var(0), bits, most), rng)
    variances, axes = np.linalg.eigh(points.T.astype(float) @ points / len(points))
    variances, axes = variances[::-1][:bits], axes[:, ::-1][:, :bits].astype(np.float32, "C")
    yield "rotated product", _fit(points, centre, axes, _product(variances, bits, most), rng)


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
    axes: np.ndarray,
    stages: Stages,
    rng: np.random.Generator,
) -> Tables:
    left, centroids = points @ axes, []
    for width, first, size in stages:
        x = left[:, first : first + size]
        found = kmeans(np.ascontiguousarray(x), 1 << width, "kmeans++", rng, _ITERATIONS)
        x -= found.centroids[found.labels]
        centroids.append(found.centroids.ravel())
    tables = {"centre": centre, "axes": axes, "centroids": np.concatenate(centroids)}
    return tables | {"stages": np.array(stages, np.int32)}
