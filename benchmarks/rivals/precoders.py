"""From a set of channels to the array that the rivals assume, and to a rival's precoders."""

import numpy as np

from cbedge.benchmarks.rivals.contender import StandardRival
from cbedge.benchmarks.rivals.panel import Panel, standard_panel
from cbedge.codebooks.array_finder import geometry_of
from cbedge.runtime.channels import Channels
from cbedge.runtime.frames import is_blank

_BATCH_SAMPLES = 32


def panel_of(channels: Channels, array: str | None) -> Panel:
    return standard_panel(geometry_of(channels, array))


def reported_precoders(rival: StandardRival, channels: Channels) -> np.ndarray:
    """Complex64 (sample, layer, subcarrier, antenna)."""
    w = np.empty((len(channels), rival.rank, *channels.frame_shape), np.complex64)
    for start in range(0, len(channels), _BATCH_SAMPLES):
        h = channels.read(start, start + _BATCH_SAMPLES).copy()
        h[is_blank(h)] = 1  # any precoder will do
        reports = rival.encode(h)
        w[start : start + _BATCH_SAMPLES] = rival.subbands.spread(rival.layers(reports))
    return w
