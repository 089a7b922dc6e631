"""What every kind of codebook provides: its tables, and the NumPy reference that defines it."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames import FrameShape
from cbedge.runtime.limits import MAX_BITS, check_frame_shape, check_range

# A back end may differ from the reference only by a choice whose regret is at most this.
TIE = 1e-4
_FEATURES_AT_ONCE = 1 << 17

Graph = tuple[str, dict[str, np.ndarray]]  # nodes in ONNX's text syntax, and their constants


@dataclass(frozen=True, eq=False)
class Scheme(ABC):
    """Front end, encoder, search and decoder for one (subcarrier, antenna) shape.

    The attributes are what a `.cbk` file stores: numbers in its header, arrays as its tables.
    Everywhere `h` is complex (sample, subcarrier, antenna), finite and not blank, and `fields` is
    integer (sample, field), as in `Reports`.
    """

    kind: ClassVar[str]  # names this class in a file
    method: ClassVar[str]  # the design method that makes it

    subcarriers: int
    antennas: int
    bits: int

    def __post_init__(self) -> None:
        check_frame_shape(self.subcarriers, self.antennas)
        check_range("The number of bits", self.bits, MAX_BITS)

    @property
    def frame_shape(self) -> FrameShape:
        return FrameShape(self.subcarriers, self.antennas)

    @property
    def field_widths(self) -> list[int]:
        return [self.bits]

    @property
    def rows(self) -> int:
        """The encoder's input is (2, rows, antenna)."""
        return self.subcarriers

    @property
    @abstractmethod
    def feature_count(self) -> int:
        """The length of the encoder's output."""

    @abstractmethod
    def front_end(self, h: np.ndarray) -> np.ndarray:
        """The ONNX encoder's input: float64 (sample, 2, row, antenna), real then imaginary."""

    @abstractmethod
    def encoder(self, planes: np.ndarray) -> np.ndarray:
        """What the ONNX encoder computes: float64 (sample, feature)."""

    @abstractmethod
    def encoder_graph(self) -> Graph:
        """The same in ONNX, from `planes` to `features`, for one sample."""

    @abstractmethod
    def search(self, features: np.ndarray) -> np.ndarray:
        """The best fields for each row of the encoder's output."""

    @abstractmethod
    def regret(self, h: np.ndarray, fields: np.ndarray) -> np.ndarray:
        """How much worse each report is than the reference's, relative to that: (sample,)."""

    @abstractmethod
    def precoders(self, fields: np.ndarray) -> np.ndarray:
        """A new complex64 (sample, subcarrier, antenna) array with unit-norm rows."""

    def on_grid(self, subcarriers: int) -> "Scheme":
        """The same band on another number of subcarriers."""
        return replace(self, subcarriers=subcarriers)

    def stored(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def decoder_tables(self) -> dict[str, Any]:
        """All that a BS, or another program, needs to work out `precoders`."""
        return self.stored()

    def features(self, h: np.ndarray) -> np.ndarray:
        return self.encoder(self.front_end(h))

    def encode(self, h: np.ndarray) -> np.ndarray:
        """The right answer, in float64, that every back end is held to."""
        # A few frames at a time, since the features can be far larger than the frame.
        step = max(1, _FEATURES_AT_ONCE // self.feature_count)
        parts = (h[start : start + step] for start in range(0, len(h), step))
        return np.concatenate([self.search(self.features(part)) for part in parts])

    def _check_table(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
        table = getattr(self, name)
        if table.dtype != dtype or table.shape != shape:
            raise CbedgeError(
                f"Table '{name}' is {table.dtype} {table.shape}, not {np.dtype(dtype)} {shape}."
            )
        if table.dtype.kind in "fc" and not np.isfinite(table).all():
            raise CbedgeError(f"Table '{name}' is not finite.")


def split_planes(x: np.ndarray) -> np.ndarray:
    """Complex (sample, row, column) to real (sample, 2, row, column)."""
    return np.stack([x.real, x.imag], axis=1)
