"""Subbands, and the one direction that stands for the channel in each.

`edges` is int32 (subband + 1,): subband t holds subcarriers edges[t] to edges[t + 1] - 1.
"""

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.limits import MAX_SUBBANDS

DEFAULT_SUBBANDS = 16
POWER_STEPS = 3


def subband_edges(subcarriers: int, subband_size: int | None = None) -> np.ndarray:
    """Subbands of this size from subcarrier 0, the last perhaps shorter.

    With no size there are 16, or one per subcarrier, and k lies in floor(k * 16 / subcarriers).
    """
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
            f"channels, not {subband_size!r}. Leave it out for {DEFAULT_SUBBANDS} subbands."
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
