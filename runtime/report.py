"""Reports: all that passes from a UE to a BS.

A search chooses a few unsigned fields. Joined, with the first in the highest bits, they are the
report's index.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, overload

import numpy as np

SEQUENCES = 1 << 32


@dataclass(slots=True, unsafe_hash=True)  # not frozen, which would treble the cost of making one
class Report:
    index: int  # 0 <= index < 2**bits
    bits: int  # of the precoder, for all layers
    rank: int = 1
    cqi: int | None = None  # of TS 38.214 Table 5.2.2.1-3
    sequence: int | None = None  # counts a tracker's reports, modulo SEQUENCES


class Acknowledgement(NamedTuple):
    """What a follower has of a tracker's reports, by their sequence numbers."""

    heard: int | None = None  # the newest that came
    held: int | None = None  # the newest that it could decode


@dataclass(frozen=True, eq=False)
class Reports:
    """One report per sample. `reports[n]` is a `Report`, and its attributes are here as columns.

    fields: integer (sample, field).
    widths: the bits sent for each field, broadcast against `fields`. An unsent field has 0.
    ranks: broadcast against (sample,).
    cqi: integer (sample,), or None if the UE was told no noise power.
    """

    fields: np.ndarray
    widths: np.ndarray | int
    ranks: np.ndarray | int = 1
    cqi: np.ndarray | None = None

    @cached_property
    def index(self) -> list[int]:
        widths = np.broadcast_to(self.widths, self.fields.shape)
        # Whole columns at once, of Python's ints, which have no limit.
        return np.asarray(join(self.fields.T.astype(object), widths.T.astype(object))).tolist()

    @property
    def bits(self) -> np.ndarray:
        return np.broadcast_to(self.widths, self.fields.shape).sum(1)

    @property
    def rank(self) -> np.ndarray:
        return np.broadcast_to(self.ranks, len(self))

    def __len__(self) -> int:
        return len(self.fields)

    def __iter__(self) -> Iterator[Report]:
        cqi = [None] * len(self) if self.cqi is None else self.cqi.tolist()
        return map(Report, self.index, self.bits.tolist(), self.rank.tolist(), cqi)

    @overload
    def __getitem__(self, samples: int) -> Report: ...
    @overload
    def __getitem__(self, samples: slice) -> list[Report]: ...
    def __getitem__(self, samples: int | slice) -> Report | list[Report]:
        return self._listed[samples]

    @cached_property
    def _listed(self) -> list[Report]:
        return list(self)


def lead(sequence: int, other: int) -> int:
    """The signed difference of sequence numbers, which wrap round."""
    return (sequence - other + SEQUENCES // 2) % SEQUENCES - SEQUENCES // 2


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
