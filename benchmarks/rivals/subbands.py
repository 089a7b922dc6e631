"""The subbands within which a standard precoder is constant."""

from dataclasses import dataclass

import numpy as np

from cbedge.runtime.frames import at_unit_scale
from cbedge.runtime.frames.subbands import (
    eigenvectors,
    layer_directions,
    subband_edges,
    subband_rows,
)
from cbedge.runtime.limits import MAX_RANK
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
        return (
            layer_directions(at_unit_scale(h), self.edges, layers)
            .conj()
            .astype(np.complex64)[..., None, :]
        )

    def strongest_modes(self, h: np.ndarray) -> np.ndarray:
        """A frame with one subcarrier for each subband, and nearly its covariance, at unit power.

        h: (sample, rx, subcarrier, antenna). Returns complex64 (sample, mode, subband, antenna).
        """
        modes = min(h.shape[1], h.shape[3], MAX_RANK)
        vectors, shares = eigenvectors(at_unit_scale(h), self.edges, modes)
        return vectors.conj() * np.sqrt(shares)[..., None]

    def spread(self, w: np.ndarray) -> np.ndarray:
        """(..., subband, antenna) to (..., subcarrier, antenna)."""
        return w.repeat(np.diff(self.edges), axis=-2)
