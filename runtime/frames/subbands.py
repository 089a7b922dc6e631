"""Subbands, and the directions that stand for the channel in each.

`edges` is int32 (subband + 1,): subband t holds subcarriers edges[t] to edges[t + 1] - 1.
"""

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames.occupancy import cleared
from cbedge.runtime.limits import MAX_SUBBANDS

DEFAULT_SUBBANDS = 16
# 10 MHz at 15 kHz has 52 resource blocks, in subbands of 4: TS 38.214 Table 5.2.1.4-2.
_DEFAULT_SIZES = {52: 4}
# An eigenvector fades out towards this share of its subband's power, where rounding decides it.
FAINT_LAYER = 1e-5
POWER_STEPS = 3


def subband_edges(subcarriers: int, subband_size: int | None = None) -> np.ndarray:
    """Subbands of this size from subcarrier 0, the last perhaps shorter.

    With no size there are 16, or one per subcarrier, and k lies in floor(k * 16 / subcarriers).
    But 52 subcarriers are taken for resource blocks, and make 13 subbands of 4.
    """
    subband_size = _DEFAULT_SIZES.get(subcarriers) if subband_size is None else subband_size
    if subband_size is None:
        count = min(DEFAULT_SUBBANDS, subcarriers)
        return (-(-np.arange(count + 1) * subcarriers // count)).astype(np.int32)
    smallest = -(-subcarriers // MAX_SUBBANDS)
    if (
        not isinstance(subband_size, int | np.integer)
        or not smallest <= subband_size <= subcarriers
    ):
        raise CbedgeError(
            f"The subband size must be from {smallest} to {subcarriers} subcarriers for these "
            f"channels, not {subband_size!r}. Leave it out for the default."
        )
    return np.append(np.arange(0, subcarriers, subband_size), subcarriers).astype(np.int32)


def subband_rows(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each subband's subcarriers, padded to one length, and which are not padding."""
    rows = edges[:-1, None] + np.arange(np.diff(edges).max(), dtype=np.int32)
    inside = rows < edges[1:, None]
    return rows * inside, inside


def from_middle(subbands: int) -> np.ndarray:
    """Each subband's number, counted from the middle of the band."""
    return np.arange(subbands) - (subbands - 1) / 2


def leading_directions(packed: np.ndarray) -> np.ndarray:
    """e = R v / sqrt(v^H R v), so that |e^H w|^2 is close to w^H R w and never above it.

    v comes from power iteration, starting at the antenna with most power.

    packed: Re R + Im R, real (..., antenna, antenna). Returns complex (..., antenna), with zeros
    for an empty subband.
    """
    mirrored = packed.swapaxes(-1, -2)
    covariance = (packed + mirrored) / 2 + 0.5j * (packed - mirrored)
    strongest = packed.diagonal(0, -1, -2).argmax(-1)
    e = (np.arange(packed.shape[-1]) == strongest[..., None]).astype(covariance.dtype)
    for _ in range(POWER_STEPS):
        product = (covariance @ e[..., None])[..., 0]
        gain = (e.conj() * product).real.sum(-1, keepdims=True)
        e = product / np.sqrt(np.maximum(gain, 1e-30))
    return e


def eigenvectors(h: np.ndarray, edges: np.ndarray, layers: int) -> tuple[np.ndarray, np.ndarray]:
    """Each subband's best precoders, strongest first, and the share of its power that each gets.

    They are the eigenvectors of the sum of conj(h)^T h over its used subcarriers and UE antennas.

    h: complex (sample, rx, subcarrier, antenna), at a scale whose square its type can hold.
    Returns (sample, layer, subband, antenna) at unit norm, and real (sample, layer, subband).
    Past a subband's rank the share is about 0, and the vector is arbitrary or zero.
    """
    rows, inside = subband_rows(edges)
    x = (cleared(h)[:, :, rows] * inside[..., None]).swapaxes(1, 2)
    x = x.reshape(len(h), len(rows), h.shape[1] * rows.shape[1], h.shape[3])
    adjoint = x.conj().swapaxes(2, 3)
    few_rows = layers <= x.shape[2] < x.shape[3]  # then the smaller matrix has the same spectrum
    values, vectors = np.linalg.eigh(x @ adjoint if few_rows else adjoint @ x)
    tiny = np.finfo(values.dtype).tiny
    shares = values[..., : -layers - 1 : -1] / np.maximum(values.sum(2, keepdims=True), tiny)
    vectors = vectors[..., : -layers - 1 : -1]
    if few_rows:
        vectors = adjoint @ vectors
        vectors /= np.maximum(np.linalg.norm(vectors, axis=2, keepdims=True), tiny)
    return vectors.transpose(0, 3, 1, 2), np.maximum(shares, 0).swapaxes(1, 2)


def layer_directions(h: np.ndarray, edges: np.ndarray, layers: int) -> np.ndarray:
    """`eigenvectors` e, scaled so that a layer's SGCS is the sum of |e^H w|^2 over the subbands.

    One is zero in an empty subband, and where it is fainter than FAINT_LAYER.
    """
    vectors, shares = eigenvectors(h, edges, layers)
    sizes = np.diff(edges) * (shares[:, 0] > 0)
    weights = (sizes / sizes.sum(1, keepdims=True))[:, None] * (shares / FAINT_LAYER - 1).clip(0, 1)
    return vectors * np.sqrt(weights)[..., None]
