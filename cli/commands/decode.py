"""cbedge decode"""

from pathlib import Path

import click

from cbedge.cli.figures import json_option, show


@click.command("decode", epilog="Example: cbedge decode site.cbk feedback.npz -o precoders.npy")
@click.argument("codebook", type=Path)
@click.argument("feedback", type=Path)
@click.option("-o", "--output", type=Path, required=True, help="A .npy, .npz or .mat file.")
@json_option
def command(codebook: Path, feedback: Path, output: Path, as_json: bool) -> None:
    """Turn FEEDBACK into precoders, (sample, subcarrier, antenna): the BS side."""
    from cbedge.runtime import BS
    from cbedge.runtime.feedback import read_feedback, write_precoders
    from cbedge.runtime.support.files import check_output

    check_output(output, codebook, feedback)
    bs = BS(codebook)
    rows = read_feedback(feedback, bs.codebook)
    write_precoders(output, bs, rows)

    shape, invalid = (len(rows.valid), *bs.frame_shape), int((~rows.valid).sum())
    text = f"Wrote {output}: complex64 {shape} as (sample, subcarrier, antenna)."
    if invalid:
        text += f" {invalid} rows had no index, and are zeros."
    show({"shape": shape, "invalid_rows": invalid}, text, as_json)
