"""The options of `bench rate --track`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cbedge.cli.option_groups import Command, with_options

if TYPE_CHECKING:
    import numpy as np

    from cbedge.benchmarks.accuracy.time_feedback import Timing

NAMES = ("report_period", "delay", "loss", "ack_delay", "acks", "speeds")
_OPTIONS = [
    click.option(
        "--track",
        is_flag=True,
        help="Score over time, on channels with a slot axis. The options up to --speeds need this.",
    ),
    click.option("--report-period", type=int, default=1, help="Frames from report to report."),
    click.option("--delay", type=int, default=1, help="Frames until a report is first used."),
    click.option("--loss", type=float, default=0.0, help="The share of reports that are lost."),
    click.option("--ack-delay", type=int, default=2, help="Reports until one is acknowledged."),
    click.option("--acks/--no-acks", default=True, help="Whether the BS acknowledges reports."),
    click.option(
        "--speeds",
        type=Path,
        show_default="NAME.speed.npy, if it is beside the channels",
        help="A .npy file of each UE's km/h, to score each speed apart.",
    ),
]


def time_options(command: Command) -> Command:
    return with_options(command, _OPTIONS)


def timing_of(options: dict[str, Any]) -> "Timing":
    from cbedge.benchmarks.accuracy.time_feedback import Timing

    ack_delay = options["ack_delay"] if options["acks"] else None
    return Timing(options["report_period"], options["delay"], options["loss"], ack_delay)


def read_speeds(given: Path | None, channels: list[Path]) -> "np.ndarray | None":
    import numpy as np

    from cbedge.codebooks.scenarios import speeds_path
    from cbedge.runtime.support.arrays import DAMAGE, parse_npy

    paths = [given] if given else list(map(speeds_path, channels))
    if not given and not all(path.is_file() for path in paths):
        return None
    contents = [path.read_bytes() for path in paths]
    try:
        return np.concatenate([parse_npy(content).ravel() for content in contents])
    except DAMAGE as error:
        raise click.ClickException(f"{paths[0]} is not a .npy file of speeds ({error}).") from error
