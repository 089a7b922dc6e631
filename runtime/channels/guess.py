"""Ranks the readings of an array by how far its values bear each out.

A score is in log odds. The weights began as a logistic fit to channels stored in random order,
such as those of tests/random_layouts.py.
"""

from collections.abc import Iterator
from itertools import product

from cbedge.runtime.channels.evidence import Axis, look_along
from cbedge.runtime.channels.glimpse import Glimpse
from cbedge.runtime.channels.layout import FRAME_NAMES, Layout, Names, known_axes, own_axes
from cbedge.runtime.limits import MAX_ANTENNAS, MAX_RX, MAX_SUBCARRIERS

_ARRAYS = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_PLAIN_LEAD, _KNOWN_LEAD, _OTHER_LEAD = 1, 2.3, 7


def rank_readings(
    glimpse: Glimpse, matlab: bool, subcarriers: int | None, antennas: int | None
) -> tuple[list[Names], bool]:
    """Those that fit the sizes, the likeliest first, and whether it leads by enough to be taken."""
    found = []
    for reim in glimpse.reim_axes:
        kept, patches = [n for n in range(len(glimpse.shape)) if n != reim], glimpse.patches(reim)
        shape = tuple(glimpse.shape[n] for n in kept)
        seen = [look_along(patches, n, length) for n, length in enumerate(shape)]
        unit = [glimpse.shape[n] <= MAX_ANTENNAS and glimpse.has_unit_rows([n], reim) for n in kept]
        known, distinct = known_axes(shape, matlab), dict[Names, Names]()
        for axes in [*known, *_any_axes(seen)]:
            roles = (a * (a in FRAME_NAMES and n > 1) for a, n in zip(axes, shape, strict=True))
            distinct.setdefault(tuple(roles), axes)
        for axes in distinct.values():
            band, array = Layout(axes).frame_shape(shape)
            fits = subcarriers in (None, band) and antennas in (None, array) and len(axes) > 1
            if fits and band <= MAX_SUBCARRIERS and array <= MAX_ANTENNAS:
                score = _score(axes, seen, axes in known, unit[axes.index("antenna")])
                score -= 4.2 * (reim not in (None, 0, 1, len(kept)))
                score -= 2 * (axes in known and axes[0] == "rx" and not matlab)
                lead = _KNOWN_LEAD if axes in known or antennas else _OTHER_LEAD
                plain = len(axes) <= 3 and axes == own_axes(len(axes)) and band != array
                named = axes if reim is None else (*axes[:reim], "reim", *axes[reim:])
                found.append((score, _PLAIN_LEAD if plain else lead, named, axes in known))
    frames = {tuple(a * (a in (*FRAME_NAMES[1:], "reim")) for a in each[2]) for each in found}
    unique = len(found) == 1 or (bool(subcarriers) and len(frames) == 1)
    found.sort(key=lambda each: (unique and each[3], each[0]), reverse=True)
    leads = len(found) > 1 and found[0][0] - found[1][0] >= found[0][1]
    return [each[2] for each in found], unique or leads


def _any_axes(seen: list[Axis]) -> Iterator[Names]:
    """Every choice of an array, and perhaps a band and the UE's antennas. Others may be time."""
    long = [n for n in reversed(range(len(seen))) if seen[n].length > 1]
    for array, band, rx in product(range(len(seen)), [*long, -1], [-2, *long]):
        if len({array, band, rx}) == 3 and (rx < 0 or seen[rx].length <= MAX_RX):
            names = {array: "antenna", band: "subcarrier", rx: "rx"}
            rest = sorted(set(long) - set(names), key=lambda n: seen[n].step.real)
            names |= {n: "slot" for n in rest[1:] if seen[n].step.real > 0.5}
            yield tuple(names.get(n, "sample") for n in range(len(seen)))


def _score(axes: Names, seen: list[Axis], known: bool, unit_rows: bool) -> float:
    """unit_rows: the array's rows have unit norm, so their phases may be arbitrary."""
    named = list(zip(axes, seen, strict=True))
    rx, band, array = (dict(named).get(name, Axis()) for name in FRAME_NAMES)
    others = [(name, each) for name, each in named if name not in FRAME_NAMES and each.length > 1]
    # Noise shrinks every step alike, so smoothness is measured against the strongest sign.
    top = max(0.05, *(max(abs(each.step), each.bend) for each in seen))
    own = known and axes[-2:] == FRAME_NAMES[1:]
    times = [each for name, each in others if name != "sample"]

    # What the shape says.
    score = 4.2 * known + 4.4 * (known and axes[1:3] == ("symbol", "rx") and seen[1].length > 1)
    score -= 3.1 * (array.length not in _ARRAYS) + 5.5 * (array.length == 1)
    score -= 1.9 * (1 < band.length < 12) + 2.2 * (band.length == 14)  # a slot's symbols
    score -= 2.3 * (rx.length not in (1, 2, 3, 4, 8)) + 3 * (own and len(axes) > 5) - 3 * unit_rows
    if top == 0.05:  # the values say nothing
        first = len(axes) <= 3 and axes[0] == own_axes(len(axes))[0] and "subcarrier" in axes
        score -= 4 * (band.length < array.length > 64) + 4 * (rx.length > array.length and not own)
        return score + 9 * known + 8 * first * (1 + own) - 3 * (axes[1:3] == ("antenna", "rx"))

    # What the values say of the band, the array, the UE's antennas and time.
    delays = 4.2 * (band.smoothness / top - 1) + 4.8 * band.order + 2.3 * band.lag
    delays += 1.9 * max(-0.5, min(array.width - band.width, 0.5)) - 3.9 * band.is_still
    score += (band.length > 1) * (max(delays, 0) if unit_rows else delays) - 1.1 * own
    score += 3 * array.bend + 1.5 * min(array.order, 0) - 5.3 * array.unevenness
    score += 1.3 * array.width - 5 * array.is_still - 2.1 * (array.length <= 4)
    score += 0.8 * (array.length > band.length > 1) + 0.3 * (axes[0] == "sample")
    score -= 2.4 * rx.unevenness + 4.1 * (rx.length > array.length)
    score -= 3.9 * (not times) * max(rx.step.real / top, 0) ** 2 + 3 * rx.is_still
    score -= 3 * sum(each.unevenness for each in times) + 2.5 * (not others)
    for _, each in others:  # samples, which should look like neither a band nor an array
        rough = 1 - each.smoothness / top
        score -= 3.4 * max(each.order, 0) * (1 - each.unevenness) * rough
        score -= (1.9 * max(each.lag, 0) + 3 * abs(each.lag)) / (1 + own)
        score -= 2.5 * (each.length <= 4 and rough > 0.3)
    return score
