from collections import Counter
from itertools import permutations

import numpy as np
import pytest

from cbedge.codebooks.cnn.kmeans import kmeans
from cbedge.codebooks.cnn.seeding import SEEDINGS, kmeans_plus_plus_seeds, paper_seeds


def squared_distances(a, b):
    return ((a[:, None].astype(float) - b) ** 2).sum(2)


@pytest.mark.parametrize("seeding", SEEDINGS)
@pytest.mark.parametrize("seed", range(4))
def test_ends_at_a_fixed_point_of_lloyds_algorithm(seeding, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rng.integers(60, 400), rng.integers(1, 9))).astype(np.float32)
    result = kmeans(points, count := int(rng.integers(2, 50)), seeding, rng)
    distances = squared_distances(points, result.centroids)
    np.testing.assert_allclose(
        distances[range(len(points)), result.labels], distances.min(1), atol=1e-5
    )
    means = [points[result.labels == cluster].mean(0) for cluster in range(count)]
    np.testing.assert_allclose(result.centroids, means, atol=1e-5)
    assert (np.diff(result.distortion) < 1e-6).all()


@pytest.mark.parametrize("seeding", SEEDINGS)
def test_fewer_distinct_points_than_clusters(seeding):
    rng = np.random.default_rng(0)
    points = np.repeat(rng.normal(size=(5, 4)), 8, axis=0).astype(np.float32)
    result = kmeans(points, 16, seeding, rng)
    assert squared_distances(points, result.centroids).min(1).max() < 1e-9
    assert len(result.distortion) < 20


def test_the_papers_seeding_takes_the_largest_summed_distance():
    points = np.random.default_rng(1).normal(size=(50, 3)).astype(np.float32)
    seeds = paper_seeds(points, 12, np.random.default_rng(2))
    for count in range(1, 12):
        summed = squared_distances(points, points[seeds[:count]]).sum(1)
        summed[seeds[:count]] = -1
        assert seeds[count] == summed.argmax()


def test_batched_kmeans_plus_plus_has_the_standard_distribution():
    points = np.array([[0], [1], [3], [4]], np.float32)
    rng, draws = np.random.default_rng(3), 2000
    seen = Counter(tuple(kmeans_plus_plus_seeds(points, 3, rng)) for _ in range(draws))
    distances = squared_distances(points, points)
    for a, b, c in permutations(range(4), 3):
        nearest = np.minimum(distances[a], distances[b])
        expected = draws / 4 * distances[a, b] / distances[a].sum() * nearest[c] / nearest.sum()
        assert abs(seen[a, b, c] - expected) < 4 * np.sqrt(expected) + 1
