"""The staged search's two steps on whole batches, for the designer."""

import numpy as np

from cbedge.runtime.backends.cpu.compiled import direct
from cbedge.runtime.backends.cpu.directions import directions
from cbedge.runtime.backends.cpu.refine import best_fields
from cbedge.runtime.backends.cpu.refine_tables import stage_tables
from cbedge.runtime.frames import at_unit_scale
from cbedge.runtime.schemes import StagesScheme


def find_directions(frames: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """`leading_directions` of frames at any scale: complex64 (sample, subband, antenna)."""
    find = direct(directions, edges.astype(np.int64))
    return np.array([find(frame)[0] for frame in at_unit_scale(frames)])


def search_directions(scheme: StagesScheme, e: np.ndarray) -> np.ndarray:
    """The fields that a UE reports for those directions: int64 (sample, field)."""
    return np.array(list(map(direct(best_fields, stage_tables(scheme)), e)))
