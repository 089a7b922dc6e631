"""The usual other ways to read the same stored values, for the run's check to try."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from cbedge.runtime.channels.layout import ANGLE_NAMES, CSINET, FRAME_NAMES, Layout, Names


@dataclass(frozen=True)
class Reading:
    # Of "conjugate", "fft_order", "angle", and "axes" if subcarriers and antennas swap, or "rx".
    changes: frozenset[str]
    advice: str  # how the user selects it
    frames: np.ndarray


def other_readings(frames: np.ndarray, layout: Layout, raw: bool) -> Iterator[Reading]:
    """Each comes after those that make only some of its changes.

    frames: (sample, [rx,] subcarrier, antenna), as `layout` read them.
    raw: they came as bare values, so the axes may be in any order whatever the shape.
    """
    as_stored = np.fft.ifftshift(frames, axes=-2) if layout.fft_order else frames
    shifts = [False] if _is_in_delay(layout.axes) else [False, True]
    for axes, h in _axis_orders(as_stored, layout.axes, raw):
        for shift, conjugate in product(shifts, [False, True]):
            advice = {}
            if conjugate:
                advice["conjugate"] = f"{'leave out' if layout.conjugate else 'add'} --conjugate"
            if shift:
                advice["fft_order"] = f"{'leave out' if layout.fft_order else 'add'} --fft-order"
            if axes != layout.axes:
                advice[_change(axes, layout.axes)] = f"give --axes {','.join(axes)}"
            if advice:
                read = _conjugated(h, axes) if conjugate else h
                read = np.fft.fftshift(read, axes=-2) if layout.fft_order != shift else read
                yield Reading(frozenset(advice), " and ".join(advice.values()), read)


def _conjugated(frames: np.ndarray, axes: Names) -> np.ndarray:
    """The frames of the conjugate stored values. After a DFT, that also mirrors its axis."""
    frames = _mirrored(frames, -2) if _is_in_delay(axes) else frames
    return (frames if "antenna" in axes else _mirrored(frames, -1)).conj()


def _mirrored(frames: np.ndarray, axis: int) -> np.ndarray:
    return np.roll(np.flip(frames, axis), 1, axis)


def _is_in_delay(axes: Names) -> bool:
    return "delay" in axes or CSINET in axes


def _axis_orders(frames: np.ndarray, axes: Names, raw: bool) -> Iterator[tuple[Names, np.ndarray]]:
    """The same run of values with a frame's axes named in each order, the given one first."""
    yield axes, frames
    if set(axes) & set(ANGLE_NAMES):
        other = dict(permutations(ANGLE_NAMES, 2))
        yield tuple(other.get(name, name) for name in axes), _mirrored(frames, -1)
    names = FRAME_NAMES[1 - frames.ndim :]
    given = tuple(name for name in axes if name in names)
    if sorted(given) != sorted(names):  # an axis is in several parts, or was transformed
        return
    lengths = dict(zip(names, frames.shape[1:], strict=True))
    stored = frames.transpose(0, *(1 + names.index(name) for name in given))
    for order in permutations(given):
        shape = (len(frames), *(lengths[name] for name in order))
        if order != given and (raw or shape == stored.shape):
            renamed = dict(zip(given, order, strict=True))
            h = stored.reshape(shape).transpose(0, *(1 + order.index(name) for name in names))
            yield tuple(renamed.get(name, name) for name in axes), h


def _change(axes: Names, given: Names) -> str:
    if "antenna" not in axes:
        return "angle"
    before, after = (each.index("subcarrier") < each.index("antenna") for each in (given, axes))
    return "rx" if before == after else "axes"
