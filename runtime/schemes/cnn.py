"""The published method: 2D-DFT, CNN1, least squared distance, and a CNN2-decoded codeword."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.limits import MAX_SEARCH_BITS, check_range
from cbedge.runtime.metrics import scale_to_unit_rows
from cbedge.runtime.schemes.scheme import Graph, Scheme, Widths, split_planes

MAX_TAPS = 32
MAX_CNN_ANTENNAS = 128  # CNN2's fully connected layer grows with the square
LEAKY_SLOPE = 0.3


def check_cnn_sizes(antennas: int, bits: int) -> None:
    check_range("For method cnn, the number of bits", bits, MAX_SEARCH_BITS)
    check_range("For method cnn, the number of antennas", antennas, MAX_CNN_ANTENNAS)


def tap_count(subcarriers: int) -> int:
    return min(MAX_TAPS, subcarriers)


def tap_on_grid(tap: int, subcarriers: int, other: int) -> int:
    """The same delay on another number of subcarriers. The upper half of the taps are negative."""
    return (tap - subcarriers * (2 * tap > subcarriers)) % other


def delay_basis(subcarriers: int, first_tap: int, count: int | None = None) -> np.ndarray:
    """exp(j 2 pi f t / N) for each kept tap t and subcarrier f: complex128 (tap, subcarrier)."""
    taps = first_tap + np.arange(count or tap_count(subcarriers))
    return np.exp(2j * np.pi / subcarriers * (np.outer(taps, np.arange(subcarriers)) % subcarriers))


def combine_antennas(h: np.ndarray) -> np.ndarray:
    """sum_r conj(u[r]) * h[r], for the unit u that keeps most power over the band.

    The first u[r] with |u[r]|^2 > 0.4 / rx is real and positive. A frame whose power its type
    cannot hold gives NaN. (sample, rx, subcarrier, antenna) to (sample, subcarrier, antenna).
    """
    rows = h.reshape(*h.shape[:2], -1)
    with np.errstate(all="ignore"):
        gram = rows @ rows.conj().swapaxes(1, 2)
        power = np.einsum("nrr->n", gram).real
        usable = np.isfinite(power) & (power > 1e10 * np.finfo(power.dtype).tiny)
        u = np.linalg.eigh(np.where(usable[:, None, None], gram, 1))[1][:, None, :, -1]
        anchor = np.take_along_axis(u, (abs(u) ** 2 > 0.4 / h.shape[1]).argmax(2)[..., None], 2)
        weights = np.where(usable[:, None, None], u.conj() * anchor / abs(anchor), np.nan)
        return (weights @ rows).reshape(len(h), *h.shape[2:])


def delay_angle(h: np.ndarray, first_tap: int, count: int | None = None) -> np.ndarray:
    """The kept taps of each sample's 2D-DFT, at unit norm: real (sample, 2, tap, angle).

    x[t, b] = sum_f sum_a h[f, a] * exp(j 2 pi f (first_tap + t) / N) * exp(-j 2 pi a b / A)
    """
    x = np.fft.fft(delay_basis(h.shape[1], first_tap, count) @ h, axis=2)
    norm = np.linalg.norm(x, axis=(1, 2), keepdims=True)
    return split_planes(x / np.where(norm > 0, norm, 1))


def cnn1(planes: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """LeakyReLU(conv3x3(0.5 + x / 2) + bias), zero-padded and flattened to (sample, feature)."""
    padded = np.pad(0.5 + planes / 2, ((0, 0), (0, 0), (1, 1), (1, 1)))
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    maps = np.einsum("nitaxy,oixy->nota", patches, weight, optimize=True) + bias[:, None, None]
    return np.where(maps > 0, maps, LEAKY_SLOPE * maps).reshape(len(planes), -1)


def round_centroids(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Real (K, D) as int8 (K, D) and a positive float32 scale for each row."""
    scales = np.maximum(np.abs(offsets).max(1) / 127, 1e-12).astype(np.float32)
    return np.rint(offsets / scales[:, None]).astype(np.int8), scales


