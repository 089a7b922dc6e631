"""What every kind of codebook provides: its tables, and the NumPy reference that defines it."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames import FrameShape, with_rx
from cbedge.runtime.frames.subbands import subband_edges
from cbedge.runtime.limits import (
    MAX_PAYLOAD_BITS,
    MAX_RANK,
    MAX_SEARCH_BITS,
    check_frame_shape,
    check_range,
)
from cbedge.runtime.report import Reports

# A back end may differ from the reference only by a choice whose regret is at most this.
TIE = 1e-4
_FEATURES_AT_ONCE = 1 << 17

Widths = np.ndarray | None  # as `Scheme.report_widths` gives them
Graph = tuple[str, dict[str, np.ndarray]]  # nodes in ONNX's text syntax, and their constants


@dataclass(frozen=True, eq=False)
class Scheme(ABC):
    """Front end, encoder, search and decoder for one (subcarrier, antenna) shape.

    The attributes are what a `.cbk` file stores: numbers in its header, arrays as its tables.
    Everywhere `h` is finite frames, none blank, with or without an rx axis, and `fields` is
    integer (sample, field), as in `Reports`. Unless `widths` says otherwise, a report is of rank 1
    and of all the codebook's bits.
    """

    kind: ClassVar[str]  # names this class in a file
    method: ClassVar[str]  # the design method that makes it

    subcarriers: int
    antennas: int
    bits: int

    def __post_init__(self) -> None:
        check_frame_shape(self.subcarriers, self.antennas)
        check_range("The number of bits", self.bits, MAX_PAYLOAD_BITS)

    @property
    def frame_shape(self) -> FrameShape:
        return FrameShape(self.subcarriers, self.antennas)

    @property
    def field_widths(self) -> list[int]:
        return [self.bits]

    @property
    def rank(self) -> int:
        """The most layers in a report."""
        return 1

    @property
    def fewest_bits(self) -> int:
        """For each layer of a report."""
        return self.bits

    @property
    def subband_edges(self) -> np.ndarray:
        """Where the eigenvectors are taken, for a UE with several antennas."""
        return subband_edges(self.subcarriers)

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

    def encoder_graph(self) -> Graph:
        """The same in ONNX, from `planes` to `features`, for one sample."""
        raise NotImplementedError(self.kind)

    @abstractmethod
    def search(self, features: np.ndarray) -> np.ndarray:
        """The best fields for each row of the encoder's output."""

    @abstractmethod
    def regret(self, h: np.ndarray, fields: np.ndarray, widths: Widths = None) -> np.ndarray:
        """How much worse each report is than the reference's, relative to that: (sample,)."""

    @abstractmethod
    def precoders(self, fields: np.ndarray) -> np.ndarray:
        """A new complex64 (sample, subcarrier, antenna) array with unit-norm rows."""

    def decode(self, reports: Reports) -> np.ndarray:
        """New orthonormal layers, (sample, layer, subcarrier, antenna), and zeros past a rank."""
        return self.precoders(reports.fields)[:, None]

    def combine(self, h: np.ndarray) -> np.ndarray:
        """(sample, rx, subcarrier, antenna) as the one antenna that the front end takes."""
        raise NotImplementedError(self.kind)

    def check_request(self, rank: int | None, bits: int | None, tracked: bool = False) -> None:
        """Refuse a rank or a size that no report of this codebook has. None is the default."""
        rank, bits = 1 if rank is None else rank, self.bits if bits is None else bits
        if not isinstance(rank, int | np.integer) or not isinstance(bits, int | np.integer):
            raise CbedgeError(f"rank and bits must be whole numbers, not {rank!r} and {bits!r}.")
        if not 1 <= rank <= self.rank:
            raise CbedgeError(
                f"This codebook's rank is {self.rank}, so a report cannot have rank {rank}. "
                f"A codebook can be designed for ranks up to {MAX_RANK}."
            )
        if tracked and self.bits == self.fewest_bits:
            raise CbedgeError(
                f"Tracking needs a codebook of method gain beyond {MAX_SEARCH_BITS} bits."
            )
        if bits != self.bits == self.fewest_bits:
            raise CbedgeError(
                f"This codebook's reports all have {self.bits} bits, not {bits}. Only method gain "
                f"beyond {MAX_SEARCH_BITS} bits has shorter ones."
            )
        fewest = rank * self.fewest_bits + tracked
        if not fewest <= bits <= self.bits:
            raise CbedgeError(
                f"{bits} bits are too {'many' if bits > self.bits else 'few'} for rank {rank}: "
                f"this codebook takes from {fewest} to {self.bits}{' when it tracks' * tracked}."
            )

    def report_widths(self, rank: int, bits: int) -> np.ndarray:
        """The bits of each field in a report that `check_request` allows: int64 (layer, field)."""
        return np.array([self.field_widths])

    def on_grid(self, subcarriers: int) -> "Scheme":
        """The same band on another number of subcarriers."""
        return replace(self, subcarriers=subcarriers)

    def stored(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def decoder_tables(self) -> dict[str, Any]:
        """All that a BS, or another program, needs to work out `precoders`."""
        return self.stored()

    def features(self, h: np.ndarray) -> np.ndarray:
        h = with_rx(h).astype(np.complex128)
        return self.encoder(self.front_end(self.combine(h) if h.shape[1] > 1 else h[:, 0]))

    def encode(self, h: np.ndarray, widths: Widths = None) -> np.ndarray:
        """The right answer, in float64, that every back end is held to."""
        return np.concatenate([self.search(self.features(each)) for each in self._few_at_a_time(h)])

    def _few_at_a_time(self, h: np.ndarray) -> Iterator[np.ndarray]:
        """The features can be far larger than the frames."""
        step = max(1, _FEATURES_AT_ONCE // self.feature_count)
        return (h[start : start + step] for start in range(0, len(h), step))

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
