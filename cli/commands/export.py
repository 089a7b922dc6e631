"""cbedge export"""

from pathlib import Path

import click


@click.command("export", epilog="Example: cbedge export site.cbk -o table.mat")
@click.argument("codebook", type=Path)
@click.option("-o", "--output", required=True, type=Path, help="A .mat, .npz or .onnx file.")
@click.option("--subcarriers", type=int, help="Another grid over the codebook's band.")
def command(codebook: Path, output: Path, subcarriers: int | None) -> None:
    """Write part of CODEBOOK in a form that other tools read.

    A .mat or .npz file has the compact tables from which a simulator works out a precoder. A .onnx
    file is the encoder, for trtexec or ONNX Runtime: it takes the front end's output, not a frame.
    An imported codebook's tables hold its decoder as the bytes of an ONNX model.
    """
    from cbedge.export.writers import export_codebook

    export_codebook(codebook, output, subcarriers)
    click.echo(f"Wrote {output}.")
