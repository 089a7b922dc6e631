"""The NumPy reference as a back end: slow, and right by definition."""

import numpy as np

from cbedge.runtime.backends.backend import HIGHEST_POWER, LOWEST_POWER, OUT_OF_RANGE, Backend
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.metrics import row_power
from cbedge.runtime.schemes import Scheme


class ReferenceBackend(Backend):
    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme

    def search_request(self, frames: np.ndarray, request: np.ndarray) -> np.ndarray:
        peak = row_power(frames).max((1, 2))
        in_range = (peak >= LOWEST_POWER) & (peak <= HIGHEST_POWER)
        h = np.where(in_range[:, None, None, None], frames, 1)
        fields = np.zeros((len(h), len(request), request[0].size), np.int64)
        for candidate, widths in enumerate(request):
            sent = widths[widths[:, 0] > 0]
            fields[:, candidate, : sent.size] = self._scheme.encode(h, sent)
        return np.where(in_range[:, None, None], fields, OUT_OF_RANGE)

    def search(self, frame: np.ndarray) -> list[int]:
        request = np.array([[self._scheme.field_widths]])
        return self.search_request(frame[None, None], request)[0, 0].tolist()


def create(codebook: Codebook) -> Backend:
    return ReferenceBackend(codebook.scheme)
