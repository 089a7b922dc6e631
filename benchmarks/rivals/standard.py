"""Every 3GPP codebook that is defined for an array, and why the others are not."""

from collections import defaultdict
from dataclasses import dataclass

from cbedge.benchmarks.rivals.contender import StandardRival
from cbedge.benchmarks.rivals.etype2 import COMBINATIONS, EnhancedTypeTwo
from cbedge.benchmarks.rivals.panel import UndefinedRivalError, standard_panel
from cbedge.benchmarks.rivals.subbands import Subbands
from cbedge.benchmarks.rivals.type1 import TypeOne
from cbedge.runtime.frames.geometry import Geometry


@dataclass(frozen=True)
class StandardRivals:
    rivals: list[StandardRival]  # each codebook at rank 1, then at its higher ranks
    mapping: str | None
    left_out: dict[str, str]  # name: reason


def standard_rivals(geometry: Geometry, subbands: Subbands, most_rank: int = 1) -> StandardRivals:
    try:
        panel = standard_panel(geometry)
    except UndefinedRivalError as reason:
        return StandardRivals([], None, {"Type I and eType II": str(reason)})
    ranks = range(1, most_rank + 1)
    reporting = [Subbands(subbands.edges[[0, -1]]), *[subbands] * (len(subbands) > 1)]
    rivals: list[StandardRival] = [
        TypeOne(panel, each, rank) for each in reporting for rank in ranks
    ]
    undefined = defaultdict(list)
    for combination in COMBINATIONS:
        try:
            for rank in ranks:
                rivals.append(EnhancedTypeTwo(panel, subbands, combination, rank))
        except UndefinedRivalError as reason:
            undefined[f" from rank {rank}" * (rank > 1), str(reason)].append(str(combination))
    left_out = {
        f"eType II {', '.join(names)}{where}": reason
        for (where, reason), names in undefined.items()
    }
    return StandardRivals(rivals, panel.mapping, left_out)
