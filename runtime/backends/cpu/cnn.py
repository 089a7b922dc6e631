"""Method `cnn` on the CPU."""

import numpy as np

from cbedge.runtime.backends.backend import HIGHEST_POWER, LOWEST_POWER, OUT_OF_RANGE, Step
from cbedge.runtime.backends.cpu.centroid_search import (
    CentroidTables,
    centroid_tables,
    nearest_centroid,
)
from cbedge.runtime.backends.cpu.cnn1 import Cnn1Tables, cnn1, cnn1_tables
from cbedge.runtime.backends.cpu.combine import combined
from cbedge.runtime.backends.cpu.compiled import CompiledBackend, Direct
from cbedge.runtime.backends.cpu.delay_angle import (
    DelayAngleTables,
    delay_angle,
    delay_angle_tables,
)
from cbedge.runtime.backends.cpu.jit import kernel
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.schemes import CnnScheme

Tables = tuple[DelayAngleTables, Cnn1Tables, CentroidTables]


@kernel
def _encode_frames(frames: np.ndarray, _: np.ndarray, tables: Tables, out: np.ndarray) -> None:
    for sample in range(len(frames)):
        frame = combined(frames[sample]) if frames.shape[1] > 1 else frames[sample]
        planes, energy = delay_angle(frame[0], tables[0])
        if LOWEST_POWER <= energy <= HIGHEST_POWER:
            out[sample, 0, 0] = nearest_centroid(cnn1((planes, energy), tables[1]), tables[2])
        else:
            out[sample, 0, 0] = OUT_OF_RANGE


class CpuBackend(CompiledBackend):
    def __init__(self, codebook: Codebook) -> None:
        scheme = codebook.scheme
        assert isinstance(scheme, CnnScheme)
        window = delay_angle_tables(scheme.frame_shape, scheme.first_tap)
        tables = (window, cnn1_tables(scheme), centroid_tables(scheme))
        super().__init__(codebook, _encode_frames, tables)

    def steps(self) -> dict[str, Step]:
        kernels = {"2D-DFT": delay_angle, "CNN1": cnn1, "search": nearest_centroid}
        return {name: Direct(kernels[name], self._tables[i]) for i, name in enumerate(kernels)}
