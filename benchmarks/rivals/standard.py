"""Every 3GPP codebook that is defined for an array, and why the others are not."""

from collections import defaultdict
from dataclasses import dataclass

from cbedge.benchmarks.rivals.contender import Contender
from cbedge.benchmarks.rivals.etype2 import COMBINATIONS, EnhancedTypeTwo
from cbedge.benchmarks.rivals.panel import UndefinedRivalError, standard_panel
from cbedge.benchmarks.rivals.subbands import Subbands
from cbedge.benchmarks.rivals.type1 import TypeOne
from cbedge.codebooks.geometry import Geometry


@dataclass(frozen=True)
class StandardRivals:
    rivals: list[Contender]
    mapping: str | None
    left_out: dict[str, str]  # name: reason


def standard_rivals(geometry: Geometry, subbands: Subbands) -> StandardRivals:
    try:
        panel = standard_panel(geometry)
    except UndefinedRivalError as reason:
        return StandardRivals([], None, {"Type I and eType II": str(reason)})
    rivals: list[Contender] = [TypeOne(panel, Subbands(subbands.edges[[0, -1]]))]
    if len(subbands) > 1:
        rivals.append(TypeOne(panel, subbands))
    undefined = defaultdict(list)
    for combination in COMBINATIONS:
        try:
            rivals.append(EnhancedTypeTwo(panel, subbands, combination))
        except UndefinedRivalError as reason:
            undefined[str(reason)].append(str(combination))
    left_out = {f"eType II {', '.join(names)}": reason for reason, names in undefined.items()}
    return StandardRivals(rivals, panel.mapping, left_out)
