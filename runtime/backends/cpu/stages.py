"""Method `gain` with long payloads, on the CPU."""

import numpy as np

from cbedge.runtime.backends.backend import OUT_OF_RANGE, Step
from cbedge.runtime.backends.cpu.compiled import CompiledBackend, direct
from cbedge.runtime.backends.cpu.directions import directions
from cbedge.runtime.backends.cpu.jit import kernel
from cbedge.runtime.backends.cpu.refine import best_fields
from cbedge.runtime.backends.cpu.refine_tables import StageTables, stage_tables
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.schemes import StagesScheme


@kernel
def _encode_frames(frames: np.ndarray, tables: StageTables, out: np.ndarray) -> None:
    for sample in range(len(frames)):
        e, in_range = directions(frames[sample], tables.edges)
        if in_range:
            for position, field in enumerate(best_fields(e, tables)):
                out[sample, position] = field
        else:
            out[sample, :] = OUT_OF_RANGE


class CpuBackend(CompiledBackend):
    def __init__(self, codebook: Codebook) -> None:
        assert isinstance(codebook.scheme, StagesScheme)
        super().__init__(codebook, _encode_frames, stage_tables(codebook.scheme))

    def steps(self) -> dict[str, Step]:
        find = direct(directions, self._tables.edges)
        return {
            "subband directions": lambda frame: find(frame)[0],
            "search": direct(best_fields, self._tables),
        }
