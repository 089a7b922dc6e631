"""The long-payload search, which never forms a sum x of terms.

A path keeps, per subband, e^H x, |x|^2 and every shape^H x, and adding a term updates those from
a table of overlaps. Shapes are the vector lanes. Ramps come in conjugate pairs and are symmetric
about mid-band, which makes their transform a quarter of the work.

For a later layer, x stands for what is left of the sum outside the earlier layers.
"""

from typing import NamedTuple

import numpy as np

from cbedge.runtime.backends.cpu.buffers import scratch, zeroed
from cbedge.runtime.backends.cpu.jit import allocating, inline, kernel
from cbedge.runtime.backends.cpu.product import ROWS, add_product
from cbedge.runtime.backends.cpu.refine_tables import BLOCK, DELAYS_AT_ONCE, StageTables
from cbedge.runtime.backends.cpu.simd import (
    LANES,
    Vector,
    absolute,
    at_least,
    fma,
    greater,
    lane_max,
    load,
    load_splat,
    lowest_bit,
    maximum,
    splat,
    store,
    where,
)
from cbedge.runtime.schemes.refine import GROUPS, LEAST_POWER, QUARTER_TURNS

ANY_BEAM = -1
_FACTORS = 6  # for each subband

Sums = tuple[Vector, Vector, Vector, Vector]  # the even and odd halves' parts


class _Paths(NamedTuple):
    """One row per path, for this stage's paths and then the next's, or the other way round."""

    fields: np.ndarray  # int64 (path, field)
    starts: np.ndarray  # int64 (path,): which start's row of `e_on_shapes` it uses
    gains: np.ndarray  # float64 (path,), since paths can differ by less than float32 shows
    matches: np.ndarray  # complex128 (path, subband): e^H x
    powers: np.ndarray  # float64 (path, subband): |x|^2
    x_on_shapes: np.ndarray  # float32 (path, subband, parts, shape)
    # float32 (start, row, parts, shape): e's subbands, then each earlier layer's, then padding
    e_on_shapes: np.ndarray
    taken: np.ndarray  # float32 (start, subband, shape): each shape's power within those layers
    earlier: int


@kernel
def best_words(aim: np.ndarray, beam: int, widths: np.ndarray, tables: StageTables) -> np.ndarray:
    """As the reference's, int64 (field,).

    aim: complex64 (1 + layer, subband, antenna): e, outside the earlier layers, and then those.
    beam: ANY_BEAM. Or for `further_words` the first beam, and then `aim` ends with one more row, x.
    """
    subbands, stages, width = aim.shape[1], 0, tables.paths
    while stages < len(tables.ramps) and widths[1 + stages]:
        stages += 1
    paths = _started_paths(aim, beam, tables)
    promises, places = scratch(width * GROUPS), scratch(width * GROUPS)
    factors, folded = scratch(_FACTORS * subbands), scratch(4 * LANES * subbands)
    term, within = np.empty(subbands, np.complex64), scratch(tables.amplitudes[0].size)
    first, count = 0, tables.starts
    for stage in range(stages):
        amplitudes = tables.amplitudes[stage]
        if widths[1 + stage] < tables.widths[1 + stage]:
            _keep_favourites(amplitudes, tables.standings[stage], widths[1 + stage], within)
            amplitudes = within.reshape(amplitudes.shape)
        for path in range(count):
            offers = slice(path * GROUPS, (path + 1) * GROUPS)
            curvature = _set_factors(paths, first + path, tables.phasors[stage], factors)
            _make_offers(
                paths, first + path, tables, stage, amplitudes, factors, curvature, folded,
                promises[offers], places[offers], paths.gains[first + path] - paths.gains[first],
            )  # fmt: skip
        for child in range(width - first, 2 * width - first):
            offer = _take_greatest(promises[: count * GROUPS])
            parent, place = first + offer // GROUPS, int(places[offer])
            _extend(paths, parent, child, tables, stage, place, term)
            if stage + 1 < stages:
                _add_term(paths, parent, child, tables, place % amplitudes.shape[1], term)
        first, count = width - first, width
    winner = first
    for path in range(first, first + count):
        if paths.gains[path] > paths.gains[winner]:
            winner = path
    return paths.fields[winner]


