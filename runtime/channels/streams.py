"""Channels that stream from one file, or from several in turn."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from cbedge.runtime.channels.channels import Channels
from cbedge.runtime.channels.containers import reporting_damage
from cbedge.runtime.channels.layout import TIME_NAMES, Layout
from cbedge.runtime.channels.stored import BLOCK_BYTES, Stored
from cbedge.runtime.errors import CbedgeError

_STRIP = 15  # subcarriers


class FileChannels(Channels):
    """One stored array. It is read in blocks: a range of one sample axis, and all inside it."""

    layout: Layout

    def __init__(self, path: Path, name: str, stored: Stored, layout: Layout) -> None:
        self.layout, self._path, self._stored = layout, path, stored
        self._axes = layout.sample_axes()
        self._lengths = [stored.shape[axis] for axis in self._axes]
        frame = (*layout.rx_shape(stored.shape), *layout.frame_shape(stored.shape))
        self.shape = (math.prod(self._lengths), *frame)
        self.slots = layout.length(stored.shape, *TIME_NAMES)
        self.source = " ".join(filter(None, [str(path), name, str(stored.shape)]))
        self.reading = f"{self.source} as {layout.describe()}: {self.sizes}"

        stored_bytes = math.prod(stored.shape) * stored.dtype.itemsize // len(self)
        frame_bytes = max(stored_bytes, self.rx * self.frame_shape.nbytes)
        most_frames = max(1, BLOCK_BYTES // frame_bytes)
        depths = range(1, len(self._axes) + 1)
        self._depth = next((n for n in depths if math.prod(self._lengths[n:]) <= most_frames), 0)
        self._row_frames = math.prod(self._lengths[self._depth :])
        self._most_rows = most_frames // self._row_frames
        self._kept = (0, np.empty(0))

    @property
    def parallel_reads(self) -> bool:
        if not self._depth or self._row_frames > 1:
            return False
        with reporting_damage(self._path):  # choosing the step may unpack the array
            return self._stored.step(self._axes[self._depth - 1], self._most_rows) == 1

    @cached_property
    def groups(self) -> np.ndarray:
        axis = self.layout.group_axis(self._stored.shape)
        count = 1 if axis is None else self._stored.shape[axis]
        return np.arange(len(self)) // (len(self) // count)

    def _locate(self, sample: int) -> str:
        return f"Sample {sample} of {self._path}"

    def read_unchecked(self, start: int, stop: int) -> np.ndarray:
        pieces = []
        while start < stop:
            pieces.append(self._piece(start, stop))
            start += len(pieces[-1])
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _piece(self, start: int, stop: int) -> np.ndarray:
        """Samples from `start` on, as far as `stop` or the end of their block."""
        first, frames = self._kept
        if not first <= start < first + len(frames):
            self._kept = first, frames = 0, np.empty(0)  # free the old block before the new comes
            with reporting_damage(self._path):
                first, frames = self._block(start, stop)
            if first == start and len(frames) <= stop - start and frames.flags.c_contiguous:
                return frames
            self._kept = first, frames
        return _copy(frames[start - first : stop - first])

    def _block(self, start: int, stop: int) -> tuple[int, np.ndarray]:
        """The block that holds `start`, and the number of its first sample."""
        box = [slice(0, length) for length in self._stored.shape]
        row = start // self._row_frames
        if self._depth:
            *outer_axes, axis = self._axes[: self._depth]
            *outer, position = map(int, np.unravel_index(row, self._lengths[: self._depth]))
            for outer_axis, at in zip(outer_axes, outer, strict=True):
                box[outer_axis] = slice(at, at + 1)
            step = self._stored.step(axis, self._most_rows)
            row -= position % step
            position -= position % step
            wanted = min(-(-stop // self._row_frames) - row, self._most_rows)
            rows = max(1, wanted // step) * step
            box[axis] = slice(position, min(position + rows, self._stored.shape[axis]))
        return row * self._row_frames, self.layout.frames(self._stored.read(tuple(box)))


class JoinedChannels(Channels):
    """Several files end to end. One is open at a time, so there may be thousands."""

    def __init__(self, paths: Sequence[Path], open_file: Callable[[Path], FileChannels]) -> None:
        self._paths, self._open = paths, lru_cache(maxsize=1)(open_file)
        first = self._open(paths[0])
        self.layout, frame_shape = first.layout, first.frame_shape
        readings: dict[str, str] = {}
        groups, slots = [np.array([-1])], []
        for path in paths:
            part = self._open(path)
            if part.frame_shape != frame_shape:
                raise CbedgeError(
                    f"{path} has (subcarriers, antennas) {part.frame_shape}, but {paths[0]} has "
                    f"{frame_shape}. Give files of one frame shape."
                )
            if part.rx != first.rx:
                raise CbedgeError(
                    f"The UEs of {path} have {part.rx} antennas, but those of {paths[0]} have "
                    f"{first.rx}. Give files with one number of UE antennas."
                )
            readings.setdefault(part.layout.describe(), part.source)
            groups.append(part.groups + groups[-1][-1] + 1)
            slots.append(np.full(len(part) // part.slots, part.slots))
        self._groups = np.concatenate(groups[1:])
        self._starts = np.cumsum([0, *map(len, groups[1:])])
        self._slots = np.concatenate(slots)
        self.slots = int(self._slots.max())
        self.shape = (len(self._groups), *first.shape[1:])
        examples = " and ".join(f"{source} as {how}" for how, source in readings.items())
        self.reading = f"{len(paths)} files, such as {examples}: {self.sizes}"

    @property
    def groups(self) -> np.ndarray:
        return self._groups

    @property
    def run_starts(self) -> np.ndarray:
        return np.cumsum(self._slots) - self._slots

    def read_unchecked(self, start: int, stop: int) -> np.ndarray:
        pieces = []
        while start < stop:
            number = int(np.searchsorted(self._starts, start, side="right")) - 1
            first, end = self._starts[number : number + 2].tolist()
            part = self._open(self._paths[number])
            if part.shape != (end - first, *self.shape[1:]):
                raise CbedgeError(f"{self._paths[number]} changed while in use. Run this again.")
            pieces.append(part.read(start - first, stop - first))
            start += len(pieces[-1])
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _copy(frames: np.ndarray) -> np.ndarray:
    """In C order. Samples that lie innermost move twice as fast in strips that stay in cache."""
    strip = _STRIP if frames.strides[0] < max(frames.strides) else frames.shape[-2]
    copy = np.empty(frames.shape, frames.dtype)
    for start in range(0, frames.shape[-2], strip):
        copy[..., start : start + strip, :] = frames[..., start : start + strip, :]
    return copy
