"""The predictor's steps as kernels: here those that work by subcarrier, and the class for all.

A frame in beams is flat (subcarrier, rx, polarisation, vector of beams, part, lane), with rows of
zeros to pad it.
"""

import cmath

import numpy as np

from cbedge.runtime.backends.cpu import cell_fit
from cbedge.runtime.backends.cpu.buffers import padded, round_up, scratch, table, zeroed
from cbedge.runtime.backends.cpu.compiled import Direct
from cbedge.runtime.backends.cpu.complex_lanes import (
    get,
    plus_inner,
    plus_product,
    power,
    put,
    zero,
)
from cbedge.runtime.backends.cpu.jit import inline, kernel
from cbedge.runtime.backends.cpu.occupancy import cleared
from cbedge.runtime.backends.cpu.product import ROWS, add_product
from cbedge.runtime.backends.cpu.row_dft import RowDft, row_dft, transformed
from cbedge.runtime.backends.cpu.simd import LANES, lane_sum, splat, store
from cbedge.runtime.frames.prediction import (
    MOST_GROWTH,
    TAPS,
    TIMING_STEPS,
    Errors,
    Fit,
    Prediction,
    padded_length,
)


@inline
def _row_power(x: np.ndarray, row: int, entries: int) -> float:
    total = splat(0)
    for at in range(row * entries, (row + 1) * entries):
        total = total + power(get(x, at))
    return np.float64(lane_sum(total))


