"""Plots of scores, as PNG, PDF or SVG files. They need matplotlib, which is imported only here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from cbedge.benchmarks.accuracy.layer_scoring import RankScore
from cbedge.benchmarks.accuracy.scoring import PERFECT_CSI, Entry, Score
from cbedge.benchmarks.accuracy.tally import Statistic
from cbedge.benchmarks.rivals import EnhancedTypeTwo
from cbedge.runtime.errors import require_extra
from cbedge.runtime.support.files import PathLike, check_output, write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Colours that stay distinct with colour blindness, and markers that do so in print.
_STYLES = {
    "gain": ("#0072b2", "o"),
    "gain, tracked": ("#d55e00", "*"),
    "gain, predicted": ("#56b4e9", "s"),
    "eType II, predicted": ("#e69f00", "v"),
    "eType II, less often": ("#777777", "x"),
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
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",  # text stays text
}

AnyEntry = TypeVar("AnyEntry", bound=Entry)


@dataclass(frozen=True)
class PlotFolder:
    folder: Path
    formats: Sequence[str] = ("png",)

    def paths(self, name: str) -> list[Path]:
        return [self.folder / f"{name}.{suffix}" for suffix in self.formats]

    def prepare(self, names: Sequence[str], *inputs: PathLike) -> None:
        """Make the folder, and refuse before any slow work if its files cannot be written."""
        require_extra("bench", "Plotting", "matplotlib")
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            for path in self.paths(name):
                check_output(path, *inputs)


def plot_sgcs(scores: Sequence[Score], paths: Sequence[Path]) -> None:
    with _figure(paths, "", panels=1) as (axes,):
        draw_sgcs(axes, scores)


def plot_sgcs_by_rank(scores: Sequence[RankScore], paths: Sequence[Path]) -> None:
    ranks = sorted({each.rank for each in scores})
    with _figure(paths, "", len(ranks)) as panels:
        for axes, rank in zip(panels, ranks, strict=True):
            draw_sgcs(axes, [each for each in scores if each.rank == rank])
            axes.set(title=f"Rank {rank}", ylabel="SGCS" + ", mean of the layers" * (rank > 1))


def plot_sgcs_in_panels(panels: Mapping[str, Sequence[Any]], paths: Sequence[Path]) -> None:
    """Scores by title, whose bits are those of a frame."""
    with _figure(paths, "", len(panels)) as grid:
        for axes, (title, scores) in zip(grid, panels.items(), strict=True):
            draw_sgcs(axes, scores)
            axes.set(title=title, xlabel="Feedback bits for each frame")


def draw_sgcs(axes: "Axes", scores: Sequence[Score | RankScore]) -> None:
    """SGCS against bits, with 95% intervals. A line joins each family's best for a budget."""
    for members, style in _families([each for each in scores if each.bits]):
        bits = np.array([each.bits for each in members])
        means, margins = _means_and_margins([each.sgcs for each in members])
        best = means >= np.maximum.accumulate(means)
        axes.plot(bits[best], means[best], label=members[0].family, **style)
        axes.errorbar(bits, means, margins, linestyle="", **style)
        if members[0].family == EnhancedTypeTwo.family:
            _number(axes, members, bits, means, style["color"])
    axes.set(xscale="log", xlabel="Feedback bits (longest report)", ylabel="SGCS")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    low, high = axes.get_xlim()
    ticks = [tick for power in range(7) for tick in (10**power, 3 * 10**power)]
    axes.set_xticks([tick for tick in ticks if low <= tick <= high] or [round(high)])
    axes.margins(y=0.09)  # room for the numbers
    axes.set_ylim(top=min(1.005, axes.get_ylim()[1]))


