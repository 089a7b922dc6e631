"""cbedge design"""

from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from cbedge.cli.channel_options import open_files, reading_options
from cbedge.cli.figures import json_option, show

_ENOUGH_POSITIONS = 20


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
@click.option("-o", "--output", type=Path, required=True, help="The .cbk file to write.")
@click.option(
    "--method",
    type=_Methods(),
    default="gain",
    help="gain clusters on beamforming gain. cnn is the published method, and needs torch.",
)
@click.option("--rank", type=int, default=1, help="The most layers in a report, up to 4.")
@click.option(
    "--array",
    metavar="AXES",
    show_default="found from the channels",
    help="The array's axes, slowest in port order first, as in 32h or 2p,8h,2v.",
)
@click.option(
    "--validation",
    metavar="FILE",
    type=Path,
    multiple=True,
    help="Score on these channels, read with the same options, and train on all of CHANNELS.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="One seed gives one codebook.")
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
    from cbedge.runtime.support.files import check_output

    check_output(output, *channels, *validation)
    if output.exists() and output.suffix.lower() != ".cbk":
        raise click.ClickException(f"{output} exists, and is not a .cbk file. Give another name.")
    options = {"subband_size": subband_size, "seeding": seeding, "epochs": epochs}
    given = {name: value for name, value in options.items() if value is not None}
    training = open_files(channels, reading)
    held = open_files(validation, reading, training.frame_shape) if validation else None
    codebook = design(
        training, bits, method, seed, rank=rank, array=array, validation=held, **given
    )
    codebook.save(output)

    scores = codebook.scores
    text = (
        f"Wrote {output}: {method}, {bits} bits, array {codebook.array}, "
        f"fingerprint {codebook.fingerprint[:16]}.\n"
        f"Validation SGCS {scores['sgcs']:.3f} (wideband DFT {scores['dft_sgcs']:.3f}), "
        f"rate at 10 dB {scores['rate']:.2f} bit/s/Hz (wideband DFT {scores['dft_rate']:.2f})."
    )
    if rank > 1:
        means = (f"{scores[f'rank_{each}_sgcs']:.3f} at rank {each}" for each in range(2, rank + 1))
        text += f"\nThat is rank 1. The layers' mean SGCS is {', '.join(means)}."
    text += f"\n{_positions(codebook.design, bool(validation))}"
    figures = {"fingerprint": codebook.fingerprint, "scores": scores, "design": codebook.design}
    show({"method": method, "bits": bits, "rank": rank, **figures}, text, as_json)


def _positions(record: dict[str, Any], own_file: bool) -> str:
    count, unseen = record["positions"], record["validation_positions"]
    text = f"The channels hold {count} independent position{'s' * (count > 1)}"
    if not unseen:
        return f"{text}, so that score is not for a new user."
    rough = ", so it is only a rough guide" * (unseen < _ENOUGH_POSITIONS)
    source = "that training did not see" if unseen < count else "kept back in turn"
    source = "in the validation set" if own_file else source
    return f"{text}. The score is on {unseen} {source}{rough}."
