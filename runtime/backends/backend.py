"""The contract between `UE` and a back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

# Powers that float32 handles with room to spare: the delay window's energy for `cnn`, the
# strongest subcarrier's power for `gain`.
LOWEST_POWER, HIGHEST_POWER = 1e-24, 1e30

# Returned as the first field when that power is outside the range, or any value is not finite.
# `UE` then looks at the frame itself, which keeps those checks off the fast path.
OUT_OF_RANGE = -1

Step = Callable[[Any], Any]


class Backend(ABC):
    """Turns frames into their reports' fields, for one codebook.

    `UE` checks the input and makes one call at a time. Frames are C-contiguous, aligned complex64
    of the codebook's shape, and may be read-only. The constructor raises `BackendUnavailableError`
    if the back end cannot run.
    """

    parallel_batches = False  # if set, `search_request` may also be called by many threads at once

    @abstractmethod
    def search_request(self, frames: np.ndarray, request: np.ndarray) -> np.ndarray:
        """A new int64 (sample, candidate, layer * field) array.

        frames: (sample, rx, subcarrier, antenna).
        request: the bits of each field of each report to find, int64 (candidate, layer, field).
            A field that is not sent has 0, and is 0.
        """

    @abstractmethod
    def search(self, frame: np.ndarray) -> list[int]:
        """The fields of the rank-1 report of all the bits, for one (subcarrier, antenna) frame."""

    def search_antennas(self, frame: np.ndarray) -> list[int] | None:
        """The same for (rx, subcarrier, antenna), or None to leave it to `search_request`."""
        return None

    def candidate_sinr(
        self, frames: np.ndarray, fields: np.ndarray, request: np.ndarray, noise_power: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The arguments of `best_candidate` for what a search found, or None to leave it to NumPy.

        Any thread may call it, with frames of any complex type and scale.
        """
        return None

    def steps(self) -> dict[str, Step]:
        """The steps of `search`, to time. The first takes the frame, the next its result, etc."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Free what the garbage collector would not. Calling it twice is harmless."""
