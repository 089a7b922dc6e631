"""Method `gain` with one search, on the CPU."""

import numpy as np

from cbedge.runtime.backends.backend import OUT_OF_RANGE, Step
from cbedge.runtime.backends.cpu.beam_scan import MOST_ANTENNAS, projector_table, scan_beams
from cbedge.runtime.backends.cpu.beam_search import BeamTables, beam_tables, best_beam
from cbedge.runtime.backends.cpu.compiled import CompiledBackend, direct
from cbedge.runtime.backends.cpu.covariance import covariance
from cbedge.runtime.backends.cpu.jit import kernel
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.schemes import GainScheme


@kernel
def _encode_by_search(frames: np.ndarray, tables: BeamTables, out: np.ndarray) -> None:
    for sample in range(len(frames)):
        packed, in_range = covariance(frames[sample])
        out[sample, 0] = best_beam(packed, tables) if in_range else OUT_OF_RANGE


@kernel
def _encode_by_scan(frames: np.ndarray, projectors: np.ndarray, out: np.ndarray) -> None:
    for sample in range(len(frames)):
        packed, in_range = covariance(frames[sample])
        out[sample, 0] = scan_beams(packed, projectors) if in_range else OUT_OF_RANGE


class CpuBackend(CompiledBackend):
    def __init__(self, codebook: Codebook) -> None:
        scheme = codebook.scheme
        assert isinstance(scheme, GainScheme)
        if scheme.antennas <= MOST_ANTENNAS:
            super().__init__(codebook, _encode_by_scan, projector_table(scheme.beams))
            self._search = scan_beams
        else:
            super().__init__(codebook, _encode_by_search, beam_tables(scheme.beams))
            self._search = best_beam

    def steps(self) -> dict[str, Step]:
        return {
            "covariance": lambda frame: covariance(frame)[0],
            "search": direct(self._search, self._tables),
        }