def plot_rate(
    entries: Sequence[Entry],
    curves: Sequence[Sequence[Statistic]],
    snr_db: np.ndarray,
    paths: Sequence[Path],
    title: str = "",
    *,
    span_db: tuple[float, float] = (-np.inf, np.inf),
    measure: str = "Rate",
    snr_name: str = "SNR",
) -> None:
    """Rate against SNR, and beside it the share of the perfect one, which sets close curves apart.

    Each entry has a curve over `snr_db`, and the perfect one is last. A large family shows four
    members.
    """
    shown = (span_db[0] <= snr_db) & (snr_db <= span_db[1])
    points = {
        id(each): _means_and_margins(curve)[:, shown]
        for each, curve in zip(entries, curves, strict=True)
    }
    x, perfect = snr_db[shown], points[id(entries[-1])][0]
    with _figure(paths, title, panels=2) as (absolute, relative):
        for members, style in _families(entries):
            picks = _spread(members, [points[id(each)][0].sum() for each in members])
            for each, line in zip(picks[::-1], _LINES, strict=False):
                curve = points[id(each)]
                for axes, (y, margin) in ((absolute, curve), (relative, curve / perfect)):
                    axes.plot(x, y, linestyle=line, markersize=4, label=_label(each), **style)
                    axes.fill_between(
                        x, y - margin, y + margin, facecolor=style["color"], alpha=0.15
                    )
        absolute.set(xlabel=f"{snr_name} (dB)", ylabel=f"{measure} (bit/s/Hz)", ylim=(0, None))
        relative.set(
            xlabel=f"{snr_name} (dB)",
            ylabel=f"Share of the {measure.lower()} with {entries[-1].name}",
        )


@contextmanager
def _figure(paths: Sequence[Path], title: str, panels: int) -> Iterator[Sequence["Axes"]]:
    """Panels in rows of at most three, with one legend, saved as each path's suffix says."""
    require_extra("bench", "Plotting", "matplotlib")
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    rows = 2 if panels == 4 else 1
    with rc_context(_SETTINGS):
        figure = Figure(figsize=(0.6 + 4.2 * panels / rows, 0.4 + 3.4 * rows), layout="constrained")
        if title:
            figure.suptitle(title)
        grid = figure.subplots(rows, panels // rows, squeeze=False).ravel().tolist()
        yield grid
        legend: dict[str, Any] = {}
        for axes in grid:
            axes.grid(alpha=0.3)
            legend |= {
                label: line for line, label in zip(*axes.get_legend_handles_labels(), strict=True)
            }
        figure.legend(
            legend.values(),
            legend.keys(),
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
            handlelength=3,
        )
        for path in paths:
            with write_whole(path) as file:
                figure.savefig(file, format=path.suffix[1:], dpi=150, bbox_inches="tight")


def _number(
    axes: "Axes", members: Sequence[Entry], bits: np.ndarray, means: np.ndarray, colour: str
) -> None:
    """Write each eType II point's combination below it, or above where a lower point is near."""
    for each, x, y in zip(members, bits, means, strict=True):
        crowded = ((np.abs(np.log(bits / x)) < 0.15) & (means < y)).any()
        axes.annotate(
            each.name.split()[-1],
            (x, y),
            xytext=(-5, 9) if crowded else (6, -9),
            textcoords="offset points",
            color=colour,
            size="small",
            ha="center",
            va="center",
        )


def _spread(members: Sequence[Entry], merits: Sequence[float]) -> Sequence[Entry]:
    """At most one member for each line style, among those that beat all with fewer bits."""
    if len(members) <= len(_LINES):
        return members
    best = np.flatnonzero(merits >= np.maximum.accumulate(merits))
    picks = np.linspace(0, len(best) - 1, len(_LINES)).round().astype(int)
    return [members[pick] for pick in np.unique(best[picks])]


def _label(entry: Entry) -> str:
    name = entry.name.split(" (")[0]  # a codebook's file follows in brackets
    return f"{name}, {entry.bits:,} bits" if entry.bits else name


def _families(scores: Sequence[AnyEntry]) -> Iterator[tuple[list[AnyEntry], dict[str, Any]]]:
    """Each family's members by ascending bits, with its colour and marker."""
    for family in dict.fromkeys(each.family for each in scores):
        members = [each for each in scores if each.family == family]
        colour, marker = _STYLES.get(family, ("#444444", "."))
        yield sorted(members, key=lambda each: each.bits or 0), {"color": colour, "marker": marker}


def _means_and_margins(statistics: Sequence[Statistic]) -> np.ndarray:
    return np.array([(each.mean, each.margin or 0) for each in statistics]).T
