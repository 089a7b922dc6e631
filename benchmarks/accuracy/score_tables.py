"""Scores as plain-text tables."""

from collections.abc import Sequence

import numpy as np

from cbedge.benchmarks.accuracy.layer_scoring import AdaptedScore, LayerPlan, RankScore
from cbedge.benchmarks.accuracy.scoring import Conditions, Entry, Score
from cbedge.benchmarks.accuracy.tally import Statistic
from cbedge.benchmarks.table import format_table

LEGEND = (
    "Rates are in bit/s/Hz. +- is the 95% interval, and 5th the 5th percentile.",
    "Bits are of the longest report, with the mean in brackets where that is shorter.",
)


def score_table(scores: Sequence[Score], conditions: Conditions, title: str = "Scheme") -> str:
    """A row per scheme: its bits, then mean, 95% interval and 5th percentile of each measure."""
    header = [title, "Bits", "SGCS", "5th", f"Rate at {conditions.snr_db:g} dB", "5th"]
    rows = [
        [each.name, _bits(each), *_cells(each.sgcs, 3), *_cells(each.rate, 2)] for each in scores
    ]
    for row, each in zip(rows, scores, strict=True):
        row += _cells(each.sum_rate, 2) if each.sum_rate else []
    return format_table(header + ["Sum rate", "5th"] * bool(scores[0].sum_rate), rows)


def snr_table(scores: Sequence[Score], conditions: Conditions, sum_rate: bool = False) -> str:
    """Mean rate, or sum rate, at every 10 dB."""
    curves = [each.curve(sum_rate) for each in scores]
    return _by_snr("Sum rate" if sum_rate else "Rate", scores, curves, conditions.snr_grid_db)


def rank_table(scores: Sequence[RankScore]) -> str:
    """The schemes of one rank: the mean of the layers' SGCS, then each layer's."""
    rank = scores[0].rank
    header = [f"Rank {rank}", "Bits", "SGCS", "5th", *(f"Layer {n + 1}" for n in range(rank))]
    rows = [
        [each.name, _bits(each), *_cells(each.sgcs, 3), *(f"{s.mean:.3f}" for s in each.layer_sgcs)]
        for each in scores
    ]
    return format_table(header, rows)


def adapted_tables(scores: Sequence[AdaptedScore], plan: LayerPlan) -> list[str]:
    """Rate with the UE's own rank: at the headline pair SNR, and then at every 10 dB."""
    header = ["Own rank", "Bits", f"Rate at {plan.pair_snr_db:g} dB pair SNR", "5th", "Mean rank"]
    rows = [
        [each.name, _bits(each), *_cells(each.rate, 2), f"{each.mean_rank:.2f}"] for each in scores
    ]
    curves = [each.rate_by_snr for each in scores]
    return [
        format_table(header, rows),
        _by_snr("Own rank, by pair SNR", scores, curves, plan.grid_db),
    ]


def _by_snr(
    title: str, entries: Sequence[Entry], curves: Sequence[list[Statistic]], grid: np.ndarray
) -> str:
    columns = [column for column, snr in enumerate(grid) if snr % 10 == 0]
    rows = [
        [each.name, _bits(each), *(f"{curve[column].mean:.3f}" for column in columns)]
        for each, curve in zip(entries, curves, strict=True)
    ]
    return format_table([title, "Bits", *(f"{grid[column]:g} dB" for column in columns)], rows)


def _bits(score: Entry) -> str:
    if score.bits is None or score.mean_bits is None:
        return "-"
    mean = round(score.mean_bits)
    return str(score.bits) if mean == score.bits else f"{score.bits} ({mean})"


def _cells(statistic: Statistic, digits: int) -> list[str]:
    margin = "" if statistic.margin is None else f" +-{statistic.margin:.{digits}f}"
    return [f"{statistic.mean:.{digits}f}{margin}", f"{statistic.p5:.{digits}f}"]
