"""cbedge header"""

from importlib.resources import files
from pathlib import Path

import click


@click.command("header", epilog="Example: cbedge header -o cbedge.h")
@click.option("-o", "--output", type=Path, required=True, help="Where to write it.")
def command(output: Path) -> None:
    """Write the C header with which a radio stack talks to 'run --socket' and 'serve --socket'."""
    from cbedge.runtime.support.files import write_whole

    with write_whole(output) as file:
        file.write((files("cbedge.runtime.link") / "data" / "cbedge.h").read_bytes())
    click.echo(f"Wrote {output}.")
