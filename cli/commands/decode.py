"""cbedge decode"""

from pathlib import Path

import click

from cbedge.cli.channel_options import subcarriers_option
from cbedge.cli.figures import json_option, show


@click.command("decode", epilog="Example: cbedge decode site.cbk feedback.npz -o precoders.npy")
@click.argument("codebook", type=Path)
@click.argument("feedback", type=Path)
@click.option("-o", "--output", type=Path, required=True, help="A .npy, .npz or .mat file.")
@subcarriers_option
@json_option
def command(
    codebook: Path, feedback: Path, output: Path, subcarriers: int | None, as_json: bool
) -> None:
    """Turn FEEDBACK into precoders: the BS side.

    They are (sample, subcarrier, antenna) for a rank-1 codebook, and otherwise (sample, layer,
    subcarrier, antenna), with zeros for unused layers.
    """
    from cbedge.runtime import BS
    from cbedge.runtime.feedback import read_feedback, write_precoders
    from cbedge.runtime.feedback.decoding import precoders_shape
    from cbedge.runtime.support.files import check_output

    check_output(output, codebook, feedback)
    bs = BS(codebook, subcarriers)
    rows = read_feedback(feedback, bs.codebook)
    out_of_step = write_precoders(output, bs, rows)

    shape, invalid = precoders_shape(bs, len(rows.valid)), int((~rows.valid).sum())
    axes = f"sample, {'layer, ' * (bs.rank > 1)}subcarrier, antenna"
    text = f"Wrote {output}: complex64 {shape} as ({axes})."
    if invalid:
        text += f" {invalid} rows had no index, and are zeros."
    if out_of_step:
        text += f" {out_of_step} tracked rows follow a missing one, and repeat an earlier precoder."
    show({"shape": shape, "invalid_rows": invalid, "out_of_step_rows": out_of_step}, text, as_json)
