"""How commands show figures: as text, or with --json as one JSON object."""

import json
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")


def show(figures: dict[str, Any], text: str, as_json: bool) -> None:
    click.echo(json.dumps(figures, indent=2) if as_json else text)
