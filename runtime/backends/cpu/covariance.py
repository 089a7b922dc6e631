"""The `gain` front end and encoder in one pass: Re R + Im R = a^T (a + b) + b^T (b - a)."""

import numpy as np

from cbedge.runtime.backends.backend import HIGHEST_POWER, LOWEST_POWER
from cbedge.runtime.backends.cpu.buffers import scratch, widened, zeroed
from cbedge.runtime.backends.cpu.jit import allocating, inline, kernel
from cbedge.runtime.backends.cpu.occupancy import (
    measure_rows,
    no_powers,
    power_range,
    unused_power,
)
from cbedge.runtime.backends.cpu.product import ROWS, add_product
from cbedge.runtime.backends.cpu.simd import LANES, even_lanes, load, odd_lanes, splat, store
from cbedge.runtime.frames.occupancy import EMPTY_DEPTH

_LEAST_POWER, _UNKNOWN = np.float32(LOWEST_POWER * 2.0**-EMPTY_DEPTH), np.float32(-1)
_CHUNK = 32  # subcarriers whose operands stay in the first-level cache


@kernel
def covariance(frame: np.ndarray) -> tuple[np.ndarray, bool]:
    """The packed sum of conj(u)^T u over unit-norm subcarriers u, and if the frame is in range.

    The matrix is flat float32 (width, width), width being the antennas padded to whole vectors.
    """
    width = -(-frame.shape[1] // LANES) * LANES
    wide = widened(frame, width)
    packed, powers = zeroed(width * width), no_powers(len(frame))
    _accumulate(wide, frame.shape[1], powers, _UNKNOWN, packed)
    weakest, strongest = power_range(powers)
    if not LOWEST_POWER <= strongest <= HIGHEST_POWER:
        return packed, False
    # Which subcarriers are unused is known only now, so they are taken out again.
    unused = unused_power(wide.reshape(1, *wide.shape), powers, weakest, strongest)
    if unused >= weakest:
        _accumulate(wide, frame.shape[1], powers, unused, packed)
    return packed, True


@allocating
def _accumulate(
    frame: np.ndarray, antennas: int, powers: np.ndarray, unused: float, packed: np.ndarray
) -> None:
    """Measure and add every subcarrier, or subtract those with at most the `unused` power."""
    subcarriers, width = frame.shape
    left, right, weights = scratch(2 * _CHUNK * width), scratch(2 * _CHUNK * width), scratch(_CHUNK)
    rows = -(-antennas // ROWS) * ROWS
    most, sign = (np.float32(np.inf), 1) if unused == _UNKNOWN else (unused, -1)
    for start in range(0, subcarriers, _CHUNK):
        count, taken = min(_CHUNK, subcarriers - start), 0
        if unused == _UNKNOWN:
            measure_rows(frame, start, count, powers)
        chunk = powers[start:]
        for row in range(count):
            counts = (chunk[row] > _LEAST_POWER) & (chunk[row] <= most)
            weights[row] = np.float32(sign) / chunk[row] if counts else np.float32(0)
            taken += counts
        if taken:
            _prepare(frame, start, count, weights, left, right)
            upcoming = (start + count) * width
            add_product(packed, rows, width, left, 1, width, right, 2 * count, frame, upcoming, 4)


@inline
def _prepare(
    frame: np.ndarray,
    start: int,
    count: int,
    weights: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
) -> None:
    """For each subcarrier a + jb, rows a and b on the left, and weighted a + b and b - a."""
    width = frame.shape[1]
    for row in range(count):
        weight = splat(weights[row])
        for antenna in range(0, width, LANES):
            at, to = (start + row) * width + antenna, 2 * row * width + antenna
            low, high = load(frame, at), load(frame, at + LANES // 2)
            a, b = even_lanes(low, high), odd_lanes(low, high)
            store(left, to, a)
            store(left, to + width, b)
            store(right, to, (a + b) * weight)
            store(right, to + width, (b - a) * weight)
