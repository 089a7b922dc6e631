"""Names an array's axes where its shape leaves no real doubt, and otherwise says what to add."""

from collections.abc import Callable, Iterable
from itertools import permutations

from cbedge.runtime.channels.layout import SAMPLE_NAMES, TOOL_AXES, Layout, Names, Shape, own_axes
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.limits import MAX_ANTENNAS, MAX_SUBCARRIERS

USUAL_ANTENNAS = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
MANY_ANTENNAS = 64
USUAL_UE_ANTENNAS = (2, 3, 4, 6, 8, 16)
MOST_TOOL_UE_ANTENNAS = 4
_SLOT_SYMBOLS = 14
_MOST_SUGGESTIONS = 3


def guess_axes(
    shape: Shape, is_complex: bool, matlab: bool, subcarriers: int | None, antennas: int | None
) -> Names:
    """Name the axes of `shape`, given the sizes that a codebook or --antennas demands.

    Raises a `CbedgeError` whose text follows the array's name and shape.
    """
    if is_complex:
        settled, fitting = _readings(shape, matlab, subcarriers, antennas)
    else:
        settled, fitting = _real_readings(shape, matlab, subcarriers, antennas)
    if len(settled) == 1:
        return settled[0]
    if not fitting:
        raise CbedgeError(_no_fit(subcarriers, antennas))
    choices = []
    for axes in (settled or fitting)[:_MOST_SUGGESTIONS]:
        band, array = _frame_shape(axes, shape)
        choices.append(f"--axes {','.join(axes)} (frames of {band} x {array})")
    remedy = "Name them" if antennas else "Give --antennas, or name them"
    raise CbedgeError(f"does not settle its axes. {remedy}, for example {' or '.join(choices)}.")


def _real_readings(
    shape: Shape, matlab: bool, subcarriers: int | None, antennas: int | None
) -> tuple[list[Names], list[Names]]:
    if 2 not in shape:
        raise CbedgeError(
            "is real, with no axis of length 2 for real and imaginary parts. Save complex "
            "channels, or add --axes csinet if it is CsiNet's HT."
        )
    settled: list[Names] = []
    fitting: list[Names] = []
    for axis in reversed([axis for axis, length in enumerate(shape) if length == 2]):
        rest = shape[:axis] + shape[axis + 1 :]
        found = _readings(rest, matlab, subcarriers, antennas)
        for readings, more in zip((settled, fitting), found, strict=True):
            readings += [(*axes[:axis], "reim", *axes[axis:]) for axes in more]
    return settled, fitting


def _readings(
    shape: Shape, matlab: bool, subcarriers: int | None, antennas: int | None
) -> tuple[list[Names], list[Names]]:
    """The readings that the shape speaks for, and all that fit, the likeliest first."""

    def fits(axes: Names) -> bool:
        band, array = _frame_shape(axes, shape)
        demanded = subcarriers in (None, band) and antennas in (None, array)
        return demanded and band <= MAX_SUBCARRIERS and array <= MAX_ANTENNAS

    def where(test: Callable[[Names, Shape], bool], readings: list[Names]) -> list[Names]:
        return [axes for axes in readings if test(axes, shape)]

    own = _name_rx(("sample",) * (len(shape) - 2) + ("subcarrier", "antenna"), shape)
    if len(shape) == 5 and (shape[2] == 1 or "rx" in own):
        own = own_axes(5)
    tools = list(filter(fits, where(_tool_could_write, _tool_readings(len(shape), matlab))))
    plain = len(shape) in (2, 3) or (len(shape) > 3 and shape[-2] > 1)
    known = _distinct([own, *tools] if plain and fits(own) else tools, shape)
    others = [_name_rx(axes, shape) for axes in _all_readings(len(shape), subcarriers == 1)]
    fitting = _distinct([*known, *filter(fits, others)], shape)
    likely = where(_likely, known)
    # cbedge's own order is always on offer, however unusual its sizes.
    plausible = where(_likely, fitting)
    ranked = _distinct([*likely, *plausible[:1], *known, *plausible, *fitting], shape)

    if len(shape) <= 3 and own in (known if antennas else likely):
        return [own], ranked
    if antennas is None:
        # (N, 1, 64, 32) is cbedge's order, but also DeepMIMO's with few subcarriers.
        most = MANY_ANTENNAS if "rx" in own else 2 * MANY_ANTENNAS
        sizes = [size for size in USUAL_ANTENNAS if size <= most]
        rivals = [axes for axes in tools if _frame_shape(axes, shape)[1] in sizes]
        return _distinct([*likely, *rivals], shape) if likely else [], ranked
    if len(fitting) == 1:
        return fitting, ranked
    antenna_first = (*own[:-2], "antenna", "subcarrier")
    if subcarriers is None and not known and antenna_first in fitting:
        return [antenna_first], ranked
    return (likely or known) if subcarriers is None else known, ranked


