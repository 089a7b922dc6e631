"""Where the frames of a raw stream really start, as far as its values show.

A channel changes little from one subcarrier to the next, but breaks at the end of its band. In a
stream that has slipped, the break lies inside the frames, and their ends join smoothly. A UE that
stands still may have no break, but then its frames are shifted copies of its earlier ones.

All of this is on the bytes of consecutive frames, and only proposes: the codebook decides.
"""

import math
from collections.abc import Iterator

import numpy as np

from cbedge.runtime.link.frame_format import PART_TYPES, FrameFormat

_BREAK = 0.2  # of `_roughness` against the frame's power, where unrelated values have about 0.55
_COPY = 0.7  # the correlation of a standing UE's frames, with noise
_MOST_BLOCKS = 64


def likely_starts(stored: np.ndarray, form: FrameFormat, earlier: np.ndarray | None) -> list[int]:
    """Offsets in bytes, other than 0, at which frames may start. earlier: one earlier frame."""
    part = PART_TYPES[form.dtype].itemsize
    starts = set(_by_break(stored, form, part))
    if earlier is not None:
        starts.update(_by_copy(stored, form, earlier, part))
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
    _, rough = _roughness(_values(stored, form), form)
    rows = np.diff(rough.reshape(-1, step).mean(1))
    if bins < 8 or len(rows) < 6 * bins or not rows.any():
        return bins
    likeness = np.fft.irfft(np.abs(np.fft.rfft(rows, 2 * len(rows))) ** 2)
    lags = np.arange(bins // 2 + 1, 2 * bins)
    best = int(lags[likeness[lags].argmax()])
    chance = 8 / math.sqrt(len(rows))
    clear = likeness[best] > max(0.4, chance) * likeness[0] and likeness[bins] < likeness[best] / 4
    return best if clear else bins


def _by_break(stored: np.ndarray, form: FrameFormat, part: int) -> Iterator[int]:
    step = _band_step(form)
    lag, block = step * form.grid.stride, step * form.grid.bins
    if len(stored) < 4 * form.nbytes or block < 4 * lag:
        return
    # From the band's last subcarrier, so that the break should be the first `lag` places.
    end = int(form.grid.places(form.shape[1])[-1]) * step
    own, strong = (np.roll(each.mean(0), -end) for each in _roughness(_values(stored, form), form))
    sums = np.cumsum(np.concatenate([[0], strong, strong[: lag - 1]]))
    shift = int((sums[lag:] - sums[:-lag]).argmax())
    found, due = (shift + np.arange(lag)) % block, np.arange(lag)
    inside, edge = np.setdiff1d(found, due), np.setdiff1d(due, found)
    if not shift or strong[inside].mean() < max(_BREAK, 2 * np.median(strong)):
        return
    if own[edge].mean() > min(0.6 * own[inside].mean(), 0.1 + 2 * np.median(own)):
        return
    # Every block has the break, and the stream may also be half a value out.
    blocks = form.nbytes // (2 * part * block)
    for start in shift + block * np.arange(blocks if blocks <= _MOST_BLOCKS else 1):
        yield from (part * (2 * int(start) + half) for half in (-1, 0, 1))


def _by_copy(
    stored: np.ndarray, form: FrameFormat, earlier: np.ndarray, part: int
) -> Iterator[int]:
    before, last = _values(earlier, form), stored[-form.nbytes :]
    spectrum = np.fft.fft(before).conj()
    # A new allocation moves the channel by whole subcarriers too.
    power = np.abs(before) ** 2
    has_gaps = np.mean(power < 1e-3 * power.mean()) > 0.1
    as_read = 0.0
    for half in (0, 1):
        now = _values(np.roll(last, -half * part), form)
        scale = np.linalg.norm(now) * np.linalg.norm(before) or 1
        likeness = np.abs(np.fft.ifft(np.fft.fft(now) * spectrum)) / scale
        shift = int(likeness.argmax())
        as_read = as_read if half else likeness[0]
        if as_read > 0.98:
            return
        reallocated = has_gaps and not half and shift % _band_step(form) == 0
        if likeness[shift] > max(_COPY, 1.05 * as_read) and not reallocated:
            yield part * (2 * shift + half)


def _roughness(x: np.ndarray, form: FrameFormat) -> tuple[np.ndarray, np.ndarray]:
    """|b - a|^2 for each value a, and b on its next subcarrier less the common turn of phase.

    Returns it over |a|^2 + |b|^2, and over that plus the mean power, which discounts fades. Each
    is (block, place), where a block runs once through the band.
    """
    step = _band_step(form)
    lag, block = step * form.grid.stride, step * form.grid.bins
    if not x.all():  # a lone null, as at DC, is no break
        x = np.where(x == 0, (np.roll(x, lag) + np.roll(x, -lag)) / 2, x)
    a, b = x.reshape(-1, block), np.roll(x, -lag).reshape(-1, block)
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
