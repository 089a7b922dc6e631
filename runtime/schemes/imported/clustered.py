"""The learned quantiser: stages of nearest-centroid searches, each on a span of coordinates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.limits import MAX_SEARCH_BITS
from cbedge.runtime.schemes.imported.scheme import ImportedScheme

_MOST_KEPT_BYTES = 256 << 20


@dataclass(frozen=True, eq=False)
class ClusteredScheme(ImportedScheme):
    """The coordinates are (latent - centre) @ axes. Each stage takes its nearest centroid off them.

    One stage is the paper's clustering. Stages on one span are residual quantisation, and stages
    side by side are product quantisation.
    """

    kind = "imported_clustered"

    centre: np.ndarray  # float32 (feature,)
    axes: np.ndarray  # float32 (feature, coordinate)
    inverse_axes: np.ndarray  # float32 (coordinate, feature): back to the latent
    stages: np.ndarray  # int32 (stage, 3): its bits, its first coordinate, and how many it has
    centroids: np.ndarray  # float32, flat: each stage's (2**bits, coordinate) in turn

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_table("centre", np.float32, (self.feature_count,))
        self._check_table("axes", np.float32, (self.feature_count, *self.axes.shape[-1:]))
        self._check_table("inverse_axes", np.float32, self.axes.shape[::-1])
        self._check_table("stages", np.int32, (self.stages.size // 3, 3))
        widths, firsts, sizes = self.stages.T.astype(np.int64)
        fit = (widths >= 1) & (widths <= MAX_SEARCH_BITS) & (firsts >= 0) & (sizes >= 1)
        fit &= firsts + sizes <= min(self.axes.shape)
        if widths.sum() != self.fewest_bits or not fit.all():
            raise CbedgeError("The quantiser's stages do not fit its bits and its latent.")
        self._check_table("centroids", np.float32, (int((sizes << widths).sum()),))

    @property
    def field_widths(self) -> list[int]:
        return self.stages[:, 0].tolist()

    @property
    def rotated(self) -> bool:
        """If not, the coordinates are the latent's own."""
        return not np.array_equal(self.axes, np.eye(self.feature_count, dtype=np.float32))

    @cached_property
    def tables(self) -> list[tuple[slice, np.ndarray]]:
        """Each stage's span, and its (centroid, coordinate)."""
        ends = np.cumsum(self.stages[:, 2] << self.stages[:, 0])
        return [
            (
                slice(first, first + size),
                self.centroids[end - (size << width) : end].reshape(-1, size),
            )
            for (width, first, size), end in zip(self.stages.tolist(), ends, strict=True)
        ]

    def search(self, features: np.ndarray) -> np.ndarray:
        return np.stack([chosen for chosen, _ in self._walk(features)], axis=1)

    def latents(self, fields: np.ndarray) -> np.ndarray:
        coordinates = np.zeros((len(fields), self.axes.shape[1]), np.float32)
        for (span, table), chosen in zip(self.tables, fields.T, strict=True):
            coordinates[:, span] += table[chosen]
        return self.centre + coordinates @ self.inverse_axes

    def excess(self, features: np.ndarray, fields: np.ndarray) -> np.ndarray:
        runs, worst = np.arange(len(fields)), np.zeros(len(fields))
        for chosen, squares in self._walk(features, fields):
            distances = np.sqrt(squares.clip(0))
            worst = np.maximum(worst, distances[runs, chosen] - distances.min(1))
        return worst / np.maximum(np.linalg.norm(features @ self.axes, axis=1), 1e-30)

    def decoded_planes(self, fields: np.ndarray) -> np.ndarray:
        """With one search, each centroid is decoded only the first time that it is reported."""
        if self._decoded is None:
            return super().decoded_planes(fields)
        planes, known = self._decoded
        if len(new := np.unique(fields[~known[fields]])):
            planes[new] = super().decoded_planes(new[:, None])
            known[new] = True
        return planes[fields[:, 0]]

    @cached_property
    def _decoded(self) -> tuple[np.ndarray, np.ndarray] | None:
        count = 1 << self.fewest_bits
        if len(self.stages) > 1 or count * 8 * self.rows * self.antennas > _MOST_KEPT_BYTES:
            return None
        return np.empty((count, 2, self.rows, self.antennas), np.float32), np.zeros(count, bool)

    def _walk(
        self, features: np.ndarray, fields: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each stage's choices, the nearest unless given, and the squared distances to all."""
        left = (features.astype(float) - self.centre) @ self.axes
        for stage, (span, table) in enumerate(self.tables):
            x, c = left[:, span], table.astype(float)
            squares = (x**2).sum(1, keepdims=True) - 2 * x @ c.T + (c**2).sum(1)
            chosen = squares.argmin(1) if fields is None else fields[:, stage]
            x -= c[chosen]
            yield chosen, squares