@kernel
def _to_beams(frame: np.ndarray, matrix: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """matrix: (2 * antenna, a row's floats)."""
    (rx, subcarriers, _), (depth, width), used = frame.shape, matrix.shape, cleared(frame)
    left, x = zeroed(rows * depth), zeroed(rows * width)
    for row in range(subcarriers * rx):
        source, target = used[row % rx, row // rx], left[row * depth : (row + 1) * depth]
        for a in range(len(source)):
            target[2 * a], target[2 * a + 1] = source[a].real, source[a].imag
    add_product(x, rows, width, left, depth, 1, matrix, depth, matrix, 0, 0)
    powers = np.empty(subcarriers)
    for f in range(subcarriers):
        powers[f] = _row_power(x, f, rx * width // (2 * LANES))
    return x, powers


@kernel
def _to_antennas(
    y: np.ndarray, scale: float, powers: np.ndarray, matrix: np.ndarray, frame: np.ndarray
) -> None:
    (rx, subcarriers, parts), (depth, width) = frame.shape, matrix.shape
    rows = -(-subcarriers * rx // ROWS) * ROWS
    out = zeroed(rows * width)
    add_product(out, rows, width, y, depth, 1, matrix, depth, matrix, 0, 0)
    for f in range(subcarriers):
        own = _row_power(y, f, rx * depth // (2 * LANES))
        factor = np.float32(min(scale, np.sqrt(MOST_GROWTH * powers[f] / (own + 1e-300))))
        for r in range(rx):
            source, target = out[(f * rx + r) * width :], frame[r, f]
            for i in range(parts):
                target[i] = factor * source[i]


@kernel
def _fit(
    guess: np.ndarray, x: np.ndarray, subcarriers: int, entries: int
) -> tuple[np.ndarray, float, float]:
    products, total, matched = np.empty(subcarriers, np.complex128), 0.0, 0.0
    for f in range(subcarriers):
        inner = zero()
        for at in range(f * entries, (f + 1) * entries):
            inner = plus_inner(inner, get(guess, at), get(x, at))
        real, imag = np.float64(lane_sum(inner[0])), np.float64(lane_sum(inner[1]))
        products[f], own = complex(real, imag), _row_power(guess, f, entries)
        total, matched = total + own, matched + (real * real + imag * imag) / (own + 1e-300)
    return products, total, matched


@kernel
def _turns(products: np.ndarray, fractions: np.ndarray, dft: RowDft) -> np.ndarray:
    """The lanes hold the fractions of a tap, so one short DFT tries every delay."""
    entries, ramps, largest = TIMING_STEPS // LANES, zeroed(len(fractions)), 1e-300
    for value in products:
        largest = max(largest, abs(value.real), abs(value.imag))
    for at in range(len(products) * entries):
        value = products[at // entries]
        z = splat(value.real / largest), splat(value.imag / largest)
        put(ramps, at, plus_product(zero(), z, get(fractions, at)))
    spectrum, sums = transformed(ramps, entries, dft, 1), scratch(len(ramps) // 2)
    for at in range(len(sums) // LANES):
        store(sums, at * LANES, power(get(spectrum, at)))
    best, greatest = 0, sums[0]
    for at, each in enumerate(sums):
        if each > greatest:
            best, greatest = at, each
    before, after = np.sqrt(sums[best - 1]), np.sqrt(sums[(best + 1) % len(sums)])
    peak = np.sqrt(greatest)
    offset = (after - before) / (2 * (2 * peak - before - after) + 1e-4 * peak + 1e-300)
    step = cmath.exp(-2j * np.pi * (best + offset) / len(sums))
    turns, turn, total = np.empty_like(products), 1 + 0j, 0j
    for f, value in enumerate(products):
        turns[f], total, turn = turn, total + value * turn, turn * step
    back = cmath.exp(-1j * cmath.phase(total))
    for f in range(len(turns)):
        turns[f] *= back
    return turns


@kernel
def _to_cells(
    x: np.ndarray, gain: float, turns: np.ndarray, entries: int, dft: RowDft
) -> np.ndarray:
    aligned = scratch(len(x))
    for f, turn in enumerate(turns):
        factor = splat(gain * turn.real), splat(gain * turn.imag)
        for at in range(f * entries, (f + 1) * entries):
            put(aligned, at, plus_product(zero(), factor, get(x, at)))
    aligned[2 * len(turns) * entries * LANES :] = 0
    return transformed(aligned, entries, dft, -1)


@kernel
def _by_subcarrier(cells: np.ndarray, entries: int, dft: RowDft) -> np.ndarray:
    return transformed(cells, entries, dft, 1)


_KERNELS = _to_beams, _to_antennas, _fit, _turns, _to_cells, _by_subcarrier
to_beams, to_antennas, fit, turns, to_cells, by_subcarrier = map(Direct, _KERNELS)
update_errors, clean = Direct(cell_fit.update_errors), Direct(cell_fit.clean)
learn, extrapolate = Direct(cell_fit.learn), Direct(cell_fit.extrapolate)


class CpuPrediction(Prediction):
    def __init__(self, basis: np.ndarray, rx: int, subcarriers: int, ahead: int) -> None:
        polarisations, beams, antennas = basis.shape
        delays, vectors = padded_length(subcarriers), -(-beams // LANES)
        self._layout = (delays, rx * polarisations, vectors)
        self._entries, self._rows = rx * polarisations * vectors, round_up(delays * rx, ROWS)
        self._dft, self._is_beam = row_dft(delays), table(padded(np.ones(beams)))

        # Real and imaginary inputs, by each output in `get`'s order.
        columns = padded(basis, 1).transpose(2, 0, 1)[:, None] * np.array([1, 1j])[:, None, None]
        matrix = _as_entries(columns).reshape(2 * antennas, -1)
        self._forward, self._back = table(matrix), table(padded(matrix.T))
        steps = np.outer(np.arange(delays), np.arange(TIMING_STEPS)) / (TIMING_STEPS * delays)
        self._fractions = table(_as_entries(np.exp(-2j * np.pi * steps)).ravel())
        super().__init__(basis, rx, subcarriers, ahead)

    def _clear(self) -> None:
        cells = self._layout[0] * self._layout[2] * LANES
        self._expected = self._next = table(np.zeros(self._rows * self._forward.shape[1]))
        self._frames = (self._expected,) * TAPS
        self._gram = table(np.zeros(2 * cell_fit.SIDE**2 * cells))
        self._taps, self._errors = table(np.zeros(2 * TAPS * cells)), table(np.zeros(cells))

    def _to_beams(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return to_beams(frame, self._forward, self._rows)

    def _fit(self, guess: np.ndarray, x: np.ndarray) -> Fit:
        return Fit(*fit(guess, x, self._subcarriers, self._entries))

    def _turns(self, products: np.ndarray) -> np.ndarray:
        return turns(products, self._fractions, self._dft)

    def _to_cells(self, x: np.ndarray, gain: float, turns: np.ndarray) -> np.ndarray:
        return to_cells(x, gain, turns, self._entries, self._dft)

    def _update_errors(self, cells: np.ndarray, share: float) -> Errors:
        state = self._expected, self._errors, self._is_beam
        total, inverses, powers, squares = update_errors(cells, *state, share, self._layout)
        count = self._shape[0] * self._shape[1]
        return Errors(total / count, count / inverses, count * squares / powers**2)

    def _learn(self, cells: np.ndarray, ridge: float) -> None:
        self._expected = learn(cells, self._frames, self._gram, self._taps, ridge, self._layout)
        self._frames = (cells, *self._frames[:-1])

    def _extrapolated(self) -> np.ndarray:
        return extrapolate(self._frames, self._taps, self._ahead, self._layout)

    def _cleaned(self, cells: np.ndarray, expected: np.ndarray, noise: float) -> np.ndarray:
        return clean(cells, expected, self._errors, noise, self._layout)

    def _by_subcarrier(self, cells: np.ndarray) -> np.ndarray:
        return by_subcarrier(cells, self._entries, self._dft)

    def _to_antennas(self, y: np.ndarray, scale: float, powers: np.ndarray) -> np.ndarray:
        frame = np.empty((self.rx, self._subcarriers, self._basis.shape[2]), np.complex64)
        to_antennas(y, scale, powers, self._back, frame.view(np.float32))
        return frame


def _as_entries(values: np.ndarray) -> np.ndarray:
    """Complex (..., lanes' multiple) as real (..., entry, part, lane)."""
    lanes = values.reshape(*values.shape[:-1], -1, LANES)
    return np.stack([lanes.real, lanes.imag], -2)
