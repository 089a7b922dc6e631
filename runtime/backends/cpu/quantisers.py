"""An imported codebook's `search` on the CPU. A latent that is not finite is out of range."""

from collections.abc import Callable

import numpy as np

from cbedge.runtime.backends.backend import OUT_OF_RANGE
from cbedge.runtime.backends.cpu.buffers import padded, scratch, table, zeroed
from cbedge.runtime.backends.cpu.compiled import Direct
from cbedge.runtime.backends.cpu.jit import inline, kernel
from cbedge.runtime.backends.cpu.scan import BLOCK, best_row, in_blocks
from cbedge.runtime.backends.cpu.simd import LANES, fma, load, splat, store
from cbedge.runtime.schemes.imported import ClusteredScheme, ImportedScheme, UniformScheme

Quantiser = Callable[[np.ndarray, np.ndarray], None]  # from (run, feature) into (run, field)


def quantiser(scheme: ImportedScheme) -> Quantiser:
    if isinstance(scheme, UniformScheme):
        sizes = scheme.width, scheme.values_per_field
        return Direct(_uniform, float(scheme.low), scheme.step, *sizes)
    assert isinstance(scheme, ClusteredScheme)
    # The nearest c has the greatest x.c - |c|^2 / 2, and the query ends in a 1.
    rows = (np.column_stack([c, (c.astype(float) ** 2).sum(1) / -2]) for _, c in scheme.tables)
    centroids = table(np.concatenate([in_blocks(each).ravel() for each in rows]))
    axes = table(padded(scheme.axes)[: scheme.feature_count * scheme.rotated])
    return Direct(_clustered, table(scheme.centre), axes, scheme.stages.astype(np.int64), centroids)


@kernel
def _uniform(
    features: np.ndarray, fields: np.ndarray, low: float, step: float, width: int, per_field: int
) -> None:
    highest, scale = (1 << width) - 1.0, 1 / step
    for run in range(len(features)):
        for field in range(fields.shape[1]):
            word = 0
            for value in features[run, field * per_field : (field + 1) * per_field]:
                level = (value - low) * scale
                word = word << width | (int(min(level, highest)) if level > 0 else 0)
            fields[run, field] = word
        if not _is_finite(features[run]):
            fields[run, 0] = OUT_OF_RANGE


@kernel
def _clustered(
    features: np.ndarray,
    fields: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    stages: np.ndarray,
    centroids: np.ndarray,
) -> None:
    """axes: with no rows if the coordinates are the latent's own."""
    count, width = len(centre), axes.shape[1]
    query = scratch(count + 1)
    for run in range(len(features)):
        left = zeroed(width)
        for feature in range(count):
            offset = features[run, feature] - centre[feature]
            if not len(axes):
                left[feature] = offset
                continue
            for at in range(0, width, LANES):
                row = load(axes, feature * width + at)
                store(left, at, fma(splat(offset), row, load(left, at)))
        start = 0
        for stage in range(len(stages)):
            bits, first, size = stages[stage, 0], stages[stage, 1], stages[stage, 2]
            for at in range(size):
                query[at] = left[first + at]
            query[size] = 1
            blocks, stride = max(1, (1 << bits) // BLOCK), (size + 1) * BLOCK
            best = best_row(query, 1, size + 1, centroids[start:], blocks) % (1 << bits)
            for at in range(size):
                left[first + at] -= centroids[
                    start + best // BLOCK * stride + at * BLOCK + best % BLOCK
                ]
            fields[run, stage] = best
            start += blocks * stride
        if not _is_finite(features[run]):
            fields[run, 0] = OUT_OF_RANGE


@inline
def _is_finite(values: np.ndarray) -> bool:
    faults = 0
    for at in range(len(values)):
        faults += not abs(values[at]) < np.inf
    return not faults
