"""What the commands that make a codebook share: options, and what they say of the result."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cbedge.cli.figures import show
from cbedge.cli.option_groups import Command, with_options

if TYPE_CHECKING:
    from cbedge.runtime import Codebook

_ENOUGH_POSITIONS = 20


_OPTIONS = [
    click.option("-o", "--output", type=Path, required=True, help="The .cbk file to write."),
    click.option(
        "--array",
        metavar="AXES",
        show_default="found from the channels",
        help="The array's axes, slowest in port order first, as in 32h or 2p,8h,2v.",
    ),
    click.option(
        "--validation",
        metavar="FILE",
        type=Path,
        multiple=True,
        help="Score on these channels, read with the same options, and train on all of CHANNELS.",
    ),
    click.option("--seed", type=click.IntRange(0), default=0, help="One seed gives one codebook."),
]


def codebook_options(command: Command) -> Command:
    return with_options(command, _OPTIONS)


def check_new_codebook(output: Path, *inputs: Path) -> None:
    from cbedge.runtime.support.files import check_output

    check_output(output, *inputs)
    if output.exists() and output.suffix.lower() != ".cbk":
        raise click.ClickException(f"{output} exists, and is not a .cbk file. Give another name.")


def save_and_show(codebook: "Codebook", output: Path, own_validation: bool, as_json: bool) -> None:
    codebook.save(output)

    scores, method, bits, rank = codebook.scores, codebook.method, codebook.bits, codebook.rank
    text = (
        f"Wrote {output}: {method}, {bits} bits, array {codebook.array}, "
        f"fingerprint {codebook.fingerprint[:16]}.\n"
        f"Validation SGCS {scores['sgcs']:.3f} (wideband DFT {scores['dft_sgcs']:.3f}), "
        f"rate at 10 dB {scores['rate']:.2f} bit/s/Hz (wideband DFT {scores['dft_rate']:.2f})."
    )
    if rank > 1:
        means = (f"{scores[f'rank_{each}_sgcs']:.3f} at rank {each}" for each in range(2, rank + 1))
        text += f"\nThat is rank 1. The layers' mean SGCS is {', '.join(means)}."
    if method == "imported" and not own_validation:
        text += (
            "\nThat flatters a network that trained on these channels. If so, give --validation."
        )
    else:
        text += f"\n{_positions(codebook.design, own_validation)}"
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
