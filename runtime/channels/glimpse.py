"""A few of an array's values, from all over it. Their cost does not grow with the file."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np

from cbedge.runtime.channels.layout import as_complex, is_complex
from cbedge.runtime.channels.offsets import OFFSET, evident_offset
from cbedge.runtime.channels.stored import Stored

_PLACES, _MOST_TRIES, _MOST_BYTES = 8, 64, 12 << 20
_PATCH_SIDE, _PATCH_VALUES = 64, 1 << 14
_STRIDES = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37])  # irrational, one for each axis


class Glimpse:
    """Boxes of values around a few places that are not blank. `offset` is the user's, if any."""

    def __init__(self, stored: Stored, offset: float | None = None) -> None:
        self.shape, self._stored = stored.shape, stored
        pairs = [axis for axis, length in enumerate(self.shape) if length == 2]
        self.reim_axes: Sequence[int | None] = [None] if is_complex(stored.dtype) else pairs
        places = [(0.5 + n * _STRIDES[: len(self.shape)]) % 1 for n in range(_MOST_TRIES)]
        filled = (at for at in places if self._read(at, [1] * len(at)).item() not in (0, OFFSET))
        sides = [min(length, _PATCH_SIDE) for length in self.shape]
        while math.prod(sides) > (_PATCH_VALUES if stored.cost(sides) < _MOST_BYTES else 1 << 11):
            sides[sides.index(max(sides))] -= max(sides) // 3
        count = min(stored.cost(self.shape), _MOST_BYTES) // stored.cost(sides) or 1
        self._places = list(islice(filled, min(count + 2, _PLACES))) or places[:1]
        self._patches = np.stack([self._read(place, sides) for place in self._places[:count]])
        self.offset = evident_offset(self._patches) if offset is None else offset

    def patches(self, reim: int | None = None) -> np.ndarray:
        """Boxes of up to 64 values a side: (patch, *axes), with the `reim` axis joined and gone."""
        return self._joined(self._patches, None if reim is None else reim + 1)

    def has_unit_rows(self, row: Sequence[int], reim: int | None = None) -> bool:
        """Whether the values along these axes have unit norm wherever they are not blank."""
        whole = [length if axis in (*row, reim) else 1 for axis, length in enumerate(self.shape)]
        rows = (self._joined(self._read(place, whole), reim) for place in self._places)
        near = 0.03 < np.abs(self._patches).max() < 1.01  # which spares most files the reading
        return near and all(x.size > 1 and abs(np.linalg.norm(x) - 1) < 2e-3 for x in rows)

    def _read(self, place: np.ndarray, sides: Sequence[int]) -> np.ndarray:
        starts = (place * (np.subtract(self.shape, sides) + 1)).astype(int).tolist()
        box = (slice(start, start + side) for start, side in zip(starts, sides, strict=True))
        values = self._stored.read(tuple(box))
        values = as_complex(values) if values.dtype.names else values
        return np.where(np.isfinite(values), values, 0).astype(np.result_type(values, float))

    def _joined(self, values: np.ndarray, reim: int | None) -> np.ndarray:
        values = values if reim is None else as_complex(np.moveaxis(values, reim, -1))
        return values - self.offset * (1 + 1j if values.dtype.kind == "c" else 1)
