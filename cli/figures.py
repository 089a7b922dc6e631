"""How commands show figures: as text, or with --json as one JSON object."""

import json
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
plot_format_option = click.option(
    "--plot-format",
    "plot_formats",
    type=click.Choice(["png", "pdf", "svg"], case_sensitive=False),
    multiple=True,
    default=["png"],
    help="The plots' file type. Repeat for several.",
)


def show(figures: dict[str, Any], text: str, as_json: bool) -> None:
    click.echo(json.dumps(figures, indent=2) if as_json else text)
