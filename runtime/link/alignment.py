"""Where the frames of a raw stream really start, as far as its values show.

A channel changes little from one subcarrier to the next, but breaks at the end of its band. In a
stream that has slipped, the break lies inside the frames, and their ends join smoothly. A UE that
stands still may have no break, but then its frames are shifted copies of its earlier ones.

All of this is on the bytes of consecutive frames, and only proposes: the codebook decides.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from cbedge.runtime.link.frame_format import PART_TYPES, FrameFormat

_PLAIN_BREAK = 0.25  # of `_roughness`, where unrelated values have about 0.55
_SPIKE, _FLOOR = 2.5, 0.005  # a break's roughness over its neighbours', and the least that counts
_BURSTS, _MOST_BLOCKS = 3, 64


class Alignment:
    """Follows one stream, burst by burst."""

    def __init__(self, form: FrameFormat) -> None:
        self._form = form
        self._roughness: deque[np.ndarray] = deque(maxlen=_BURSTS)
        self._earlier: deque[np.ndarray] = deque(maxlen=2)  # single frames, some time apart

    def likely_starts(self, stored: np.ndarray) -> list[int]:
        """Offsets in bytes, other than 0, at which the burst's frames may start."""
        form, starts = self._form, set[int]()
        frames, part = stored.reshape(-1, form.nbytes), PART_TYPES[form.dtype].itemsize
        if len(frames) >= 4 and form.grid.bins >= 4 * form.grid.stride:
            self._roughness.append(np.array(_roughness(_values(stored, form), form), np.float32))
            starts.update(_by_break(self._roughness[-1], form, part, faint=False))
            if len(self._roughness) == _BURSTS:  # a faint one shows in many frames
                starts.update(_by_break(np.concatenate(self._roughness, 1), form, part, faint=True))
        if form.grid.bins > form.shape[1] * form.grid.stride:
            starts.update(_by_guards(stored, form, part))
        if len(self._earlier) == 2 and len(frames) > 1:
            starts.update(_by_copy(stored, form, self._earlier, part))
        self._earlier.extend(frames[[0] if self._earlier else [0, -1]])
        return sorted({start % form.nbytes for start in starts} - {0})


def is_a_byte_out(stored: np.ndarray, form: FrameFormat) -> bool:
    """Whether 16-bit values are noise as they are read, and a channel from the next byte."""
    if form.dtype != "int16" or len(stored) < 2 * form.nbytes:
        return False

    def rough(start: int) -> float:
        x = _values(stored[start:][: form.nbytes], form)
        lag = _band_step(form) * form.grid.stride
        return float(np.sum(np.abs(x[lag:] - x[:-lag]) ** 2))

    return rough(0) > 3 * rough(1)