@dataclass(frozen=True, eq=False)
class CnnScheme(Scheme):
    """Centroid k is `origin + centroid_scales[k] * centroids[k]`, in CNN1's output space.

    The centroids were rounded to int8 at design time, so the rounded table is the codebook and
    a search that reads it is exact. With K = 2**bits and D = 2 * taps * antennas:
    """

    kind = method = "cnn"

    first_tap: int  # the delay window starts here and wraps round
    conv_weight: np.ndarray  # float32 (2, 2, 3, 3), with batch norm folded in
    conv_bias: np.ndarray  # float32 (2,)
    centroids: np.ndarray  # int8 (K, D)
    centroid_scales: np.ndarray  # float32 (K,), positive
    codewords: np.ndarray  # float16 (K, tap, antenna, real and imaginary): decoded channels

    def __post_init__(self) -> None:
        super().__post_init__()
        check_cnn_sizes(self.antennas, self.bits)
        check_range("The first tap, counted from 1,", self.first_tap + 1, self.subcarriers)
        size = 1 << self.bits
        self._check_table("conv_weight", np.float32, (2, 2, 3, 3))
        self._check_table("conv_bias", np.float32, (2,))
        self._check_table("centroids", np.int8, (size, self.feature_count))
        self._check_table("centroid_scales", np.float32, (size,))
        self._check_table("codewords", np.float16, (size, self.taps, self.antennas, 2))
        tables = (self.conv_weight, self.conv_bias, self.centroid_scales)
        if self.centroid_scales.min() <= 0 or max(np.abs(each).max() for each in tables) > 1e6:
            raise CbedgeError("A weight or a centroid's scale is out of range.")

    @property
    def taps(self) -> int:
        return tap_count(self.subcarriers)

    rows = taps

    @property
    def feature_count(self) -> int:
        return 2 * self.taps * self.antennas

    @cached_property
    def origin(self) -> np.ndarray:
        """CNN1's output for a zero channel, (D,). Measured from here, a query is sparse."""
        return self.encoder(np.zeros((1, 2, self.taps, self.antennas)))[0]

    @cached_property
    def energies(self) -> np.ndarray:
        """Each centroid's squared distance from the origin: float64 (K,)."""
        squares = np.einsum("kd,kd->k", self.centroids, self.centroids, dtype=np.int32)
        return squares * self.centroid_scales.astype(np.float64) ** 2

    @cached_property
    def _offsets(self) -> np.ndarray:
        return self.centroids * self.centroid_scales[:, None].astype(np.float64)

    @cached_property
    def _basis(self) -> np.ndarray:
        basis = delay_basis(self.subcarriers, self.first_tap).T
        return np.hstack([basis.real, basis.imag]).astype(np.float32, "C")

    def combine(self, h: np.ndarray) -> np.ndarray:
        return combine_antennas(h)

    def front_end(self, h: np.ndarray) -> np.ndarray:
        return delay_angle(h, self.first_tap)

    def encoder(self, planes: np.ndarray) -> np.ndarray:
        return cnn1(planes, self.conv_weight, self.conv_bias)

    def encoder_graph(self) -> Graph:
        nodes = f"""
            halved = Mul(planes, half)
            image = Add(halved, half)
            maps = Conv<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(image, weight, bias)
            activated = LeakyRelu<alpha = {LEAKY_SLOPE}>(maps)
            features = Flatten(activated)"""
        half = np.full((1, 1, 1, 1), 0.5, np.float32)
        return nodes, {"half": half, "weight": self.conv_weight, "bias": self.conv_bias}

    def distances(self, features: np.ndarray) -> np.ndarray:
        """Squared distance to every centroid: float64 (sample, K)."""
        query = features - self.origin
        return (query**2).sum(1, keepdims=True) - 2 * query @ self._offsets.T + self.energies

    def search(self, features: np.ndarray) -> np.ndarray:
        return self.distances(features).argmin(1, keepdims=True)

    def regret(self, h: np.ndarray, fields: np.ndarray, widths: Widths = None) -> np.ndarray:
        distances = self.distances(self.features(h))
        least = distances.min(1)
        return (distances[np.arange(len(h)), fields[:, 0]] - least) / np.maximum(least, 1e-12)

    def precoders(self, fields: np.ndarray) -> np.ndarray:
        """conj(g) / |g|, with g[f] = sum_t codeword[t] * exp(-j 2 pi f (first_tap + t) / N)."""
        taps = _as_complex(self.codewords.take(fields[:, 0], 0)).conj()
        # As a real product, since NumPy's loops can run at a third of their speed after cgemm.
        rows = np.concatenate([taps, 1j * taps], axis=1).view(np.float32)
        return scale_to_unit_rows((self._basis @ rows).view(np.complex64))

    def on_grid(self, subcarriers: int) -> "CnnScheme":
        if tap_count(subcarriers) != self.taps:
            raise CbedgeError(f"Method cnn changes grids only from {MAX_TAPS} subcarriers up.")
        first_tap = tap_on_grid(self.first_tap, self.subcarriers, subcarriers)
        return replace(self, subcarriers=subcarriers, first_tap=first_tap)

    def decoder_tables(self) -> dict[str, Any]:
        sizes = {name: size for name, size in self.stored().items() if np.ndim(size) == 0}
        return sizes | {"codewords": _as_complex(self.codewords)}


def _as_complex(parts: np.ndarray) -> np.ndarray:
    return parts.astype(np.float32).view(np.complex64)[..., 0]
