"""cbedge design"""

from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from cbedge.cli.channel_options import open_files, reading_options
from cbedge.cli.figures import json_option
from cbedge.cli.new_codebook import check_new_codebook, codebook_options, save_and_show


class _Methods(click.Choice):
    """Looked up when first needed, so that other commands start without NumPy."""

    def __init__(self) -> None:
        self.case_sensitive = True

    @cached_property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        return import_module("cbedge.runtime.schemes").METHODS


@click.command("design", epilog="Example: cbedge design train.npy --bits 10 -o site.cbk")
@click.argument("channels", nargs=-1, required=True, type=Path)
@click.option("--bits", type=int, required=True, help="Feedback bits: up to 400, or 12 for cnn.")
@click.option(
    "--method",
    type=_Methods(),
    default="gain",
    help="gain clusters on beamforming gain. cnn is the published method, and needs torch.",
)
@click.option("--rank", type=int, default=1, help="The most layers in a report, up to 4.")
@click.option(
    "--subband-size",
    type=int,
    show_default="a 16th of the band, or 4 of 52",
    help="gain, beyond 12 bits: subcarriers that share a precoder.",
)
@click.option(
    "--seeding",
    type=click.Choice(["kmeans++", "paper", "random"]),
    show_default="kmeans++",
    help="cnn: how clustering starts.",
)
@click.option("--epochs", type=int, show_default="3", help="cnn: passes over the training samples.")
@codebook_options
@reading_options
@json_option
def command(
    channels: tuple[Path, ...],
    bits: int,
    output: Path,
    method: str,
    rank: int,
    array: str | None,
    validation: tuple[Path, ...],
    seed: int,
    subband_size: int | None,
    seeding: str | None,
    epochs: int | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Design a codebook from a site's CHANNELS, and score it on samples that it keeps back."""
    from cbedge.codebooks import design

    check_new_codebook(output, *channels, *validation)
    options = {"subband_size": subband_size, "seeding": seeding, "epochs": epochs}
    given = {name: value for name, value in options.items() if value is not None}
    training = open_files(channels, reading)
    held = open_files(validation, reading, training.frame_shape) if validation else None
    codebook = design(
        training, bits, method, seed, rank=rank, array=array, validation=held, **given
    )
    save_and_show(codebook, output, bool(validation), as_json)
