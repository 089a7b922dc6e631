"""Whether the fresh search is worth its time for a tracker's next report."""

_CLEAR_LEAD = 0.04  # in SGCS
_MOST_SKIPPED = 8  # reports, after which it is tried again whatever it last gave


class Odds:
    """For reports of one rank and size. Gains are each layer's SGCS."""

    def __init__(self, rank: int) -> None:
        self.enough = [1.0] * rank  # for a refined layer to beat a fresh one, very likely
        self._lead, self._skipped = 0.0, 0  # a running mean of what refining gained over it

    def skips_fresh(self, refined: list[float]) -> bool:
        self._skipped += 1
        clear = self._lead > _CLEAR_LEAD and sum(refined) >= sum(self.enough)
        return clear and self._skipped < _MOST_SKIPPED

    def record(self, fresh: list[float], refined: list[float] | None) -> None:
        self.enough, self._skipped = [gain + _CLEAR_LEAD for gain in fresh], 0
        if refined:
            self._lead += ((sum(refined) - sum(fresh)) / len(fresh) - self._lead) / 2
