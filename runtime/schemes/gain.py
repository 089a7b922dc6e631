"""Beamforming gain: the UE names the beam w with the greatest w^H R w, which is its SGCS."""

from dataclasses import dataclass

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames.subbands import layer_directions, subband_edges, subband_rows
from cbedge.runtime.limits import MAX_SEARCH_BITS, check_range
from cbedge.runtime.metrics import row_power, subcarrier_weights
from cbedge.runtime.schemes.scheme import Graph, Scheme, Widths, split_planes


def scaled_subcarriers(h: np.ndarray) -> np.ndarray:
    """Give every occupied subcarrier the same power, a frame's total being 1: complex128."""
    return h * np.sqrt(subcarrier_weights(h))[..., None]


def matched_channels(h: np.ndarray) -> np.ndarray:
    """From frames with an rx axis, the single antenna that each subband's first layer matches."""
    edges = subband_edges(h.shape[2])
    return layer_directions(h, edges, 1)[:, 0].conj().repeat(np.diff(edges), axis=1)


def packed_covariance(planes: np.ndarray) -> np.ndarray:
    """Re R + Im R, flattened, where R[i, j] = sum_f conj(x[f, i]) * x[f, j] and x = a + jb.

    Re R is symmetric and Im R antisymmetric, so their sum a^T (a + b) + b^T (b - a) loses nothing.

    planes: real (sample, 2, subcarrier, antenna). Returns real (sample, antenna**2).
    """
    a, b = planes[:, 0], planes[:, 1]
    packed = a.swapaxes(1, 2) @ (a + b) + b.swapaxes(1, 2) @ (b - a)
    return packed.reshape(len(planes), -1)


def covariance_graph(edges: np.ndarray, antennas: int) -> Graph:
    """`packed_covariance` of each subband, as one batched product."""
    rows, inside = subband_rows(edges)
    constants = {"by_subband": np.array([*rows.shape, antennas], np.int64)}
    nodes = "real, imaginary = Split<axis = 1>(planes)"
    if not inside.all():  # rows of zeros bring the subbands to one length
        constants |= {"rows": rows.ravel(), "inside": inside.reshape(1, 1, -1, 1).astype("f4")}
        nodes = """
            gathered = Gather<axis = 2>(planes, rows)
            padded = Mul(gathered, inside)
            real, imaginary = Split<axis = 1>(padded)"""
    nodes += """
        a = Reshape(real, by_subband)
        b = Reshape(imaginary, by_subband)
        sum = Add(a, b)
        difference = Sub(b, a)
        right = Concat<axis = 1>(sum, difference)
        stacked = Concat<axis = 1>(a, b)
        left = Transpose<perm = [0, 2, 1]>(stacked)
        packed = MatMul(left, right)
        features = Flatten<axis = 0>(packed)"""
    return nodes, constants


def packed_projectors(beams: np.ndarray) -> np.ndarray:
    """w w^H packed as R is, so that w^H R w is a dot product: real (beam, antenna**2)."""
    outer = beams[:, :, None] * beams[:, None, :].conj()
    return (outer.real + outer.imag).reshape(len(beams), -1)


@dataclass(frozen=True, eq=False)
class GainScheme(Scheme):
    """One beam for the whole band. It ignores path loss, common phase, timing and geometry."""

    kind = method = "gain"

    beams: np.ndarray  # complex64 (2**bits, antenna), unit-norm rows

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("The number of bits in one search", self.bits, MAX_SEARCH_BITS)
        self._check_table("beams", np.complex64, (1 << self.bits, self.antennas))
        if not np.allclose(row_power(self.beams), 1, atol=1e-5):
            raise CbedgeError("Table 'beams' does not have unit-norm rows.")

    @property
    def feature_count(self) -> int:
        return self.antennas**2

    def combine(self, h: np.ndarray) -> np.ndarray:
        return matched_channels(h)

    def front_end(self, h: np.ndarray) -> np.ndarray:
        return split_planes(scaled_subcarriers(h))

    def encoder(self, planes: np.ndarray) -> np.ndarray:
        return packed_covariance(planes)

    def encoder_graph(self) -> Graph:
        return covariance_graph(np.array([0, self.subcarriers]), self.antennas)

    def gains(self, features: np.ndarray) -> np.ndarray:
        """w^H R w for every beam: float64 (sample, beam)."""
        # The dot product with `packed_projectors`, whose table would not fit at 256 antennas.
        c, d = self.beams.real.astype(float), self.beams.imag.astype(float)
        left, right = np.hstack([c, d]).reshape(-1, self.antennas), np.hstack([c - d, c + d])
        gains = np.empty((len(features), len(right)))
        for row, packed in enumerate(features.reshape(-1, self.antennas, self.antennas)):
            gains[row] = np.einsum("ka,ka->k", (left @ packed).reshape(right.shape), right)
        return gains

    def search(self, features: np.ndarray) -> np.ndarray:
        return self.gains(features).argmax(1, keepdims=True)

    def regret(self, h: np.ndarray, fields: np.ndarray, widths: Widths = None) -> np.ndarray:
        gains = self.gains(self.features(h))
        greatest = gains.max(1)
        return (greatest - gains[np.arange(len(h)), fields[:, 0]]) / np.maximum(greatest, 1e-12)

    def precoders(self, fields: np.ndarray) -> np.ndarray:
        return self.beams.take(fields, 0).repeat(self.subcarriers, axis=1)