@inline
def _keep_favourites(
    amplitudes: np.ndarray, standings: np.ndarray, width: int, out: np.ndarray
) -> None:
    reach = splat((1 << width) // 4)
    for at in range(0, len(out), LANES):
        store(out, at, where(greater(reach, load(standings, at)), load(amplitudes, at), splat(0)))


@allocating
def _started_paths(aim: np.ndarray, given: int, tables: StageTables) -> _Paths:
    (_, subbands, antennas), afresh = aim.shape, given == ANY_BEAM
    layers = len(aim) - (not afresh)
    shapes, count = tables.shapes.shape[2], 2 * tables.paths
    rows = -(-2 * len(aim) * subbands // ROWS) * ROWS
    paths = _Paths(
        np.zeros((count, 1 + len(tables.ramps)), np.int64),
        np.empty(count, np.int64),
        np.empty(count, np.float64),
        np.empty((count, subbands), np.complex128),
        np.empty((count, subbands), np.float64),
        scratch(count * 2 * subbands * shapes).reshape(count, subbands, 2, shapes),
        zeroed(tables.starts * rows * shapes).reshape(tables.starts, rows // 2, 2, shapes),
        zeroed(tables.starts * subbands * shapes * (layers > 1)),
        layers - 1,
    )
    left = zeroed(rows * 2 * antennas).reshape(rows // 2, 2, antennas, 2)
    for t in range(subbands):
        for antenna in range(antennas):
            _set_left(left, t, antenna, aim[0, t, antenna])
    blocks = tables.beam_blocks[: len(tables.beam_blocks) * afresh]
    gains = _first_gains(left[: -(-2 * subbands // ROWS) * ROWS // 2], blocks)

    on_beam = np.empty(len(aim) * subbands, np.complex128)
    for start in range(tables.starts):
        beam = _take_greatest(gains) if afresh else given
        paths.fields[start, 0], paths.starts[start] = beam, start
        for row in range(len(aim) * subbands):
            match, vector = np.complex64(0), aim[row // subbands, row % subbands]
            x = tables.beams[beam] if afresh else aim[layers, row % subbands]
            for antenna in range(antennas):
                unturned = vector[antenna] * tables.carriers[beam, antenna].conjugate()
                _set_left(left, row, antenna, unturned)
                match += vector[antenna].conjugate() * x[antenna]
            on_beam[row] = match
        _project(left, tables.shapes, paths.e_on_shapes[start])
        for t in range(subbands):
            own = layers * subbands + t
            paths.matches[start, t] = on_beam[t]
            paths.powers[start, t] = 1 if afresh else on_beam[own].real
            overlaps = tables.overlaps[shapes + beam] if afresh else paths.e_on_shapes[start, own]
            for at in range(0, 2 * shapes, LANES):
                store(paths.x_on_shapes[start, t], at, load(overlaps, at))
            for row in range(subbands + t, layers * subbands, subbands):
                _start_outside(paths, start, t, paths.e_on_shapes[start, row], on_beam[row])
        _set_gain(paths, start)
    return paths


@inline
def _start_outside(paths: _Paths, start: int, t: int, layer: np.ndarray, inner: complex) -> None:
    """Take one earlier layer w out of a first beam. layer: shape^H w. inner: w^H beam."""
    _, subbands, _, shapes = paths.x_on_shapes.shape
    paths.powers[start, t] -= inner.real**2 + inner.imag**2
    x = paths.x_on_shapes[start, t]
    _add_multiple(x, -inner, layer, x)
    for shape in range(0, shapes, LANES):
        real, imag = load(layer, shape), load(layer, shapes + shape)
        at = (start * subbands + t) * shapes + shape
        store(paths.taken, at, load(paths.taken, at) + real * real + imag * imag)


@inline
def _set_left(left: np.ndarray, t: int, antenna: int, value: complex) -> None:
    """Two real rows per subband, e and -j e, give both parts of v^H e in one real product."""
    left[t, 0, antenna, 0], left[t, 0, antenna, 1] = value.real, value.imag
    left[t, 1, antenna, 0], left[t, 1, antenna, 1] = value.imag, -value.real


@inline
def _project(left: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """out[t, parts, k] += v_k^H e_t"""
    depth, count = 2 * len(vectors), vectors.shape[2]
    add_product(out, 2 * len(left), count, left, depth, 1, vectors, depth, vectors, 0, 0)


@allocating
def _first_gains(left: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    gains, parts = scratch(len(blocks) * BLOCK), zeroed(2 * len(left) * BLOCK)
    for block in range(len(blocks)):
        _project(left, blocks[block], parts)
        for lane in range(0, BLOCK, LANES):
            gain = splat(0)
            for at in range(lane, len(parts), BLOCK):
                gain = fma(load(parts, at), load(parts, at), gain)
                store(parts, at, splat(0))
            store(gains, block * BLOCK + lane, gain)
    return gains


@inline
def _take_greatest(values: np.ndarray) -> int:
    """Where the greatest value is, the earliest among equals. It is then struck out."""
    top = load(values, 0)
    for at in range(LANES, len(values), LANES):
        top = maximum(load(values, at), top)
    greatest = splat(lane_max(top))
    for at in range(0, len(values), LANES):
        mask = at_least(load(values, at), greatest)
        if mask:
            values[at + lowest_bit(mask)] = -np.inf
            return at + lowest_bit(mask)
    return 0


@inline
def _fit(paths: _Paths, path: int, t: int) -> tuple[complex, float, float]:
    """conj(c) and |c|^2, for the c that brings c * x nearest to e, and 1 / |x|^2."""
    inverse, match = 1 / max(paths.powers[path, t], LEAST_POWER), paths.matches[path, t]
    real, imag = match.real * inverse, match.imag * inverse
    return complex(real, imag), real * real + imag * imag, inverse


@inline
def _set_gain(paths: _Paths, path: int) -> None:
    gain = 0.0
    for t in range(paths.powers.shape[1]):
        gain += _fit(paths, path, t)[1] * max(paths.powers[path, t], LEAST_POWER)
    paths.gains[path] = gain


@inline
def _set_factors(paths: _Paths, path: int, phasor: complex, factors: np.ndarray) -> float:
    """Per subband, what `_residual` multiplies by. Returns the sum of |c|^2."""
    subbands, total = paths.powers.shape[1], 0.0
    for t in range(subbands):
        fit, weight, inverse = _fit(paths, path, t)
        on_e = fit * phasor.conjugate()
        factors[5 * t], factors[5 * t + 1] = on_e.real, on_e.imag
        factors[5 * t + 2], factors[5 * t + 3] = -weight * phasor.real, weight * phasor.imag
        factors[5 * t + 4] = inverse / 2 if 2 * t + 1 == subbands else inverse
        factors[5 * subbands + t] = weight
        total += weight
    return total


@inline
def _residual(
    paths: _Paths, path: int, t: int, shape: int, factors: np.ndarray
) -> tuple[Vector, Vector, Vector]:
    """The parts of shape^H (e - c x) conj(c phasor), and |shape^H e|^2 / |x|^2."""
    _, subbands, _, shapes = paths.x_on_shapes.shape
    at = (paths.starts[path] * paths.e_on_shapes.shape[1] + t) * 2 * shapes + shape
    e_real, e_imag = load(paths.e_on_shapes, at), load(paths.e_on_shapes, at + shapes)
    at = (path * subbands + t) * 2 * shapes + shape
    x_real, x_imag = load(paths.x_on_shapes, at), load(paths.x_on_shapes, at + shapes)
    a, b = load_splat(factors, 5 * t), load_splat(factors, 5 * t + 1)
    c, d = load_splat(factors, 5 * t + 2), load_splat(factors, 5 * t + 3)
    return (
        a * e_real - b * e_imag + c * x_real - d * x_imag,
        a * e_imag + b * e_real + c * x_imag + d * x_real,
        fma(e_real, e_real, e_imag * e_imag) * load_splat(factors, 5 * t + 4),
    )


@inline
def _make_offers(
    paths: _Paths,
    path: int,
    tables: StageTables,
    stage: int,
    amplitudes: np.ndarray,
    factors: np.ndarray,
    total_weight: float,
    folded: np.ndarray,
    promises: np.ndarray,
    places: np.ndarray,
    lead: float,
) -> None:
    """For each group of shapes, the best place, and its rise plus the path's lead on the first."""
    _, subbands, _, shapes = paths.x_on_shapes.shape
    lower, power = tables.waves.shape[2], 0.0
    for t in range(subbands):
        power += max(paths.powers[path, t], LEAST_POWER)
    damping = splat(tables.damping * subbands / power)
    for group in range(0, GROUPS, LANES):
        best = (splat(0), splat(0))
        for shape in range(group, shapes, GROUPS):
            curvature = splat(total_weight)
            for t in range(subbands * (paths.earlier > 0)):
                taken = load(paths.taken, (paths.starts[path] * subbands + t) * shapes + shape)
                curvature = curvature - taken * load_splat(factors, 5 * subbands + t)
            for t in range(lower):
                real, imag, share = _residual(paths, path, t, shape, factors)
                far_real, far_imag, far = _residual(paths, path, subbands - 1 - t, shape, factors)
                curvature = curvature - (share + far)
                store(folded, 4 * t * LANES, real + far_real)
                store(folded, (4 * t + 1) * LANES, imag + far_imag)
                store(folded, (4 * t + 2) * LANES, real - far_real)
                store(folded, (4 * t + 3) * LANES, imag - far_imag)
            half = curvature * splat(0.5)
            best = _scan_delays(tables, stage, amplitudes, shape, folded, half, best)
        half_rise, first_lane_place = best
        store(places, group, where(greater(half_rise, splat(0)), first_lane_place, splat(-LANES)))
        for lane in range(LANES):
            places[group + lane] = max(places[group + lane] + np.float32(lane), np.float32(0))
            promises[group + lane] = (
                amplitudes[divmod(np.uint32(places[group + lane]), np.uint32(shapes))] ** 2
            )
        growth = fma(damping, load(promises, group), splat(1))
        store(promises, group, fma(splat(2), half_rise / growth, splat(lead)))


@inline
def _scan_delays(
    tables: StageTables,
    stage: int,
    amplitudes: np.ndarray,
    shape: int,
    folded: np.ndarray,
    half_curvature: Vector,
    best: tuple[Vector, Vector],
) -> tuple[Vector, Vector]:
    """Update each lane's best (half of the rise, place of lane 0) with one vector of shapes."""
    waves, shapes = tables.waves, amplitudes.shape[1]
    for block in range(-(-tables.delay_counts[stage] // DELAYS_AT_ONCE)):
        one = two = (splat(0), splat(0), splat(0), splat(0))
        for t in range(waves.shape[2]):
            at = 4 * ((stage * waves.shape[1] + block) * waves.shape[2] + t)
            one = _add_wave(one, folded, t, load_splat(waves, at), load_splat(waves, at + 1))
            two = _add_wave(two, folded, t, load_splat(waves, at + 2), load_splat(waves, at + 3))
        place = block * DELAYS_AT_ONCE * shapes + shape
        best = _offer_pair(one, amplitudes, place, half_curvature, best)
        best = _offer_pair(two, amplitudes, place + 2 * shapes, half_curvature, best)
    return best


@inline
def _add_wave(sums: Sums, folded: np.ndarray, t: int, cosine: Vector, sine: Vector) -> Sums:
    return (
        fma(cosine, load(folded, 4 * t * LANES), sums[0]),
        fma(cosine, load(folded, (4 * t + 1) * LANES), sums[1]),
        fma(sine, load(folded, (4 * t + 2) * LANES), sums[2]),
        fma(sine, load(folded, (4 * t + 3) * LANES), sums[3]),
    )


@inline
def _offer_pair(
    sums: Sums,
    amplitudes: np.ndarray,
    place: int,
    half_curvature: Vector,
    best: tuple[Vector, Vector],
) -> tuple[Vector, Vector]:
    """The slopes of a pair of delays are even + j odd and even - j odd."""
    even_real, even_imag, odd_real, odd_imag = sums
    along = maximum(absolute(even_real - odd_imag), absolute(even_imag + odd_real))
    best = _offer(along, load(amplitudes, place), place, half_curvature, best)
    place += amplitudes.shape[1]
    along = maximum(absolute(even_real + odd_imag), absolute(even_imag - odd_real))
    return _offer(along, load(amplitudes, place), place, half_curvature, best)


@inline
def _offer(
    along: Vector,
    amplitude: Vector,
    place: int,
    half_curvature: Vector,
    best: tuple[Vector, Vector],
) -> tuple[Vector, Vector]:
    half_rise = amplitude * (along - amplitude * half_curvature)
    return maximum(half_rise, best[0]), where(greater(half_rise, best[0]), splat(place), best[1])


@inline
def _extend(
    paths: _Paths,
    parent: int,
    child: int,
    tables: StageTables,
    stage: int,
    place: int,
    term: np.ndarray,
) -> None:
    """Make `child` the parent plus the term at `place`, at its best quarter turn."""
    _, subbands, _, shapes = paths.x_on_shapes.shape
    delay, shape = divmod(place, shapes)
    ramp = tables.ramps[stage, delay]
    on_e, on_x = paths.e_on_shapes[paths.starts[parent]], paths.x_on_shapes[parent]
    slope = 0j
    for t in range(subbands):
        fit, weight, _ = _fit(paths, parent, t)
        residual = fit * complex(on_e[t, 0, shape], on_e[t, 1, shape])
        residual -= complex(weight * on_x[t, 0, shape], weight * on_x[t, 1, shape])
        slope += ramp[t].conjugate() * residual
    turn = 2 * (slope.real < 0) if abs(slope.real) >= abs(slope.imag) else 1 + 2 * (slope.imag < 0)

    amplitude, start = tables.amplitudes[stage, delay, shape], paths.starts[parent]
    for t in range(subbands):
        term[t] = z = amplitude * QUARTER_TURNS[turn] * ramp[t]
        added = z * complex(on_e[t, 0, shape], -on_e[t, 1, shape])
        cross = z.real * on_x[t, 0, shape] + z.imag * on_x[t, 1, shape]
        paths.matches[child, t] = paths.matches[parent, t] + added
        free = 1 - paths.taken[(start * subbands + t) * shapes + shape] if paths.earlier else 1.0
        paths.powers[child, t] = paths.powers[parent, t] + 2 * cross + amplitude**2 * free
    _set_gain(paths, child)
    paths.starts[child] = start
    for field in range(stage + 1):
        paths.fields[child, field] = paths.fields[parent, field]
    paths.fields[child, stage + 1] = 4 * place + turn if place else 0


@inline
def _add_term(
    paths: _Paths, parent: int, child: int, tables: StageTables, shape: int, term: np.ndarray
) -> None:
    """Set the child's shape^H x, which only a further stage needs."""
    layers = paths.e_on_shapes[paths.starts[parent]]
    for t in range(len(term)):
        after = paths.x_on_shapes[child, t]
        _add_multiple(paths.x_on_shapes[parent, t], term[t], tables.overlaps[shape], after)
        for row in range(len(term) + t, (1 + paths.earlier) * len(term), len(term)):
            inner = complex(layers[row, 0, shape], -layers[row, 1, shape])
            _add_multiple(after, -term[t] * inner, layers[row], after)


@inline
def _add_multiple(before: np.ndarray, z: complex, other: np.ndarray, after: np.ndarray) -> None:
    """after = before + z * other, each (parts, shape)."""
    shapes, z_real, z_imag = other.shape[1], splat(z.real), splat(z.imag)
    for at in range(0, shapes, LANES):
        real, imag = load(other, at), load(other, shapes + at)
        store(after, at, load(before, at) + z_real * real - z_imag * imag)
        store(after, at + shapes, load(before, at + shapes) + z_real * imag + z_imag * real)
