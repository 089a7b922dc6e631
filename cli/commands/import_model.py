"""cbedge import"""

from pathlib import Path
from typing import Any

import click

from cbedge.cli.channel_options import open_files, reading_options
from cbedge.cli.figures import json_option
from cbedge.cli.new_codebook import check_new_codebook, codebook_options, save_and_show


@click.command(
    "import",
    epilog="Example: cbedge import encoder.onnx decoder.onnx train.npy --input channel --bits 124 "
    "--range -1 1 -o model.cbk",
)
@click.argument("encoder", type=Path)
@click.argument("decoder", type=Path)
@click.argument("channels", nargs=-1, required=True, type=Path)
@click.option(
    "--input",
    type=click.Choice(["channel", "angle-delay", "eigenvectors"]),
    required=True,
    help="What the encoder takes and the decoder returns, as (batch, 2, row, antenna).",
)
@click.option("--bits", type=int, required=True, help="For each layer. All together up to 2048.")
@click.option(
    "--range",
    type=(float, float),
    metavar="LOW HIGH",
    show_default="the quantiser is learned",
    help="Quantise each of the latent's values uniformly between these.",
)
@click.option("--rank", type=int, default=1, help="eigenvectors: the most layers, up to 4.")
@click.option(
    "--subband-size",
    type=int,
    show_default="a 16th of the band, or 4 of 52",
    help="eigenvectors: subcarriers in each subband.",
)
@click.option("--first-tap", type=int, show_default="0", help="angle-delay: the window's start.")
@click.option("--taps", type=int, show_default="the encoder's", help="angle-delay: its length.")
@codebook_options
@reading_options
@json_option
def command(
    encoder: Path,
    decoder: Path,
    channels: tuple[Path, ...],
    output: Path,
    validation: tuple[Path, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Make a codebook of your own ONNX ENCODER and DECODER, and score it on some of CHANNELS."""
    from cbedge.codebooks import import_model

    check_new_codebook(output, encoder, decoder, *channels, *validation)
    names = ["input", "bits", "range", "rank", "subband_size", "first_tap", "taps", "array", "seed"]
    own = {name: options.pop(name) for name in names}
    training = open_files(channels, options)
    held = open_files(validation, options, training.frame_shape) if validation else None
    codebook = import_model(encoder, decoder, training, validation=held, **own)
    save_and_show(codebook, output, bool(validation), as_json)
