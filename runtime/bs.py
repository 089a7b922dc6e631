"""The BS side: a B-bit index in, a precoder out."""

from collections.abc import Iterable
from typing import SupportsIndex

import numpy as np

from cbedge.runtime.codebook import Codebook, as_codebook
from cbedge.runtime.packing import checked_index, checked_indices
from cbedge.runtime.report import split
from cbedge.runtime.support.files import PathLike


class BS:
    """Turns indices into precoders. The received signal on a subcarrier is sum(h * w).

    >>> w = BS("site.cbk").precoder(index)
    """

    def __init__(self, codebook: Codebook | PathLike) -> None:
        self.codebook = as_codebook(codebook)
        self.bits = self.codebook.bits
        self.frame_shape = self.codebook.frame_shape
        self._widths = self.codebook.scheme.field_widths

    def precoder(self, index: SupportsIndex | np.ndarray) -> np.ndarray:
        """A new complex64 (subcarrier, antenna) array with unit-norm rows."""
        fields = split(checked_index(index, self.bits), self._widths)
        return self.codebook.scheme.precoders(np.array([fields]))[0]

    def precoder_batch(self, indices: Iterable[SupportsIndex] | np.ndarray) -> np.ndarray:
        """A new complex64 (sample, subcarrier, antenna) array with unit-norm rows."""
        fields = [split(index, self._widths) for index in checked_indices(indices, self.bits)]
        return self.codebook.scheme.precoders(np.array(fields, int).reshape(-1, len(self._widths)))
