"""Which channel samples train a codebook, and which are kept back to score it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cbedge.runtime.channels import Channels
from cbedge.runtime.channels.marks import sample_marks
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames import is_blank
from cbedge.runtime.frames.occupancy import without_filler

VALIDATION_SHARE = 0.1
MOST_VALIDATION_SAMPLES = 1000


@dataclass(frozen=True)
class Samples:
    """Some of a set's samples, none of them blank, by ascending number."""

    channels: Channels
    numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def groups(self) -> np.ndarray:
        """Labels that a further split must keep together."""
        return self.channels.groups[self.numbers]

    def map(self, function: Callable[[np.ndarray], np.ndarray], description: str) -> np.ndarray:
        """Stream the frames through `function`, which gives one row for each."""
        rows, filled = None, 0
        for frames in self.channels.chunks(description, self.numbers):
            result = function(without_filler(frames))
            if rows is None:
                rows = np.empty((len(self), *result.shape[1:]), result.dtype)
            rows[filled : filled + len(result)] = result
            filled += len(result)
        assert rows is not None
        return rows

    def at_most(self, count: int, rng: np.random.Generator) -> "Samples":
        if len(self) <= count:
            return self
        return Samples(self.channels, np.sort(rng.choice(self.numbers, count, replace=False)))


@dataclass(frozen=True)
class Split:
    training: Samples
    validation: Samples
    marks: np.ndarray  # one hash per sample that is not blank

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.marks.tobytes()).hexdigest()


def split_samples(channels: Channels, codewords: int, rng: np.random.Generator) -> Split:
    """Leave out blank samples and keep about a tenth back, leaving one per codeword to train on."""
    _check_enough(len(channels), codewords)
    everything = Samples(channels, np.arange(len(channels)))
    marks = everything.map(lambda h: np.where(is_blank(h), 0, sample_marks(h)), "Checking")
    usable = np.flatnonzero(marks)
    _check_enough(len(usable), codewords)
    marks = marks[usable]

    # A copy of a sample, or another symbol of the same drop, would flatter the score.
    _, first_copy, copy_of = np.unique(marks, return_index=True, return_inverse=True)
    groups = channels.groups[usable][first_copy][copy_of]
    most = len(usable) - codewords
    wanted = min(max(1, round(VALIDATION_SHARE * len(usable))), MOST_VALIDATION_SAMPLES, most)
    held = _whole_groups(groups, wanted, rng)
    if held.sum() > min(most, len(usable) // 2):  # too few groups: take the end of the set
        held = np.arange(len(usable)) >= len(usable) - wanted
    return Split(Samples(channels, usable[~held]), Samples(channels, usable[held]), marks)


def _whole_groups(groups: np.ndarray, wanted: int, rng: np.random.Generator) -> np.ndarray:
    labels, sizes = np.unique(groups, return_counts=True)
    order = rng.permutation(len(labels))
    count = max(1, int(np.searchsorted(np.cumsum(sizes[order]), wanted, side="right")))
    return np.isin(groups, labels[order[:count]])


def _check_enough(samples: int, codewords: int) -> None:
    if samples <= codewords:
        raise CbedgeError(
            f"{samples} usable samples are too few for {codewords} codewords and a validation set. "
            f"Give at least {codewords + 1} ({16 * codewords} is ample), or ask for fewer bits."
        )
