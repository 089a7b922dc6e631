"""What a run has done so far, in fixed memory however long it lasts."""

import math
from collections import Counter
from dataclasses import dataclass, field

_BINS_PER_OCTAVE = 128


@dataclass
class RunSummary:
    frames: int = 0
    invalid: int = 0  # blank, or live and not finite
    sgcs: float | None = None  # of the check's sample
    _latencies: Counter[int] = field(default_factory=Counter)

    @property
    def timed(self) -> int:
        return self._latencies.total()

    def add_latency(self, nanoseconds: int) -> None:
        self._latencies[round(_BINS_PER_OCTAVE * math.log2(max(nanoseconds, 1)))] += 1

    def latency_us(self, percentile: float) -> float | None:
        """Within 0.3%, or None if no frame was timed."""
        remaining = math.ceil(self.timed * percentile / 100)
        for position, count in sorted(self._latencies.items()):
            remaining -= count
            if remaining <= 0:
                return 2 ** (position / _BINS_PER_OCTAVE) / 1000
        return None
