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
from cbedge.runtime.backends.cpu.simd import (
    LANES,
    even_lanes,
    greater,
    lane_max,
    load,
    odd_lanes,
    splat,
    store,
    where,
)
from cbedge.runtime.frames.occupancy import EMPTY_DEPTH

_LEAST_POWER = LOWEST_POWER * 2.0**-EMPTY_DEPTH
_CHUNK = 32  # subcarriers whose operands stay in the first-level cache


@kernel
def covariance(frame: np.ndarray) -> tuple[np.ndarray, bool]:
    """The packed sum of conj(u)^T u over unit-norm subcarriers u, and if the frame is in range.

    The matrix is flat float32 (width, width), width being the antennas padded to whole vectors.
    """
    width = -(-frame.shape[1] // LANES) * LANES
    wide = widened(frame, width)
    packed, powers = zeroed(width * width), no_powers(len(frame))
    _accumulate(wide, frame.shape[1], powers, True, (_LEAST_POWER, np.inf, 1.0), packed)
    weakest, strongest = power_range(powers)
    if not LOWEST_POWER <= strongest <= HIGHEST_POWER:
        return packed, False
    # Which subcarriers are unused is known only now. They come out again, unless they are most.
    unused = unused_power(wide.reshape(1, *wide.shape), powers, weakest, strongest)
    if unused >= weakest:
        change = (_LEAST_POWER, float(unused), -1.0)
        if 2 * np.count_nonzero(powers > unused) < np.count_nonzero(powers):
            packed, change = zeroed(width * width), (float(unused), np.inf, 1.0)
        _accumulate(wide, frame.shape[1], powers, False, change, packed)
    return packed, True


@allocating
def _accumulate(
    frame: np.ndarray,
    antennas: int,
    powers: np.ndarray,
    measure: bool,
    change: tuple[float, float, float],
    packed: np.ndarray,
) -> None:
    """change: (least, most, sign) adds the subcarriers with least < power <= most, times sign."""
    subcarriers, width = frame.shape
    left, right, weights = scratch(2 * _CHUNK * width), scratch(2 * _CHUNK * width), scratch(_CHUNK)
    rows = -(-antennas // ROWS) * ROWS
    least, most, sign = splat(change[0]), splat(change[1]), splat(change[2])
    for start in range(0, subcarriers, _CHUNK):
        count, taken = min(_CHUNK, subcarriers - start), 0
        if measure:
            measure_rows(frame, start, count, powers)
        for row in range(0, count, LANES):
            power = load(powers, start + row)
            power = where(greater(power, most), splat(0), power)
            store(weights, row, where(greater(power, least), sign / power, splat(0)))
            taken += lane_max(power) > change[0]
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
