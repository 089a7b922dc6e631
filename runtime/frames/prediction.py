"""Channel prediction from a UE's own past: the method, with the NumPy reference for its steps.

A frame is taken to (delay, beam) cells. Few paths fall in each, so a cell's values follow a short
linear recursion in time. That is fitted by least squares, pooled over the UE's antennas and the
polarisations, which see the same paths.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from cbedge.runtime.frames.occupancy import cleared

TAPS = 4
FIT_MEMORY, ERROR_MEMORY = 0.9, 0.7  # for each frame
RIDGE, LEAST_RIDGE = 8.0, 1e-4  # times the noise power, and times a cell's own sum of squares
TIMING_STEPS = 16  # for each tap of delay
MOST_GROWTH = 4.0  # of a subcarrier's power, so that an unused one stays so
TINY = 1e-10  # beside a mean power of 1
_LEVEL_PULL = 0.1  # how fast the mean power returns to 1
_LEAST_LEAD = 0.05  # a forecast must explain this share of what keeping a frame misses
_MOST_BAND_CHANGE = 0.1  # if more subcarriers come into use or leave it, the past is no guide
_AMPLE_CELLS = 256  # with fewer, the weakest cells are less sure to hold only noise


class Fit(NamedTuple):
    """How a frame x agrees with a guess g, from their inner product on each subcarrier."""

    products: np.ndarray  # complex128 (subcarrier,): g^H x
    guess_power: float
    matched_power: float  # of x, along g on each subcarrier


class Errors(NamedTuple):
    """Over the cells. Each has a power p in this frame, and a running mean of its squared error."""

    mean: float  # in this frame
    floor: float  # the running means' harmonic mean, which all but ignores the few strong cells
    peakedness: float  # mean(p^2) / mean(p)^2


def padded_length(subcarriers: int) -> int:
    """The number of delays: the next length with no prime factor above 13."""
    length = subcarriers
    while (2 * 3 * 5 * 7 * 11 * 13) ** 14 % length:
        length += 1
    return length


class Prediction:
    """One UE's state. A back end may override the steps, which alone look into the arrays.

    Here those are (subcarrier or delay, beam, pool). Cells are on a scale of their own.
    basis: orthonormal (polarisation, beam, antenna).
    """

    _expected: np.ndarray  # the next frame's cells
    _next: np.ndarray  # the same by subcarrier

    def __init__(self, basis: np.ndarray, rx: int, subcarriers: int, ahead: int) -> None:
        self.rx, self._basis, self._subcarriers, self._ahead = rx, basis, subcarriers, ahead
        self._shape = (padded_length(subcarriers), basis.shape[1], rx * len(basis))
        self._size = math.prod(self._shape)
        self._band = np.ones(subcarriers, bool)
        self._restart()

    def _restart(self) -> None:
        self._clear()
        self._count, self._skipped, self._weight = 0, 0, 0.0
        self._advantage = self._usual_match = self._unexplained = 0.0
        # What each of the last frames foretold for `ahead` frames on, and that frame itself.
        self._forecasts: deque[tuple[np.ndarray, np.ndarray] | None] = deque(maxlen=self._ahead)

    def step(self, frame: np.ndarray, most_noise: float) -> np.ndarray:
        """The frame `ahead` frames on, at this one's scale, but with a phase and timing of its own.

        frame: complex64 (rx, subcarrier, antenna), whose powers float32 can hold.
        """
        x, powers = self._to_beams(frame)
        power, band = float(powers.sum()), powers > 0
        if np.count_nonzero(band != self._band) > _MOST_BAND_CHANGE * len(band):
            self._restart()
        self._band = band
        gain, turns = self._aligned(x, power)
        cells, expected = self._to_cells(x, gain, turns), self._expected
        self._weight = ERROR_MEMORY * self._weight + 1
        errors = self._update_errors(cells, 1 / self._weight)
        noise = min(errors.floor, most_noise * gain**2)
        self._ridge, self._skipped = RIDGE * noise + TINY, 0
        self._learn(cells, self._ridge)
        self._count += 1
        if self._count > 1:
            self._unexplained += self._share * (errors.mean - self._unexplained)
            self._next = self._by_subcarrier(self._expected)
            y = self._by_subcarrier(self._extrapolated()) if self._ahead > 1 else self._next
            self._forecasts.append((y, x))
        if self._advantage <= 0:  # as it always is with nothing ahead to foretell
            cleaned = self._cleaned(cells, expected, noise * self._trust(errors.peakedness))
            y = self._by_subcarrier(cleaned)
            if self._count == 1:
                self._expected, self._next = cleaned, y
        return self._to_antennas(y, 1 / gain, powers)

    def skip(self) -> None:
        """Let a frame's time pass with no frame. What was expected stands in for it."""
        self._skipped += 1
        if self._skipped > TAPS:
            self._restart()
        elif self._count > 1:
            self._learn(self._expected, self._ridge)
            self._next = self._by_subcarrier(self._expected)
            self._forecasts.append(None)

    def _aligned(self, x: np.ndarray, power: float) -> tuple[float, np.ndarray]:
        """The gain, and each subcarrier's turn, that take a receiver's jumps out of the frame."""
        if self._count:
            fit = self._fit(self._next, x)
            self._judge(x, fit, power)
        if not self._count:
            return math.sqrt(self._size / power), np.ones(self._subcarriers, complex)
        level = fit.guess_power / self._size + self._unexplained if self._count > 1 else 1.0
        gain = math.sqrt(max(level, TINY) ** (1 - _LEVEL_PULL) * self._size / power)
        return gain, self._turns(fit.products)

    def _judge(self, x: np.ndarray, fit: Fit, power: float) -> None:
        """Start afresh after a surprise. Otherwise score forecasts against just keeping a frame."""
        match = fit.matched_power / power
        if self._count > 2 and 1 - match > 2 * (1 - self._usual_match) + 0.05:
            self._restart()
        elif self._count > 1:
            self._usual_match += self._share * (match - self._usual_match)
        if 0 < self._ahead == len(self._forecasts) and self._forecasts[0]:
            forecast, kept = self._forecasts[0]
            foretold = fit if forecast is self._next else self._fit(forecast, x)
            missed = power - self._fit(kept, x).matched_power
            lead = (foretold.matched_power - power + (1 - _LEAST_LEAD) * missed) / power
            self._advantage = FIT_MEMORY * self._advantage + lead

    @property
    def _share(self) -> float:
        """The newest value's share in a running mean that leaves out the first frame."""
        return max(1 - ERROR_MEMORY, 1 / (self._count - 1))

    def _trust(self, peakedness: float) -> float:
        """How sure it is, from 0 to 1, that the weakest cells are noise.

        Noise alone has a peakedness of 1 + 1 / pool. So has a channel with paths everywhere, which
        must not be cleaned away.
        """
        pool = self._shape[2]
        contrast = min(max(peakedness / (1 + 1 / pool) - 1.3, 0.0), 1.0)
        return contrast * min(self._size / pool / _AMPLE_CELLS, 1.0)

    # The steps.

    def _clear(self) -> None:
        self._past = np.zeros((*self._shape, TAPS), complex)  # the latest first
        self._gram = np.zeros((*self._shape[:2], TAPS + 1, TAPS + 1), complex)
        self._errors = np.zeros(self._shape[:2])
        self._expected = self._next = np.zeros(self._shape, complex)

    def _to_beams(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The frame by subcarrier and beam, and each subcarrier's power."""
        x = np.tensordot(cleared(frame[None])[0], self._basis, (2, 2)).transpose(1, 3, 0, 2)
        x = x.reshape(-1, *self._shape[1:]).astype(complex)
        return x, _powers(x)

    def _fit(self, guess: np.ndarray, x: np.ndarray) -> Fit:
        products, powers = (guess.conj() * x).sum((1, 2)), _powers(guess)
        return Fit(products, powers.sum(), (np.abs(products) ** 2 / (powers + 1e-300)).sum())

    def _turns(self, products: np.ndarray) -> np.ndarray:
        """The phase ramp that makes the products' sum greatest, and real."""
        sums = np.abs(np.fft.fft(products, TIMING_STEPS * self._shape[0]))
        best = sums.argmax()
        before, peak, after = sums.take([best - 1, best, best + 1], mode="wrap")
        offset = (after - before) / (2 * (2 * peak - before - after) + 1e-4 * peak + 1e-300)
        turns = np.exp(-2j * np.pi * (best + offset) / len(sums) * np.arange(len(products)))
        return turns * np.exp(-1j * np.angle(products @ turns))

    def _to_cells(self, x: np.ndarray, gain: float, turns: np.ndarray) -> np.ndarray:
        return np.fft.ifft(x * (gain * turns)[:, None, None], self._shape[0], 0, "ortho")

    def _update_errors(self, cells: np.ndarray, share: float) -> Errors:
        errors, powers = (np.mean(np.abs(z) ** 2, 2) for z in (cells - self._expected, cells))
        self._errors += share * (errors - self._errors)
        floor = 1 / np.mean(1 / (self._errors + TINY))
        return Errors(errors.mean(), floor, np.mean(powers**2) / np.mean(powers) ** 2)

    def _learn(self, cells: np.ndarray, ridge: float) -> None:
        """Add the cells to the past, fit the taps anew, and set what is expected next."""
        series = np.concatenate([cells[..., None], self._past], 3)
        # The sums for later lags are those that earlier lags had a frame ago.
        self._gram[..., 1:, 1:] = self._gram[..., :-1, :-1]
        self._gram[..., 0, :] *= FIT_MEMORY
        self._gram[..., :1, :] += cells[:, :, None].conj() @ series
        self._gram[..., 0] = self._gram[..., 0, :].conj()
        loading = (ridge + LEAST_RIDGE * self._gram[..., 1:2, 1:2].real) * np.eye(TAPS)
        self._taps = np.linalg.solve(self._gram[..., 1:, 1:] + loading, self._gram[..., 1:, :1])
        self._past = series[..., :TAPS]
        self._expected = (self._past @ self._taps)[..., 0]

    def _extrapolated(self) -> np.ndarray:
        past = self._past
        for _ in range(self._ahead):
            past = np.concatenate([past @ self._taps, past[..., :-1]], 3)
        return past[..., 0]

    def _cleaned(self, cells: np.ndarray, expected: np.ndarray, noise: float) -> np.ndarray:
        """Drop the share of each cell's surprise that the noise accounts for."""
        return cells - (cells - expected) * np.minimum(1, noise / (self._errors + TINY))[..., None]

    def _by_subcarrier(self, cells: np.ndarray) -> np.ndarray:
        return np.fft.fft(cells, axis=0, norm="ortho")[: self._subcarriers]

    def _to_antennas(self, y: np.ndarray, scale: float, powers: np.ndarray) -> np.ndarray:
        scales = np.minimum(scale, np.sqrt(MOST_GROWTH * powers / (_powers(y) + 1e-300)))
        y = (y * scales[:, None, None]).reshape(*y.shape[:2], self.rx, -1)
        frame = np.tensordot(y, self._basis.conj(), ((1, 3), (1, 0))).swapaxes(0, 1)
        return frame.astype(np.complex64, order="C")


def _powers(x: np.ndarray) -> np.ndarray:
    return (np.abs(x) ** 2).sum((1, 2))
