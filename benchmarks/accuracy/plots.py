"""Plots of scores, as PNG files. They need matplotlib, which is imported only here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cbedge.benchmarks.accuracy.scoring import PERFECT_CSI, Conditions, Score
from cbedge.benchmarks.accuracy.tally import Statistic
from cbedge.runtime.errors import require_extra
from cbedge.runtime.support.files import PathLike, check_output, write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Colours that stay distinct with colour blindness, and markers that do so in print.
_STYLES = {
    "gain": ("#0072b2", "o"),
    "cnn": ("#d55e00", "s"),
    "cnn, paper's seeding": ("#d55e00", "s"),
    "cnn, random seeding": ("#5e3c99", "+"),
    "cnn, ideal choice": ("#009e73", "*"),
    "clustering alone": ("#5e3c99", "+"),
    "eType II": ("#009e73", "^"),
    "Type I": ("#56b4e9", "v"),
    "CsiNet": ("#cc79a7", "D"),
    "wideband DFT": ("#777777", "x"),
    "per-subcarrier DFT": ("#e69f00", "P"),
    PERFECT_CSI: ("black", ""),
}
_LINES = ("-", "--", "-.", ":")


def prepare_plots(folder: Path, names: Sequence[str], *inputs: PathLike) -> None:
    """Make the folder, and refuse before any slow work if its files cannot be written."""
    require_extra("bench", "Plotting", "matplotlib")
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        check_output(folder / name, *inputs)


def plot_sgcs(scores: Sequence[Score], path: PathLike, title: str = "") -> None:
    with _figure(path, title, panels=1) as (axes,):
        draw_sgcs(axes, scores)


def draw_sgcs(axes: "Axes", scores: Sequence[Score]) -> None:
    """SGCS against bits, with 95% intervals. A line joins each family's best for a budget."""
    for members, style in _families([each for each in scores if each.bits]):
        bits = np.array([each.bits for each in members])
        means, margins = _means_and_margins([each.sgcs for each in members])
        best = means >= np.maximum.accumulate(means)
        axes.plot(bits[best], means[best], label=members[0].family, **style)
        axes.errorbar(bits, means, margins, linestyle="", **style)
    axes.set(xscale="log", xlabel="Feedback bits (longest report)", ylabel="SGCS")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    low, high = axes.get_xlim()
    ticks = [tick for power in range(7) for tick in (10**power, 3 * 10**power)]
    axes.set_xticks([tick for tick in ticks if low <= tick <= high] or [round(high)])
    axes.set_ylim(top=min(1.005, axes.get_ylim()[1]))


def plot_rate(
    scores: Sequence[Score],
    conditions: Conditions,
    path: PathLike,
    title: str = "",
    span_db: tuple[float, float] = (-np.inf, np.inf),
    sum_rate: bool = False,
) -> None:
    """Rate against SNR, and beside it the share of perfect CSI's, which sets close curves apart.

    `scores` ends with perfect CSI. A large family shows four members, spread by bits.
    """
    snr_db = conditions.snr_grid_db
    shown = (span_db[0] <= snr_db) & (snr_db <= span_db[1])
    x, measure = snr_db[shown], "Sum rate" if sum_rate else "Rate"
    perfect = _means_and_margins(scores[-1].curve(sum_rate))[0, shown]
    with _figure(path, title, panels=2) as (absolute, relative):
        for members, style in _families(scores):
            picks = np.unique(np.linspace(0, len(members) - 1, len(_LINES)).round().astype(int))
            for each, line in zip((members[pick] for pick in picks[::-1]), _LINES, strict=False):
                curve = _means_and_margins(each.curve(sum_rate))[:, shown]
                label = f"{each.bits:,} bits: {each.name}" if each.bits else each.name
                for axes, (y, margin) in ((absolute, curve), (relative, curve / perfect)):
                    axes.plot(x, y, linestyle=line, markersize=4, label=label, **style)
                    axes.fill_between(
                        x, y - margin, y + margin, facecolor=style["color"], alpha=0.15
                    )
        absolute.set(xlabel="SNR (dB)", ylabel=f"{measure} (bit/s/Hz)", ylim=(0, None))
        relative.set(xlabel="SNR (dB)", ylabel=f"{measure}, as a share of perfect CSI's")


@contextmanager
def _figure(path: PathLike, title: str, panels: int) -> Iterator[Sequence["Axes"]]:
    require_extra("bench", "Plotting", "matplotlib")
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "text.usetex": False}):  # file names stay text
        figure = Figure(figsize=(4 + 3.5 * panels, 4.8))
        figure.suptitle(title, y=0.95)
        row = figure.subplots(1, panels, squeeze=False)[0].tolist()
        yield row
        for axes in row:
            axes.grid(alpha=0.3)
        row[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handlelength=3)
        with write_whole(path) as file:
            figure.savefig(file, format="png", dpi=130, bbox_inches="tight")


def _families(scores: Sequence[Score]) -> Iterator[tuple[list[Score], dict[str, Any]]]:
    """Each family's members by ascending bits, with its colour and marker."""
    for family in dict.fromkeys(each.family for each in scores):
        members = [each for each in scores if each.family == family]
        colour, marker = _STYLES.get(family, ("#444444", "."))
        yield sorted(members, key=lambda each: each.bits or 0), {"color": colour, "marker": marker}


def _means_and_margins(statistics: Sequence[Statistic]) -> np.ndarray:
    return np.array([(each.mean, each.margin or 0) for each in statistics]).T
