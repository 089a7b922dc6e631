"""A first pass over the test channels: which are blank, and which a scheme was trained on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cbedge.runtime.channels import Channels
from cbedge.runtime.channels.marks import sample_marks
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames import FrameShape, is_blank


@dataclass(frozen=True)
class Survey:
    usable: np.ndarray  # the numbers of the samples that are not blank
    trained_on: list[str]  # the schemes that have seen some of them


def survey(channels: Channels, marks: Mapping[str, np.ndarray], allow_training: bool) -> Survey:
    """Refuse channels that would flatter a scheme. `marks` are each scheme's training marks."""
    blank, seen = [], dict.fromkeys(marks, 0)
    for h in channels.chunks("Checking"):
        blank.append(is_blank(h))
        found = sample_marks(h)
        for name, known in marks.items():
            seen[name] += int(np.isin(found, known).sum())
    usable = np.flatnonzero(~np.concatenate(blank))
    if not len(usable):
        raise CbedgeError("Every sample is blank, so there is nothing to score. Check the file.")
    trained_on = [name for name, count in seen.items() if count]
    if trained_on and not allow_training:
        raise CbedgeError(
            f"At least {seen[trained_on[0]]} of these samples are training channels of "
            f"{trained_on[0]}, which would flatter it. Score on other channels, or add "
            "--allow-training-channels."
        )
    return Survey(usable, trained_on)


def check_same_frames(channels: Channels, shape: FrameShape, owner: str) -> None:
    if shape != channels.frame_shape:
        raise CbedgeError(
            f"{owner} has {shape}, but the test channels have {channels.frame_shape}. "
            "Use one shape throughout."
        )


def check_one_antenna(channels: Channels, subject: str) -> None:
    if channels.rx > 1:
        raise CbedgeError(
            f"{subject} is for UEs with one antenna, and these have {channels.rx}. Give it the "
            "channels of one antenna, or name the rx axis 'symbol' in --axes to score each alone."
        )
