"""The one axis of the BS array along which a picture shows beams."""

import numpy as np

from cbedge.runtime.frames.geometry import Geometry


def beam_axis(array: Geometry) -> str:
    """The horizontal axis, or failing that the longest."""
    return "h" if array.axes.get("h", 1) > 1 else max(array.axes, key=array.axes.__getitem__)


def in_rows(x: np.ndarray, array: Geometry) -> np.ndarray:
    """(..., antenna) as (..., row, element), where a row is a line along the beam axis."""
    axis = beam_axis(array)
    panel = x.reshape(*x.shape[:-1], *array.axes.values())
    panel = np.moveaxis(panel, x.ndim - 1 + list(array.axes).index(axis), -1)
    return panel.reshape(*x.shape[:-1], -1, array.axes[axis])


def along(array: Geometry) -> str:
    """Words to follow a beam's name, where the array is more than a line."""
    axis = beam_axis(array)
    return f" along {array.axes[axis]}{axis}" if len(array.axes) > 1 else ""
