"""cbedge bench gpu"""

from pathlib import Path
from typing import Any

import click

from cbedge.cli.channel_options import open_files, reading_options
from cbedge.cli.figures import json_option, show


@click.command("gpu", epilog="Example: cbedge bench gpu site.cbk test.npy")
@click.argument("codebook", type=Path)
@click.argument("channels", nargs=-1, required=True, type=Path)
@click.option("--frames", type=click.IntRange(1), default=2000, help="Time at most this many.")
@reading_options
@json_option
def command(
    codebook: Path, channels: tuple[Path, ...], frames: int, as_json: bool, **reading: Any
) -> None:
    """Time each GPU back end beside the same pipeline in torch on that GPU."""
    from cbedge.benchmarks.speed.latency import load_frames
    from cbedge.benchmarks.speed.torch_latency import gpu_table, measure_on_gpu
    from cbedge.runtime import Codebook

    loaded = Codebook.load(codebook)
    h = load_frames(open_files(channels, reading, loaded.frame_shape), frames)
    figures = measure_on_gpu(loaded, h)
    show(figures, gpu_table(figures), as_json)
