"""The subbands within which a standard precoder is constant."""

from dataclasses import dataclass

import numpy as np

from cbedge.runtime.frames.subbands import subband_edges, subband_rows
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

    def split(self, h: np.ndarray) -> np.ndarray:
        """Complex64 (sample, subband, subcarrier in it, antenna), padded with zeros.

        Scaled so that a precoder's SGCS is the sum of |sum(h * w)|^2 over both middle axes.
        """
        rows, inside = subband_rows(self.edges)
        return scaled_subcarriers(h).astype(np.complex64).take(rows, axis=1) * inside[..., None]

    def spread(self, w: np.ndarray) -> np.ndarray:
        """(sample, subband, antenna) to (sample, subcarrier, antenna)."""
        return w.repeat(np.diff(self.edges), axis=1)
