"""The `cnn` front end: only the kept taps of the 2D-DFT.

Split subcarrier f = Q m + r, with N = radix * Q. Tap k is then

    x[k] = sum_r exp(j 2 pi r k / N) * y[r, k mod radix],

where y[r] is a short inverse DFT over m. The antennas are the vector lanes, and the frame is
read once. Tap k accumulates in slot k mod 32, which makes k mod radix a constant of the slot.
"""

import cmath
from typing import NamedTuple

import numpy as np

from cbedge.runtime.backends.cpu.buffers import padded, round_up, table, widened, zeroed
from cbedge.runtime.backends.cpu.hermitian import real_dot
from cbedge.runtime.backends.cpu.jit import inline, kernel
from cbedge.runtime.backends.cpu.product import add_product
from cbedge.runtime.backends.cpu.simd import (
    LANES,
    Vector,
    fma,
    load,
    prefetch,
    splat,
    store,
    times_j,
)
from cbedge.runtime.frames import FrameShape
from cbedge.runtime.schemes.cnn import MAX_TAPS, delay_basis

SLOTS = MAX_TAPS
_COMPLEX_LANES = LANES // 2
_W1, _W2, _W3, _W6, _W9 = (cmath.exp(2j * cmath.pi * k / 16) for k in (1, 2, 3, 6, 9))
_AHEAD = 64  # complex numbers

Four = tuple[Vector, Vector, Vector, Vector]


class DelayAngleTables(NamedTuple):
    radix: int
    twiddles: np.ndarray  # complex64 (r, slot), with zero rows up to a multiple of 4
    angle_dft: np.ndarray  # float32 (antenna and its part, the output's part and angle)


