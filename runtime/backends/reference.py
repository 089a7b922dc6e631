"""The NumPy reference as a back end: slow, and right by definition."""

import numpy as np

from cbedge.runtime.backends.backend import HIGHEST_POWER, LOWEST_POWER, OUT_OF_RANGE, Backend
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.metrics import row_power


class ReferenceBackend(Backend):
    def __init__(self, codebook: Codebook) -> None:
        self._scheme = codebook.scheme

    def search_batch(self, frames: np.ndarray) -> np.ndarray:
        peak = row_power(frames).max(1)
        in_range = (peak >= LOWEST_POWER) & (peak <= HIGHEST_POWER)
        fields = self._scheme.encode(np.where(in_range[:, None, None], frames, 1))
        return np.where(in_range[:, None], fields, OUT_OF_RANGE)


def create(codebook: Codebook) -> Backend:
    return ReferenceBackend(codebook)
