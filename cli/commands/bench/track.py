"""cbedge bench track"""

from pathlib import Path
from typing import Any

import click

from cbedge.cli.backend import backend_option
from cbedge.cli.channel_options import open_files, reading_options
from cbedge.cli.figures import json_option, show


@click.command("track", epilog="Example: cbedge bench track site.cbk moving.npy --bits 62")
@click.argument("codebook", type=Path)
@click.argument("channels", nargs=-1, required=True, type=Path)
@click.option("--ues", type=click.IntRange(1), default=50, help="Time at most this many.")
@click.option("--ahead", type=int, default=1, help="Frames to predict.")
@click.option("--rank", type=int, default=1, help="The number of layers.")
@click.option("--bits", type=int, help="Shorter reports than the codebook's.")
@backend_option
@reading_options
@json_option
def command(
    codebook: Path,
    channels: tuple[Path, ...],
    ues: int,
    ahead: int,
    rank: int,
    bits: int | None,
    backend: str,
    as_json: bool,
    **reading: Any,
) -> None:
    """Time tracked reports beside fresh ones, on CHANNELS with a slot axis."""
    from cbedge.benchmarks.speed.tracking import measure_tracking, tracking_table
    from cbedge.export import open_ue

    with open_ue(codebook, backend) as ue:
        moving = open_files(channels, reading, ue.frame_shape)
        figures = measure_tracking(ue, moving, ues, ahead, rank, bits)
    show(figures, tracking_table(figures), as_json)
