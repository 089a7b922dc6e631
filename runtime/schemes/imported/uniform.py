"""The user's quantiser: equal cells over a range, the same for each of the latent's values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.schemes.imported.scheme import ImportedScheme

MAX_VALUE_BITS = 16
_FIELD_BITS = 60


@dataclass(frozen=True, eq=False)
class UniformScheme(ImportedScheme):
    """A value is sent as floor((value - low) / step), clipped, and decodes to that cell's middle.

    A field holds several values, the first in its highest bits, since joining fields takes time.
    """

    kind = "imported_uniform"

    low: float
    high: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not -1e30 < self.low < self.high < 1e30:
            raise CbedgeError(f"A range is finite and low first, not {self.low} to {self.high}.")
        count = self.feature_count
        if self.fewest_bits % count or self.width > MAX_VALUE_BITS:
            raise CbedgeError(
                f"The latent's {count} values cannot share {self.fewest_bits} bits equally, at 1 "
                f"to {MAX_VALUE_BITS} each. Give a multiple of {count}, or no range."
            )

    @property
    def width(self) -> int:
        """The bits of one value."""
        return self.fewest_bits // self.feature_count

    @property
    def step(self) -> float:
        return (self.high - self.low) / (1 << self.width)

    @property
    def values_per_field(self) -> int:
        return _FIELD_BITS // self.width

    @property
    def field_widths(self) -> list[int]:
        full = self.values_per_field * self.width
        return [min(full, left) for left in range(self.fewest_bits, 0, -full)]

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each value's field, and the number of bits below it there."""
        field, place = np.divmod(np.arange(self.feature_count), self.values_per_field)
        return field, np.array(self.field_widths)[field] - (place + 1) * self.width

    def search(self, features: np.ndarray) -> np.ndarray:
        levels = np.floor((features - self.low) / self.step).clip(0, (1 << self.width) - 1)
        starts = np.arange(0, self.feature_count, self.values_per_field)
        return np.add.reduceat(levels.astype(np.int64) << self._places[1], starts, axis=1)

    def latents(self, fields: np.ndarray) -> np.ndarray:
        field, shift = self._places
        levels = fields[:, field] >> shift & (1 << self.width) - 1
        return (self.low + (levels + 0.5) * self.step).astype(np.float32)

    def excess(self, features: np.ndarray, fields: np.ndarray) -> np.ndarray:
        chosen, least = (abs(features - self.latents(f)) for f in (fields, self.search(features)))
        return (chosen - least).max(1) / (np.linalg.norm(features, axis=1) + self.step)
