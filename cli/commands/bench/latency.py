"""cbedge bench latency"""

from pathlib import Path
from typing import Any

import click

from cbedge.cli.backend import backend_option
from cbedge.cli.channel_options import open_files, reading_options
from cbedge.cli.figures import json_option, show


@click.command("latency", epilog="Example: cbedge bench latency site.cbk test.npy")
@click.argument("codebook", type=Path)
@click.argument("channels", nargs=-1, required=True, type=Path)
@backend_option
@click.option("--frames", type=click.IntRange(1), default=2000, help="Time at most this many.")
@click.option(
    "--frame-rate",
    type=click.FloatRange(0, 1e6),
    default=200.0,
    help="Frames a second for the paced run, or 0 for none.",
)
@click.option(
    "--libraries/--no-libraries",
    default=True,
    help="Time the library pipelines too. They need the bench extra.",
)
@reading_options
@json_option
def command(
    codebook: Path,
    channels: tuple[Path, ...],
    backend: str,
    frames: int,
    frame_rate: float,
    libraries: bool,
    as_json: bool,
    **reading: Any,
) -> None:
    """Time frame in to index out on one core, beside the same job built from libraries."""
    from cbedge.benchmarks.speed.latency import latency_table, load_frames, measure_latency
    from cbedge.export import open_ue

    with open_ue(codebook, backend) as ue:
        h = load_frames(open_files(channels, reading, ue.frame_shape), frames)
        figures = measure_latency(ue, h, frame_rate, libraries)
    show(figures, latency_table(figures), as_json)
