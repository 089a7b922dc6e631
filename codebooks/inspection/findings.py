"""The result of an inspection, shown in a terminal or as an image."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cbedge.runtime.errors import require_extra
from cbedge.runtime.feedback.containers import checked_suffix
from cbedge.runtime.support.files import PathLike, check_output, write_whole

RANGE_DB = 30
_SHADES = " .:-=+*#%@"
_ROWS, _COLUMNS = 16, 64


@dataclass(frozen=True)
class Picture:
    """Power (row, column). Rows run up through `beams` DFT beams; columns count from `first`."""

    title: str
    power: np.ndarray
    beams: int
    column_label: str
    first: int = 0

    def text(self) -> str:
        """Each character shows the strongest of the cells that it covers."""
        height, width = self.power.shape
        rows = np.unique(np.arange(_ROWS) * height // _ROWS)
        columns = np.arange(_COLUMNS) * width // _COLUMNS
        cells = np.maximum.reduceat(np.maximum.reduceat(self._decibels(), rows), columns, axis=1)
        levels = np.rint((1 + cells / RANGE_DB) * (len(_SHADES) - 1)).astype(int)
        lines = [
            f"{row * self.beams / height:6.4g} |{''.join(_SHADES[level] for level in line)}|"
            for row, line in zip(rows, levels, strict=True)
        ]
        quarter = _COLUMNS // 4
        ticks = "".join(f"{self.first + column:<{quarter}}" for column in columns[::quarter])
        return "\n".join(
            [
                f"{self.title}, from -{RANGE_DB} dB '{_SHADES}' to 0 dB:",
                "  beam",
                *reversed(lines),
                f"{'':8}{'+'.ljust(quarter, '-') * 4}",
                f"{'':8}{ticks}".rstrip(),
                f"{'':8}{self.column_label:^{_COLUMNS}}".rstrip(),
            ]
        )

    def save(self, path: PathLike) -> None:
        check_image(path)
        from matplotlib.figure import Figure

        figure = Figure((8, 4.5), dpi=150, layout="constrained")
        axes = figure.subplots()
        height, width = self.power.shape
        left, bottom = self.first - 0.5, -0.5 * self.beams / height
        extent = (left, left + width, bottom, bottom + self.beams)
        image = axes.imshow(
            self._decibels(), origin="lower", aspect="auto", extent=extent, vmin=-RANGE_DB, vmax=0
        )
        axes.set(title=self.title, xlabel=self.column_label, ylabel="DFT beam")
        figure.colorbar(image, label="dB")
        with write_whole(path) as file:
            figure.savefig(file, format=Path(path).suffix[1:].lower())

    def _decibels(self) -> np.ndarray:
        return 10 * np.log10(np.maximum(self.power / self.power.max(), 10 ** (-RANGE_DB / 10)))


@dataclass(frozen=True)
class Findings:
    figures: dict[str, Any]  # for JSON
    rows: list[tuple[str, str]]  # the same for people: label and value
    picture: Picture | None  # None where every sample is blank

    def text(self) -> str:
        width = max(len(label) for label, _ in self.rows)
        lines = [f"{label:<{width}}  {value}".rstrip() for label, value in self.rows]
        return "\n".join([*lines, "", self.picture.text()] if self.picture else lines)


def check_image(path: PathLike, *inputs: PathLike) -> None:
    """Refuse, before any slow work, an image that cannot be written."""
    checked_suffix(path, (".png", ".pdf", ".svg"))
    check_output(path, *inputs)
    require_extra("bench", "Saving a picture", "matplotlib")
