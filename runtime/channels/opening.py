"""From paths and the user's options to channels."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cbedge.runtime.channels.channels import Channels
from cbedge.runtime.channels.containers import list_variables, reporting_damage
from cbedge.runtime.channels.layout import Layout, parse_axes
from cbedge.runtime.channels.request import Request
from cbedge.runtime.channels.streams import FileChannels, JoinedChannels
from cbedge.runtime.channels.variables import choose_variable
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.limits import MAX_ANTENNAS, MAX_SUBCARRIERS, check_range
from cbedge.runtime.support.files import PathLike


def open_channels(
    *paths: PathLike | Iterable[PathLike],
    frame_shape: tuple[int, int] | None = None,
    variable: str | None = None,
    axes: str | Sequence[str] | None = None,
    antennas: int | None = None,
    conjugate: bool = False,
    fft_order: bool = False,
    fft_size: int | None = None,
    offset: float | None = None,
    eigenvectors: bool | None = None,
) -> Channels:
    """Open .npy, .npz, .mat or HDF5 files as one set of channels, to be read in pieces.

    paths: files, or lists of them.
    frame_shape: the (subcarriers, antennas) of the codebook that they must fit.
    variable: the array to read, where a file holds several, or its two parts, as "re,im".
    axes: a name for each axis, such as "sample,antenna,subcarrier", or a tool's name.
    antennas: the number of BS antennas, which often settles the axes.
    conjugate, fft_order, fft_size, eigenvectors: as `Layout` describes.
    offset: likewise. By default it is 0.5 or 0, as the values show.

    Raises `CbedgeError`, naming the option to add, where a file can be read in several ways.
    """
    lists = ([each] if isinstance(each, str | os.PathLike) else each for each in paths)
    files = [Path(path) for each in lists for path in each]
    if not files:
        raise CbedgeError("No channel file was given. Name at least one.")
    if antennas is not None:
        check_range("--antennas", antennas, MAX_ANTENNAS)
    if fft_size is not None:
        check_range("--fft-size", fft_size, MAX_SUBCARRIERS)
    if offset is not None and not np.isfinite(offset):
        raise CbedgeError(f"--offset must be a finite number, not {offset}.")
    subcarriers, expected_antennas = frame_shape or (None, antennas)
    if antennas not in (None, expected_antennas):
        raise CbedgeError(
            f"The codebook is for {expected_antennas} antennas, not {antennas}. Drop --antennas."
        )
    names = () if axes is None else parse_axes(axes)
    given = Layout(names, conjugate, fft_order, fft_size, eigenvectors=bool(eigenvectors))
    request = Request(given, subcarriers, expected_antennas, offset, eigenvectors is None)
    open_file = partial(_open_file, variable, request)
    return open_file(files[0]) if len(files) == 1 else JoinedChannels(files, open_file)


def read_channels(*paths: PathLike | Iterable[PathLike], **reading: Any) -> np.ndarray:
    """Read whole files as complex64 (sample, subcarrier, antenna). Options as `open_channels`.

    UEs with several antennas give (sample, rx, subcarrier, antenna).
    """
    channels = open_channels(*paths, **reading)
    h = np.empty(channels.shape, np.complex64)
    filled = 0
    for frames in channels.chunks("Reading"):
        h[filled : filled + len(frames)] = frames
        filled += len(frames)
    return h


def _open_file(name: str | None, request: Request, path: Path) -> FileChannels:
    variable = choose_variable(path, list_variables(path), name, request.may_fit)
    assert variable.open is not None
    with reporting_damage(path):
        stored = variable.open()
        try:
            layout = request.settle(variable, stored)
        except CbedgeError as error:
            raise CbedgeError(f"{path}: {variable} {error}") from None
    return FileChannels(path, variable.label, stored, layout)
