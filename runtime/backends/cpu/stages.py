"""Method `gain` beyond one search, at any rank, on the CPU."""

import numpy as np

from cbedge.runtime.backends.backend import OUT_OF_RANGE, Step
from cbedge.runtime.backends.cpu.compiled import CompiledBackend, direct
from cbedge.runtime.backends.cpu.directions import directions
from cbedge.runtime.backends.cpu.eigenvectors import layer_directions
from cbedge.runtime.backends.cpu.jit import allocating, inline, kernel
from cbedge.runtime.backends.cpu.refine import best_words
from cbedge.runtime.backends.cpu.refine_tables import StageTables, stage_tables
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.schemes import LayersScheme, StagesScheme
from cbedge.runtime.schemes.refine import QUARTER_TURNS

Tables = tuple[StageTables, StageTables]  # the first layer's, and the later ones'


@kernel
def frame_directions(frame: np.ndarray, edges: np.ndarray, layers: int) -> tuple[np.ndarray, bool]:
    """As `StagesScheme.directions`, for an (rx, subcarrier, antenna) frame, and if in range."""
    if len(frame) > 1:
        return layer_directions(frame, edges, layers)
    e, in_range = directions(frame[0], edges)
    return e.reshape(1, *e.shape), in_range


@kernel
def _encode_frames(
    frames: np.ndarray, request: np.ndarray, tables: Tables, out: np.ndarray
) -> None:
    for sample in range(len(frames)):
        e, in_range = frame_directions(frames[sample], tables[0].edges, request.shape[1])
        if not in_range:
            out[sample, 0, 0] = OUT_OF_RANGE
        for candidate in range(len(request) * in_range):
            _search_layers(e, request[candidate], tables, out[sample, candidate])


@allocating
def _search_layers(e: np.ndarray, widths: np.ndarray, both: Tables, out: np.ndarray) -> None:
    """Past the first layer, all is seen with that layer's carrier taken off."""
    aim = np.empty_like(e)  # the next layer's e, and then the layers so far
    for layer in range(len(widths)):
        if not widths[layer, 0]:
            return
        tables = both[min(layer, 1)]
        if layer:
            _unturn(e[layer], both[0].carriers[out[0]], aim[0])
            _take_out(aim[1 : 1 + layer], aim[0])
        words = best_words(aim[: 1 + layer] if layer else e[:1], widths[layer], tables)
        _write_fields(words, widths[layer], tables, out[layer * widths.shape[1] :])
        if layer + 1 < len(widths) and widths[layer + 1, 0]:
            _expand(words, tables, layer > 0, aim[1 + layer])
            _take_out(aim[1 : 1 + layer], aim[1 + layer])
            _normalise(aim[1 + layer])


@inline
def _write_fields(
    words: np.ndarray, widths: np.ndarray, tables: StageTables, out: np.ndarray
) -> None:
    for field, word in enumerate(words):
        out[field] = word
        if field and widths[field] < tables.widths[field]:
            delay, shape = divmod(word // 4, tables.standings.shape[2])
            out[field] = 4 * int(tables.standings[field - 1, delay, shape]) + word % 4


@allocating
def _expand(words: np.ndarray, tables: StageTables, turned: bool, x: np.ndarray) -> None:
    """x = the first beam plus the terms, times its carrier if `turned`."""
    subbands, antennas = x.shape
    vector = np.empty(antennas, np.complex64)
    for stage in range(-1, len(words) - 1):
        word = words[1 + stage]
        if stage >= 0 and not word:
            continue
        delay, shape = divmod(word // 4, tables.shapes.shape[2])
        for a in range(antennas):
            if stage < 0:
                vector[a] = tables.unturned_beams[word, a]
            else:
                vector[a] = complex(tables.shapes[a, 0, shape], tables.shapes[a, 1, shape])
            if turned:
                vector[a] *= tables.carriers[words[0], a]
        for t in range(subbands):
            row = x[t]
            if stage < 0:
                for a in range(antennas):
                    row[a] = vector[a]
                continue
            z = tables.amplitudes[stage, delay, shape] * QUARTER_TURNS[word % 4]
            z *= tables.ramps[stage, delay, t]
            for a in range(antennas):
                row[a] += z * vector[a]


@inline
def _unturn(e: np.ndarray, carrier: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(e)):
        for a in range(len(carrier)):
            out[t, a] = e[t, a] * carrier[a].conjugate()


@inline
def _take_out(layers: np.ndarray, x: np.ndarray) -> None:
    for layer in range(len(layers)):
        for t in range(len(x)):
            w, row, inner = layers[layer, t], x[t], np.complex64(0)
            for a in range(len(row)):
                inner += w[a].conjugate() * row[a]
            for a in range(len(row)):
                row[a] -= inner * w[a]


@inline
def _normalise(x: np.ndarray) -> None:
    """A layer that lies within the earlier ones becomes zero, so it takes nothing from the next."""
    for t in range(len(x)):
        row, power = x[t], np.float32(0)
        for value in row:
            power += value.real * value.real + value.imag * value.imag
        scale = np.complex64(1 / np.sqrt(power) if power > 1e-6 else 0)
        for a in range(len(row)):
            row[a] *= scale


class CpuBackend(CompiledBackend):
    def __init__(self, codebook: Codebook) -> None:
        scheme = codebook.scheme
        assert isinstance(scheme, StagesScheme)
        first = stage_tables(scheme)
        later = stage_tables(scheme.later) if isinstance(scheme, LayersScheme) else first
        super().__init__(codebook, _encode_frames, (first, later))

    def steps(self) -> dict[str, Step]:
        tables = self._tables[0]
        find = direct(frame_directions, tables.edges, 1)
        return {
            "subband directions": lambda frame: find(frame[None])[0],
            "search": direct(best_words, tables.widths, tables),
        }
