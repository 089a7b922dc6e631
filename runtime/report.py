"""Reports: all that passes from a UE to a BS.

A search chooses a few unsigned fields. Joined, with the first in the highest bits, they are the
report's index.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(slots=True, unsafe_hash=True)  # not frozen, which would treble the cost of making one
class Report:
    index: int  # 0 <= index < 2**bits
    bits: int


@dataclass(frozen=True)
class Reports:
    """One report per sample.

    fields: integer (sample, field).
    widths: the bits sent for each field, broadcast against `fields`. An unsent field has 0.
    """

    fields: np.ndarray
    widths: np.ndarray | int

    @property
    def bits(self) -> np.ndarray:
        """The length of each report, (sample,)."""
        return np.broadcast_to(self.widths, self.fields.shape).sum(1)

    @property
    def indices(self) -> list[int]:
        widths = np.broadcast_to(self.widths, self.fields.shape)
        # Whole columns at once, of Python's ints, which have no limit.
        return np.asarray(join(self.fields.T.astype(object), widths.T.astype(object))).tolist()

    def __iter__(self) -> Iterator[Report]:
        return map(Report, self.indices, self.bits.tolist())


def join(fields: Iterable[int], widths: Iterable[int]) -> int:
    index = 0
    for field, width in zip(fields, widths, strict=True):
        index = index << width | field
    return index


def split(index: int, widths: Sequence[int]) -> list[int]:
    """The inverse of `join`."""
    fields = []
    for width in reversed(widths):
        fields.append(index & (1 << width) - 1)
        index >>= width
    return fields[::-1]
