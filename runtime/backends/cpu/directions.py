"""Each subband's leading direction, straight from its subcarriers.

Three products with R cost less this way than forming R would.
"""

import numpy as np

from cbedge.runtime.backends.backend import HIGHEST_POWER, LOWEST_POWER
from cbedge.runtime.backends.cpu.buffers import scratch, widened
from cbedge.runtime.backends.cpu.jit import allocating, inline, kernel
from cbedge.runtime.backends.cpu.occupancy import (
    measure_rows,
    no_powers,
    power_range,
    unused_power,
)
from cbedge.runtime.backends.cpu.simd import (
    LANES,
    even_lanes,
    fma,
    lane_sum,
    load,
    load_splat,
    odd_lanes,
    splat,
    store,
    times_j,
)
from cbedge.runtime.frames.subbands import POWER_STEPS

_HALF = LANES // 2  # complex numbers in a vector


@kernel
def directions(frame: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, bool]:
    """`leading_directions` as complex64 (subband, antenna), and whether the frame is in range."""
    subcarriers, antennas = frame.shape
    width = -(-antennas // LANES) * LANES
    wide = widened(frame, width)
    weights, signals, y = no_powers(subcarriers), scratch(2 * subcarriers), scratch(2 * width)
    in_range = _weigh(wide.reshape(1, *wide.shape), weights)
    e = np.empty((len(edges) - 1, antennas), np.complex64)
    for subband in range(len(e)):
        rows = range(edges[subband], edges[subband + 1])
        antenna = _strongest_antenna(wide, rows, weights, y)
        for row in rows:
            signals[2 * row], signals[2 * row + 1] = (
                wide[row, antenna].real,
                wide[row, antenna].imag,
            )
        for step in range(POWER_STEPS):
            if step:
                _receive(wide, rows, y, signals)
            _combine(wide, rows, weights, signals, y)
        for antenna in range(antennas):
            e[subband, antenna] = complex(y[2 * antenna], -y[2 * antenna + 1])
    return e, in_range


@allocating
def _weigh(frame: np.ndarray, weights: np.ndarray) -> bool:
    """Set `subcarrier_weights`, and say if the strongest subcarrier's power is in range."""
    measure_rows(frame[0], 0, frame.shape[1], weights)
    weakest, strongest = power_range(weights)
    floor, occupied = unused_power(frame, weights, weakest, strongest), 0
    for row in range(len(weights)):
        occupied += weights[row] > floor
    share = np.float32(1 / max(occupied, 1))
    for row in range(len(weights)):
        weights[row] = share / weights[row] if weights[row] > floor else np.float32(0)
    return LOWEST_POWER <= float(strongest) <= HIGHEST_POWER


@inline
def _strongest_antenna(
    frame: np.ndarray, rows: range, weights: np.ndarray, powers: np.ndarray
) -> int:
    width = frame.shape[1]
    for antenna in range(0, width, LANES):
        low_sum = high_sum = splat(0)
        for row in rows:
            at, weight = row * width + antenna, load_splat(weights, row)
            low, high = load(frame, at), load(frame, at + _HALF)
            low_sum, high_sum = fma(low * weight, low, low_sum), fma(high * weight, high, high_sum)
        store(powers, antenna, even_lanes(low_sum, high_sum) + odd_lanes(low_sum, high_sum))
    strongest, greatest = 0, powers[0]
    for antenna in range(width):
        if powers[antenna] > greatest:
            strongest, greatest = antenna, powers[antenna]
    return strongest


@inline
def _receive(frame: np.ndarray, rows: range, y: np.ndarray, signals: np.ndarray) -> None:
    """What each subcarrier receives from the beam v = conj(y)."""
    width = frame.shape[1]
    for row in rows:
        real = imag = splat(0)
        for antenna in range(0, width, _HALF):
            h, beam = load(frame, row * width + antenna), load(y, 2 * antenna)
            real, imag = fma(h, beam, real), fma(h, times_j(beam), imag)
        signals[2 * row], signals[2 * row + 1] = lane_sum(real), lane_sum(imag)


@inline
def _combine(
    frame: np.ndarray, rows: range, weights: np.ndarray, signals: np.ndarray, y: np.ndarray
) -> None:
    """y = conj(R v) / sqrt(v^H R v), from what the subcarriers receive from v."""
    width = frame.shape[1]
    gain = 0.0
    for row in rows:
        real, imag = signals[2 * row], signals[2 * row + 1]
        signals[2 * row], signals[2 * row + 1] = weights[row] * real, weights[row] * imag
        gain += signals[2 * row] * real + signals[2 * row + 1] * imag
    scale = splat(1 / np.sqrt(max(gain, 1e-30)))
    for antenna in range(0, width, LANES):
        low_real = low_imag = high_real = high_imag = splat(0)
        for row in rows:
            at = row * width + antenna
            low, high = load(frame, at), load(frame, at + _HALF)
            by_real, by_imag = load_splat(signals, 2 * row), load_splat(signals, 2 * row + 1)
            low_real, low_imag = fma(low, by_real, low_real), fma(low, by_imag, low_imag)
            high_real, high_imag = fma(high, by_real, high_real), fma(high, by_imag, high_imag)
        store(y, 2 * antenna, (low_real - times_j(low_imag)) * scale)
        store(y, 2 * antenna + LANES, (high_real - times_j(high_imag)) * scale)
