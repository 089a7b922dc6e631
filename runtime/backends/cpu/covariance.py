"""The `gain` front end and encoder in one pass: Re R + Im R = a^T (a + b) + b^T (b - a)."""

import numpy as np

from cbedge.runtime.backends.backend import HIGHEST_POWER, LOWEST_POWER
from cbedge.runtime.backends.cpu.buffers import scratch, widened, zeroed
from cbedge.runtime.backends.cpu.jit import allocating, inline, kernel
from cbedge.runtime.backends.cpu.product import ROWS, add_product
from cbedge.runtime.backends.cpu.simd import (
    LANES,
    even_lanes,
    fma,
    lane_sum,
    load,
    odd_lanes,
    splat,
    store,
)
from cbedge.runtime.frames import EMPTY_SUBCARRIER

_CHUNK = 32  # subcarriers whose operands stay in the first-level cache


@kernel
def covariance(frame: np.ndarray) -> tuple[np.ndarray, bool]:
    """The packed sum of conj(u)^T u over unit-norm subcarriers u, and if the frame is in range.

    The matrix is flat float32 (width, width), width being the antennas padded to whole vectors.
    """
    width = -(-frame.shape[1] // LANES) * LANES
    wide = widened(frame, width)
    floor = LOWEST_POWER * EMPTY_SUBCARRIER
    while True:
        packed, weakest, strongest = _accumulate(wide, frame.shape[1], floor)
        in_range = LOWEST_POWER <= strongest <= HIGHEST_POWER
        floor = strongest * EMPTY_SUBCARRIER
        # What counts as empty is known only now, so a frame with faint residue takes two passes.
        if weakest > floor or not in_range:
            return packed, in_range


@allocating
def _accumulate(frame: np.ndarray, antennas: int, floor: float) -> tuple[np.ndarray, float, float]:
    subcarriers, width = frame.shape
    packed = zeroed(width * width)
    left, right, powers = scratch(2 * _CHUNK * width), scratch(2 * _CHUNK * width), scratch(_CHUNK)
    rows = -(-antennas // ROWS) * ROWS
    weakest, strongest = np.inf, 0.0
    for start in range(0, subcarriers, _CHUNK):
        count = min(_CHUNK, subcarriers - start)
        measure_rows(frame, start, count, powers)
        for row in range(count):
            power = powers[row]
            strongest = max(strongest, power if power == power else np.inf)
            weakest = min(weakest, power if power > floor else np.inf)
            powers[row] = np.float32(1) / power if power > floor else 0
        _prepare(frame, start, count, powers, left, right)
        upcoming = (start + count) * width
        add_product(packed, rows, width, left, 1, width, right, 2 * count, frame, upcoming, 4)
    return packed, weakest, strongest


@inline
def measure_rows(frame: np.ndarray, start: int, count: int, powers: np.ndarray) -> None:
    width = frame.shape[1]
    for row in range(count):
        total = splat(0)
        for at in range((start + row) * width, (start + row + 1) * width, LANES):
            low, high = load(frame, at), load(frame, at + LANES // 2)
            total = fma(low, low, fma(high, high, total))
        powers[row] = lane_sum(total)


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
