"""cbedge inspect"""

from pathlib import Path
from typing import Any

import click

from cbedge.cli.channel_options import open_files, reading_options
from cbedge.cli.figures import json_option, show


@click.command("inspect", epilog="Example: cbedge inspect channels.mat -o profile.png")
@click.argument("files", nargs=-1, required=True, type=Path)
@click.option("-o", "--output", type=Path, help="Also save the picture: .png, .pdf or .svg.")
@click.option(
    "--array",
    metavar="AXES",
    show_default="found from the channels, or the codebook's",
    help="The BS array's axes, from the slowest in port order, such as 32h or 2p,8h,2v.",
)
@reading_options
@json_option
def command(
    files: tuple[Path, ...], output: Path | None, array: str | None, as_json: bool, **reading: Any
) -> None:
    """Show what channel FILES, or one codebook, hold."""
    from cbedge.codebooks.inspection import inspect_channels, inspect_codebook, is_codebook
    from cbedge.codebooks.inspection.findings import check_image
    from cbedge.runtime import Codebook

    if output:
        check_image(output, *files)
    if not any(map(is_codebook, files)):
        findings = inspect_channels(open_files(files, reading), array)
    elif len(files) > 1 or any(reading.values()):
        raise click.UsageError("Inspect a codebook alone, with no options for channel files.")
    else:
        findings = inspect_codebook(Codebook.load(files[0]), array)
    show(findings.figures, findings.text(), as_json)
    if output:
        if findings.picture is None:
            raise click.ClickException("Every sample is blank, so there is no picture to save.")
        findings.picture.save(output)
        click.echo(f"Wrote {output}.", err=True)
