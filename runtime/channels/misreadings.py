"""The usual other ways to read the same stored values, for the run's check to try."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from cbedge.runtime.channels.layout import FRAME_NAMES, Layout, Names


@dataclass(frozen=True)
class Reading:
    # Of "conjugate", "fft_order", and "axes" if subcarriers and antennas swap, or else "rx".
    changes: frozenset[str]
    advice: str  # how the user selects it
    frames: np.ndarray


def other_readings(frames: np.ndarray, layout: Layout, raw: bool) -> Iterator[Reading]:
    """Each comes after those that make only some of its changes.

    frames: (sample, [rx,] subcarrier, antenna), as `layout` read them.
    raw: they came as bare values, so the axes may be in any order whatever the shape.
    """
    as_stored = np.fft.ifftshift(frames, axes=-2) if layout.fft_order else frames
    for axes, h in _axis_orders(as_stored, layout.axes, raw):
        for shift, conjugate in product([False, True], repeat=2):
            advice = {}
            if conjugate:
                advice["conjugate"] = f"{'leave out' if layout.conjugate else 'add'} --conjugate"
            if shift:
                advice["fft_order"] = f"{'leave out' if layout.fft_order else 'add'} --fft-order"
            if axes != layout.axes:
                swaps = _band_leads(axes) != _band_leads(layout.axes)
                advice["axes" if swaps else "rx"] = f"give --axes {','.join(axes)}"
            if advice:
                read = np.fft.fftshift(h, axes=-2) if layout.fft_order != shift else h
                read = read.conj() if conjugate else read
                yield Reading(frozenset(advice), " and ".join(advice.values()), read)


def _axis_orders(frames: np.ndarray, axes: Names, raw: bool) -> Iterator[tuple[Names, np.ndarray]]:
    """The same run of values with a frame's axes named in each order, the given one first."""
    yield axes, frames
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


def _band_leads(axes: Names) -> bool:
    return axes.index("subcarrier") < axes.index("antenna")