def _name_rx(axes: Names, shape: Shape) -> Names:
    """Where samples come first, the last further sample axis is the UE's antennas if it can be."""
    spare = [axis for axis, name in enumerate(axes) if name == "sample"]
    if len(spare) < 2 or spare[0] or shape[spare[-1]] not in USUAL_UE_ANTENNAS:
        return axes
    return (*axes[: spare[-1]], "rx", *axes[spare[-1] + 1 :])


def _tool_readings(count: int, matlab: bool) -> list[Names]:
    """MATLAB drops trailing axes of length 1, and users stack its arrays on a further axis."""
    readings = [axes for axes in TOOL_AXES.values() if len(axes) == count]
    if matlab and count == 3:
        readings.append(TOOL_AXES["quadriga"][:3])
    if count == 5:
        readings += [(*TOOL_AXES[tool], "sample") for tool in ("quadriga", "matlab5g")]
    return readings


def _all_readings(count: int, single_subcarrier: bool) -> list[Names]:
    """Every choice of a subcarrier and an antenna axis, those with samples first leading."""
    bands = [*reversed(range(count)), *[-1] * single_subcarrier]
    pairs = sorted(permutations(bands, 2), key=min, reverse=True)
    return [
        tuple({band: "subcarrier", array: "antenna"}.get(axis, "sample") for axis in range(count))
        for band, array in pairs
        if array >= 0
    ]


def _tool_could_write(axes: Names, shape: Shape) -> bool:
    subcarriers, antennas = _frame_shape(axes, shape)
    ue_antennas = shape[axes.index("rx")]
    if len(axes) == len(TOOL_AXES["sionna"]):
        return ue_antennas <= antennas
    if "symbol" in axes:
        wideband = shape[axes.index("symbol")] in (1, _SLOT_SYMBOLS) and subcarriers % 12 == 0
    else:  # DeepMIMO's default is a single subcarrier
        wideband = axes == TOOL_AXES["deepmimo"] or (12 <= subcarriers != _SLOT_SYMBOLS)
    return wideband and ue_antennas <= min(antennas, MOST_TOOL_UE_ANTENNAS)


def _likely(axes: Names, shape: Shape) -> bool:
    """Whether the antenna axis looks more like an array than the other axes do."""
    subcarriers, antennas = _frame_shape(axes, shape)
    if len(axes) == len(TOOL_AXES["sionna"]) and "symbol" in axes:
        return True
    if antennas in USUAL_ANTENNAS:
        few = subcarriers not in USUAL_ANTENNAS and antennas <= MANY_ANTENNAS
        return antennas <= subcarriers or few
    return antennas <= min(subcarriers, MANY_ANTENNAS) and not set(shape) & set(USUAL_ANTENNAS)


def _distinct(readings: Iterable[Names], shape: Shape) -> list[Names]:
    """Keep the first of readings that differ only outside a frame's band and array."""
    outside = (*SAMPLE_NAMES, "rx")
    first: dict[Names, Names] = {}
    for axes in readings:
        roles = ("" if n == 1 or a in outside else a for a, n in zip(axes, shape, strict=True))
        first.setdefault(tuple(roles), axes)
    return list(first.values())


def _frame_shape(axes: Names, shape: Shape) -> tuple[int, int]:
    return Layout(axes).frame_shape(shape)


def _no_fit(subcarriers: int | None, antennas: int | None) -> str:
    if subcarriers:
        return (
            f"does not fit the codebook, which is for {subcarriers} subcarriers and {antennas} "
            "antennas. Use a codebook designed for this shape, or name the axes with --axes. "
            "For the same band on another grid, give run --subcarriers."
        )
    if antennas:
        return f"has no reading with {antennas} antennas. Check --antennas, or give --axes."
    return (
        f"has no two axes for at most {MAX_SUBCARRIERS} subcarriers and {MAX_ANTENNAS} antennas. "
        "Save it as (sample, subcarrier, antenna), within those limits."
    )