def delay_angle_tables(frame_shape: FrameShape, first_tap: int) -> DelayAngleTables:
    subcarriers, antennas = frame_shape
    radix = next(radix for radix in (16, 4, 1) if subcarriers % radix == 0)
    basis = delay_basis(subcarriers, first_tap)[:, : subcarriers // radix].T
    twiddles = np.roll(padded(padded(basis, 0, 4), 1, SLOTS), first_tap, axis=1)

    dft = np.zeros((round_up(antennas, _COMPLEX_LANES), round_up(antennas, LANES)), complex)
    dft[:antennas, :antennas] = np.fft.fft(np.eye(antennas))
    real_form = np.hstack([dft.real, dft.imag, -dft.imag, dft.real]).reshape(2 * len(dft), -1)
    return DelayAngleTables(radix, table(twiddles, np.complex64), table(real_form))


@kernel
def delay_angle(frame: np.ndarray, tables: DelayAngleTables) -> tuple[np.ndarray, float]:
    """Flat float32 (slot, real and imaginary, padded angle), not yet scaled, and its energy."""
    depth, width = tables.angle_dft.shape
    wide = widened(frame, depth // 2)
    taps = zeroed(SLOTS * depth)
    if tables.radix == 16:
        _delay_by_16(wide, tables.twiddles, taps)
    elif tables.radix == 4:
        _delay_by_4(wide, tables.twiddles, taps)
    else:
        _delay_directly(wide, tables.twiddles, taps)
    planes = zeroed(SLOTS * width)
    add_product(planes, SLOTS, width, taps, depth, 1, tables.angle_dft, depth, taps, 0, 0)
    return planes, real_dot(planes, planes)


@inline
def _delay_by_16(frame: np.ndarray, twiddles: np.ndarray, taps: np.ndarray) -> None:
    subcarriers, antennas = frame.shape
    step = subcarriers // 16 * antennas
    for r in range(subcarriers // 16):
        for antenna in range(0, antennas, _COMPLEX_LANES):
            at = r * antennas + antenna
            a = _inverse_dft4(_load_four(frame, at, 4 * step))
            b = _inverse_dft4(_load_four(frame, at + step, 4 * step))
            c = _inverse_dft4(_load_four(frame, at + 2 * step, 4 * step))
            d = _inverse_dft4(_load_four(frame, at + 3 * step, 4 * step))
            place = (r, antenna, antennas)
            _add_quarter(taps, twiddles, place, 0, (a[0], b[0], c[0], d[0]))
            turned = (a[1], _turn(b[1], _W1), _turn(c[1], _W2), _turn(d[1], _W3))
            _add_quarter(taps, twiddles, place, 1, turned)
            turned = (a[2], _turn(b[2], _W2), times_j(c[2]), _turn(d[2], _W6))
            _add_quarter(taps, twiddles, place, 2, turned)
            turned = (a[3], _turn(b[3], _W3), _turn(c[3], _W6), _turn(d[3], _W9))
            _add_quarter(taps, twiddles, place, 3, turned)


@inline
def _add_quarter(
    taps: np.ndarray, twiddles: np.ndarray, place: tuple[int, int, int], first: int, x: Four
) -> None:
    """Finish the 16-point transform for outputs first + 4i, and add each to its two slots."""
    r, antenna, antennas = place
    y = _inverse_dft4(x)
    for i in range(4):
        for slot in (first + 4 * i, first + 4 * i + 16):
            at, twiddle = 2 * (slot * antennas + antenna), twiddles[r, slot]
            total = fma(splat(twiddle.real), y[i], load(taps, at))
            store(taps, at, fma(splat(twiddle.imag), times_j(y[i]), total))


@inline
def _delay_by_4(frame: np.ndarray, twiddles: np.ndarray, taps: np.ndarray) -> None:
    subcarriers, antennas = frame.shape
    step = subcarriers // 4 * antennas
    for r in range(0, subcarriers // 4, 4):
        rows = _four_rows(r, subcarriers // 4, antennas)
        for antenna in range(0, antennas, _COMPLEX_LANES):
            a = _inverse_dft4(_load_four(frame, rows[0] + antenna, step))
            b = _inverse_dft4(_load_four(frame, rows[1] + antenna, step))
            c = _inverse_dft4(_load_four(frame, rows[2] + antenna, step))
            d = _inverse_dft4(_load_four(frame, rows[3] + antenna, step))
            for slot in range(0, SLOTS, 4):
                place = (r, antenna, antennas)
                _add_rows(taps, twiddles, place, slot, (a[0], b[0], c[0], d[0]))
                _add_rows(taps, twiddles, place, slot + 1, (a[1], b[1], c[1], d[1]))
                _add_rows(taps, twiddles, place, slot + 2, (a[2], b[2], c[2], d[2]))
                _add_rows(taps, twiddles, place, slot + 3, (a[3], b[3], c[3], d[3]))


@inline
def _delay_directly(frame: np.ndarray, twiddles: np.ndarray, taps: np.ndarray) -> None:
    subcarriers, antennas = frame.shape
    for r in range(0, subcarriers, 4):
        a, b, c, d = _four_rows(r, subcarriers, antennas)
        for i in range(0, antennas, _COMPLEX_LANES):
            y = (load(frame, a + i), load(frame, b + i), load(frame, c + i), load(frame, d + i))
            for slot in range(SLOTS):
                _add_rows(taps, twiddles, (r, i, antennas), slot, y)


@inline
def _four_rows(r: int, count: int, antennas: int) -> tuple[int, int, int, int]:
    """Where rows r to r + 3 start. Past the end the last one repeats, under a zero twiddle."""
    at, last = r * antennas, (count - 1) * antennas
    return at, min(at + antennas, last), min(at + 2 * antennas, last), min(at + 3 * antennas, last)


@inline
def _add_rows(
    taps: np.ndarray, twiddles: np.ndarray, place: tuple[int, int, int], slot: int, y: Four
) -> None:
    r, antenna, antennas = place
    at = 2 * (slot * antennas + antenna)
    by_real, by_imaginary = load(taps, at), splat(0)
    for i in range(4):
        twiddle = twiddles[r + i, slot]
        by_real = fma(splat(twiddle.real), y[i], by_real)
        by_imaginary = fma(splat(twiddle.imag), y[i], by_imaginary)
    store(taps, at, by_real + times_j(by_imaginary))


@inline
def _load_four(frame: np.ndarray, at: int, step: int) -> Four:
    for i in range(4):
        prefetch(frame, at + i * step + _AHEAD)
    return (
        load(frame, at),
        load(frame, at + step),
        load(frame, at + 2 * step),
        load(frame, at + 3 * step),
    )


@inline
def _inverse_dft4(x: Four) -> Four:
    even_sum, even_difference = x[0] + x[2], x[0] - x[2]
    odd_sum, odd_turned = x[1] + x[3], times_j(x[1] - x[3])
    return (
        even_sum + odd_sum,
        even_difference + odd_turned,
        even_sum - odd_sum,
        even_difference - odd_turned,
    )


@inline
def _turn(x: Vector, factor: complex) -> Vector:
    return fma(splat(factor.real), x, splat(factor.imag) * times_j(x))
