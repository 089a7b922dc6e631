"""What a few of an array's values tell about its layout, where its shape cannot."""

import numpy as np

from cbedge.runtime.channels.layout import CSINET_OFFSET, Layout
from cbedge.runtime.channels.stored import Stored

_PATCH = 8


def has_csinet_offset(stored: Stored) -> bool:
    """The parts of a physical channel centre on 0, and CsiNet's on 0.5."""
    if not stored.shape[0]:
        return False
    first = stored.read((slice(0, 1), *(slice(0, length) for length in stored.shape[1:])))
    middle = np.sort(first, axis=None)[first.size // 2]
    return abs(float(middle) - CSINET_OFFSET) < 0.1


def smoother_axes(stored: Stored, layout: Layout) -> str | None:
    """Another --axes value, if the samples vary as smoothly as subcarriers and those do not.

    Shape alone cannot tell (sample, antenna, subcarrier) from (subcarrier, antenna, sample).
    """
    group, sample_axes = layout.group_axis(stored.shape), layout.sample_axes()
    if group is None or layout.length(stored.shape, "subcarrier") == 1:
        return None
    (band,) = layout.positions("subcarrier")
    single = sample_axes + layout.positions("rx")
    box = [slice(0, 1 if n in single else length) for n, length in enumerate(stored.shape)]
    for axis in (group, band):
        start = stored.shape[axis] // 4  # clear of guard bands and a DC null
        box[axis] = slice(start, min(start + _PATCH, stored.shape[axis]))
    h = layout.frames(stored.read(tuple(box)))
    with np.errstate(all="ignore"):  # a blank or broken patch gives NaN, which is no evidence
        copies = np.array_equal(h[1:], h[:-1])
        if copies or not (_likeness(h) > 0.9 and _likeness(h.swapaxes(0, 1)) < 0.7):
            return None
    axes = list(layout.axes)
    axes[group], axes[band] = axes[band], axes[group]
    return ",".join(axes)


def _likeness(h: np.ndarray) -> float:
    """Mean cosine between the antenna vectors of neighbours along the first axis."""
    unit = h / np.linalg.norm(h.astype(np.complex128), axis=2, keepdims=True)
    return float(np.abs((unit[1:] * unit[:-1].conj()).sum(2)).mean())
