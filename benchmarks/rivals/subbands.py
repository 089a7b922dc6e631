"""The subbands within which a standard precoder is constant."""

from dataclasses import dataclass

import numpy as np

from cbedge.runtime.frames import at_unit_scale
from cbedge.runtime.frames.subbands import FAINT_LAYER, eigenvectors, subband_edges, subband_rows
from cbedge.runtime.metrics import occupied, row_power
from cbedge.runtime.schemes.gain import scaled_subcarriers


@dataclass(frozen=True, eq=False)
class Subbands:
    edges: np.ndarray  # subband t holds subcarriers edges[t] to edges[t + 1] - 1

    @classmethod
    def of(cls, subcarriers: int, size: int | None = None) -> "Subbands":
        """The same subbands that `design --subband-size` makes."""
        return cls(subband_edges(subcarriers, size))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def targets(self, h: np.ndarray, layers: int) -> np.ndarray:
        """What a UE aims at: complex64 y, (sample, layer, subband, row, antenna).

        A layer's SGCS is the sum of |sum(y * w)|^2 over subbands and rows. With one UE antenna the
        rows are the subband's subcarriers, and with several the one row is its eigenvector.
        """
        if h.ndim == 3:
            rows, inside = subband_rows(self.edges)
            scaled = scaled_subcarriers(h).astype(np.complex64)
            return (scaled.take(rows, axis=1) * inside[..., None])[:, None]
        h = at_unit_scale(h)
        vectors, shares = eigenvectors(h, self.edges, layers)
        used = np.add.reduceat(occupied(row_power(h).sum(1)), self.edges[:-1], 1, np.float32)
        weights = (used / np.maximum(used.sum(1, keepdims=True), 1))[:, None]
        return (vectors.conj() * np.sqrt(weights * (shares > FAINT_LAYER))[..., None])[..., None, :]

    def spread(self, w: np.ndarray) -> np.ndarray:
        """(..., subband, antenna) to (..., subcarrier, antenna)."""
        return w.repeat(np.diff(self.edges), axis=-2)
