"""Means, confidence intervals and 5th percentiles of a stream of scores, in constant memory."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

_STEPS = 10_000
_MOST_GROUPS = 4096  # further ones join these, which leaves them independent


@dataclass(frozen=True)
class Statistic:
    mean: float
    margin: float | None  # half the width of the mean's 95% interval; None for a single group
    p5: float


class Tally:
    """Columns of scores, each from 0 to its ceiling. Percentiles are good to 1e-4 of that.

    Samples of one group are near copies, so the interval treats the group as the independent
    draw: with group sums S and sizes n, var(mean) = G / (G - 1) * sum (S - n * mean)^2 / N^2.
    """

    def __init__(self, ceilings: ArrayLike) -> None:
        self._step = np.asarray(ceilings, float) / _STEPS
        self._histograms = np.zeros((len(self._step), _STEPS + 1), np.int64)
        self._sums = np.zeros((_MOST_GROUPS, 1 + len(self._step)))  # a row is (n, S...)

    def add(self, scores: np.ndarray, groups: np.ndarray) -> None:
        """scores: (sample, column). groups: (sample,), labels from 0."""
        steps = np.clip(np.rint(scores / self._step), 0, _STEPS).astype(int)
        np.add.at(self._histograms, (np.arange(len(self._step)), steps), 1)
        rows = np.column_stack([np.ones(len(scores)), scores])
        np.add.at(self._sums, groups % _MOST_GROUPS, rows)

    def statistics(self) -> list[Statistic]:
        """One per column."""
        sizes, sums = np.split(self._sums[self._sums[:, 0] > 0], [1], axis=1)
        count, groups = sizes.sum(), len(sizes)
        means = sums.sum(0) / count
        p5 = (self._histograms.cumsum(1) >= 0.05 * count).argmax(1) * self._step
        margins = [None] * len(means)
        if groups > 1:
            error = np.sqrt(((sums - sizes * means) ** 2).sum(0) * groups / (groups - 1)) / count
            margins = (stdtrit(groups - 1, 0.975) * error).tolist()
        return list(map(Statistic, means.tolist(), margins, p5.tolist()))
