"""Which subcarriers of a frame carry a channel.

Guard bands, a DC null and another UE's allocation hold zeros, a constant filler or a noise floor. A
floor differs from a fade in two ways. Its powers stand apart, where a fade passes through every
level on its way down. And it does not follow its neighbours' direction.
"""

import numpy as np

from cbedge.runtime.frames import row_power, with_rx

# A subcarrier's depth is the number of whole octaves of power below its frame's strongest.
EMPTY_DEPTH = 40  # 120 dB: zeros, plus round-off
FLOOR_DEPTH = 4  # a floor starts here at the highest
SUSPECT_DEPTH = 6  # and has a subcarrier at least this deep

# The crowding of a depth is the sum of (power at that depth / power)^2 over the subcarriers above
# it, divided by the number below. A fade has 1/3 or more. A few subcarriers need a wider gap.
MOST_CROWDING, FEW_SUBCARRIERS = 0.08, 8
MOST_COHERENCE = 0.35  # the mean squared cosine between a floor and its neighbours

_DEPTHS = np.arange(EMPTY_DEPTH)
_CROWDING = np.triu(4.0 ** (_DEPTHS[:, None] - _DEPTHS + 0.5), 1)


def occupied(h: np.ndarray) -> np.ndarray:
    """bool (sample, subcarrier), from frames with or without an rx axis."""
    h = with_rx(without_filler(h))
    power = row_power(h).sum(1)
    peak = power.max(1, keepdims=True, initial=0)
    used = power > peak * 2.0**-EMPTY_DEPTH
    suspects = (used & (power <= peak * 2.0**-SUSPECT_DEPTH)).any(1)
    if suspects.any():
        used[suspects] &= ~_floor(h[suspects], power[suspects], used[suspects])
    return used


def cleared(h: np.ndarray) -> np.ndarray:
    """The frames with zeros on their unused subcarriers. It is `h` itself if all are in use."""
    used = occupied(h)
    return h if used.all() else (with_rx(h) * used[:, None, :, None]).reshape(h.shape)


def without_filler(h: np.ndarray) -> np.ndarray:
    """Wi-Fi chips fill unused subcarriers, the first among them, with one value for all antennas.

    A broadside wave is so on every subcarrier, and stays.
    """
    frames = with_rx(h)
    first = frames[:, 0, 0]
    suspects = (first[:, 0] == first[:, -1]) & (first[:, 0] != 0)
    if h.shape[-1] == 1 or not suspects.any():
        return h
    filler = (frames == frames[..., :1]).all((1, 3))
    filler &= (suspects & filler[:, 0] & ~filler.all(1))[:, None]
    return (frames * ~filler[:, None, :, None]).reshape(h.shape) if filler.any() else h


def _floor(h: np.ndarray, power: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The subcarriers below each frame's least crowded depth, if they are a noise floor."""
    power = np.where(used, power, np.inf)
    depths = np.frexp(power.max(1, keepdims=True, where=used, initial=0) / power)[1] - 1
    places = depths + EMPTY_DEPTH * np.arange(len(h))[:, None]
    counts = np.bincount(places[used], minlength=EMPTY_DEPTH * len(h)).reshape(len(h), -1)
    below = counts[:, ::-1].cumsum(1)[:, ::-1]
    allowed = MOST_CROWDING * below * np.minimum(below / FEW_SUBCARRIERS, 1) ** 2
    room = (allowed / np.maximum(counts @ _CROWDING, 1e-30))[:, FLOOR_DEPTH:]
    floor = (depths >= FLOOR_DEPTH + room.argmax(1)[:, None]) & (room.max(1) > 1)[:, None]

    found = np.flatnonzero(floor.any(1))
    h, power, used = h[found].astype(np.complex128), power[found], used[found]
    pairs = (floor[found, 1:] | floor[found, :-1]) & used[:, 1:] & used[:, :-1]
    inner = np.einsum("nrfa,nrfa->nf", h[:, :, 1:], h[:, :, :-1].conj())
    # Squared, since a channel changes sign across a null.
    squares = (inner / power[:, 1:]) * (inner / power[:, :-1]) * pairs
    count = pairs.sum(1)
    beyond_chance = np.abs(squares).sum(1) - count / (h.shape[1] * h.shape[3])
    floor[found[np.maximum(np.abs(squares.sum(1)), beyond_chance) > MOST_COHERENCE * count]] = False
    return floor