def evident_bins(stored: np.ndarray, form: FrameFormat) -> int:
    """The length of the band's axis: the format's, unless the stream repeats with another."""
    bins, step = form.grid.bins, _band_step(form)
    if bins < 8 or len(stored) < 4 * form.nbytes:
        return bins
    _, rough = _roughness(_values(stored, form), form)
    rows = np.diff(rough.reshape(-1, step).mean(1))
    if not rows.any():
        return bins
    likeness = np.fft.irfft(np.abs(np.fft.rfft(rows, 2 * len(rows))) ** 2)
    lags = np.arange(bins // 2 + 1, 2 * bins)
    best = int(lags[(likeness[lags] >= 0.7 * likeness[lags].max()).argmax()])  # not its double
    chance = 8 / math.sqrt(len(rows))
    clear = likeness[best] > max(0.4, chance) * likeness[0] and likeness[bins] < likeness[best] / 4
    return best if clear else bins


def _by_break(rough: np.ndarray, form: FrameFormat, part: int, faint: bool) -> Iterator[int]:
    step = _band_step(form)
    lag, block = step * form.grid.stride, step * form.grid.bins
    # From the band's last subcarrier, so that the break should be the first `lag` places.
    end = int(form.grid.places(form.shape[1])[-1]) * step
    own, strong = np.roll(rough, -end, axis=2)
    evidence = np.log(strong + np.median(strong) + 1e-4).mean(0)
    sums = np.cumsum(np.concatenate([[0], evidence, evidence[: lag - 1]]))
    shifts = np.argsort(sums[:-lag] - sums[lag:])[:3]  # noise blurs its ends
    if not shifts[0]:
        return
    found, due = (shifts[0] + np.arange(lag)) % block, np.arange(lag)

    def spike(rough: np.ndarray, places: np.ndarray) -> float:
        beside = max(rough[:, (places + way) % block].mean() for way in (-lag, lag))
        return float(rough[:, places].mean() / (beside + _FLOOR))

    inside, edge = np.setdiff1d(found, due), np.setdiff1d(due, found)
    joined = spike(own, edge) < 2 and own[:, edge].mean() < 0.6
    if not (joined and spike(strong, inside) > (_SPIKE - faint)):
        return
    height = strong[:, inside].mean()
    rows = np.roll(strong.mean(0), -shifts[0])[: block // lag * lag].reshape(-1, lag)
    stands_out = faint and 2 * len(inside) >= lag and height > 1.5 * rows[1:].mean(1).max()
    if height < _PLAIN_BREAK and not stands_out:
        return
    yield from _in_each_block(shifts, form, part)


def _by_guards(stored: np.ndarray, form: FrameFormat, part: int) -> Iterator[int]:
    """Where an FFT has bins outside the band, they are empty."""
    step, grid = _band_step(form), form.grid
    power = np.abs(_values(stored, form)).reshape(-1, grid.bins * step).mean(0) ** 2
    band = np.zeros(grid.bins)
    band[(grid.places(form.shape[1])[:, None] + np.arange(grid.stride)) % grid.bins] = 1
    within = np.fft.ifft(np.fft.fft(power) * np.fft.fft(band.repeat(step)).conj()).real
    shift, outside = int(within.argmax()), power.sum() - within
    if outside[0] > 3 * outside[shift] + 1e-4 * power.sum():
        yield from _in_each_block(np.array([shift]), form, part)


def _in_each_block(shifts: np.ndarray, form: FrameFormat, part: int) -> Iterator[int]:
    """Every block looks alike, and the stream may also be half a value out."""
    block = _band_step(form) * form.grid.bins
    blocks = form.nbytes // (2 * part * block)
    for starts in shifts + block * np.arange(blocks if blocks <= _MOST_BLOCKS else 1)[:, None]:
        yield from (part * (2 * int(start) + half) for start in starts for half in (-1, 0, 1))


def _by_copy(
    stored: np.ndarray, form: FrameFormat, earlier: Sequence[np.ndarray], part: int
) -> Iterator[int]:
    def unlike(one: np.ndarray, other: np.ndarray, shifted: bool = False) -> np.ndarray:
        """1 - |correlation|, if `shifted` with each circular shift of the first."""
        x, y = _values(one, form), _values(other, form)
        sums = np.fft.ifft(np.fft.fft(x) * np.fft.fft(y).conj()) if shifted else np.vdot(y, x)
        return 1 - np.abs(sums) / (np.linalg.norm(x) * np.linalg.norm(y) or 1)

    # The paths of a UE that moves turn as a shift would turn them, so it must have stood still.
    previous, last = stored.reshape(-1, form.nbytes)[-2:]
    noise = 1.2 * unlike(previous, last) + 1e-4
    if noise > 0.2 or unlike(earlier[-2], earlier[-1]) > noise or unlike(last, earlier[-1]) < noise:
        return
    # A new allocation moves the channel by whole subcarriers too.
    power = np.abs(_values(last, form)) ** 2
    has_gaps = np.mean(power < 1e-3 * power.mean()) > 0.1
    for half in (0, 1):
        errors = unlike(np.roll(last, -half * part), earlier[-1], shifted=True)
        shift = int(errors.argmin())
        reallocated = has_gaps and not half and shift % _band_step(form) == 0
        if errors[shift] < noise and not reallocated:
            yield part * (2 * shift + half)


def _roughness(x: np.ndarray, form: FrameFormat) -> tuple[np.ndarray, np.ndarray]:
    """|b - a|^2 for each value a, and b on its next subcarrier less the common turn of phase.

    Returns it over |a|^2 + |b|^2, and over that plus the mean power, which discounts fades. Each
    is (block, place), where a block runs once through the band.
    """
    step = _band_step(form)
    lag, block = step * form.grid.stride, step * form.grid.bins
    if not x.all():  # a lone null, as at DC, is no break
        below, above = np.roll(x, lag), np.roll(x, -lag)
        x = np.where((x == 0) & (below != 0) & (above != 0), (below + above) / 2, x)
    a, b = x[:-block].reshape(-1, block), x[lag : lag - block or None].reshape(-1, block)
    products, powers = b * a.conj(), a.real**2 + a.imag**2 + b.real**2 + b.imag**2 + 1e-200
    turn = np.exp(-1j * np.angle((products / powers).sum(1, keepdims=True)))
    difference = powers - 2 * (products * turn).real
    return difference / powers, difference / (powers + powers.mean(1, keepdims=True) / 2)


def _band_step(form: FrameFormat) -> int:
    """The number of values from one bin to the next."""
    return math.prod(form.stored_shape[form.axes.index("subcarrier") + 1 :])


def _values(stored: np.ndarray, form: FrameFormat) -> np.ndarray:
    x = form.values(stored)
    return np.where(np.isfinite(x), x, 0).astype(np.complex128)
