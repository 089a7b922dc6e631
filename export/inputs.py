"""The arrays on which a user trains a network that cbedge is to import."""

import numpy as np
from numpy.typing import ArrayLike

from cbedge.runtime.channels import Channels, as_channels
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames import at_unit_scale, is_blank
from cbedge.runtime.frames.occupancy import without_filler
from cbedge.runtime.limits import MAX_RANK, check_range
from cbedge.runtime.schemes.model_inputs import EIGENVECTORS, ModelInput

_FRAME_BYTES = 8 << 20


def model_inputs(
    h: Channels | ArrayLike,
    input: str,
    *,
    rank: int = 1,
    first_tap: int | None = None,
    taps: int | None = None,
    subband_size: int | None = None,
) -> np.ndarray:
    """What a UE gives its encoder: float32 (sample * rank, 2, row, antenna), real then imaginary.

    h: complex (sample, [rx,] subcarrier, antenna), or `open_channels(...)`. Blanks give zeros.
    input: "channel", "angle-delay" or "eigenvectors".
    rank, subband_size: for eigenvectors. Each sample's layers follow one another.
    first_tap, taps: for angle-delay. By default the first 32.
    """
    channels = as_channels(h)
    subcarriers, antennas = channels.frame_shape
    model_input = ModelInput.of(input, subcarriers, first_tap, taps, subband_size)
    check_layers(rank, input, channels)
    planes = np.zeros((len(channels), rank, 2, model_input.rows, antennas), np.float32)
    step = channels.frame_shape.frames_in(_FRAME_BYTES, channels.rx)
    for start in range(0, len(channels), step):
        frames = channels.read(start, start + step)
        if (usable := ~is_blank(frames)).any():
            found = model_input.planes(at_unit_scale(without_filler(frames[usable])), rank)
            planes[start : start + step][usable] = found.reshape(-1, *planes.shape[1:])
    return planes.reshape(-1, *planes.shape[2:])


def check_layers(rank: int, input: str, channels: Channels) -> None:
    if not isinstance(rank, int | np.integer):
        raise CbedgeError(f"The rank must be a whole number, not {rank!r}.")
    if rank > 1 and input != EIGENVECTORS:
        raise CbedgeError(f"The input {input} has only rank 1. Layers need eigenvectors.")
    rx, antennas = channels.rx, channels.frame_shape.antennas
    most = min(MAX_RANK, rx, antennas)
    check_range(f"With {rx} antennas at the UE and {antennas} at the BS, the rank", rank, most)
