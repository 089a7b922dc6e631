"""cbedge bench batch"""

from pathlib import Path
from typing import Any

import click

from cbedge.cli.backend import backend_option
from cbedge.cli.channel_options import open_files, reading_options
from cbedge.cli.figures import json_option, show


@click.command("batch", epilog="Example: cbedge bench batch site.cbk test.npy")
@click.argument("codebook", type=Path)
@click.argument("channels", nargs=-1, required=True, type=Path)
@backend_option
@click.option("--frames", type=click.IntRange(1), default=2000, help="Time at most this many.")
@reading_options
@json_option
def command(
    codebook: Path,
    channels: tuple[Path, ...],
    backend: str,
    frames: int,
    as_json: bool,
    **reading: Any,
) -> None:
    """Time encode_batch, and run on a file, beside the batched library pipeline."""
    from cbedge.benchmarks.speed.latency import load_frames
    from cbedge.benchmarks.speed.machine import describe_machine
    from cbedge.benchmarks.speed.throughput import measure_throughput, throughput_table
    from cbedge.export import open_ue

    with open_ue(codebook, backend) as ue:
        rows = measure_throughput(
            ue, load_frames(open_files(channels, reading, ue.frame_shape), frames)
        )
    show({"machine": describe_machine(), "rows": rows}, throughput_table(rows), as_json)
