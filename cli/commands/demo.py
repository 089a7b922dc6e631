"""cbedge demo"""

from pathlib import Path

import click

from cbedge.cli.backend import backend_option
from cbedge.cli.figures import json_option, show


@click.command("demo", epilog="Example: cbedge demo --scenario munich")
@click.option("--folder", type=Path, default="cbedge-demo", help="Where the files go.")
@click.option("--scenario", default="cost2100-indoor", help="As 'cbedge generate' takes it.")
@click.option("--samples", type=int, default=6000, help="Channels to design from.")
@click.option(
    "--bits", type=click.IntRange(1, 12), default=10, help="A long payload has three times this."
)
@backend_option
@json_option
def command(
    folder: Path, scenario: str, samples: int, bits: int, backend: str, as_json: bool
) -> None:
    """Generate, design, build, run and decode, then compare rate and latency, and track."""
    from cbedge.cli.demo import demo_table, run_demo

    figures = run_demo(folder, scenario, samples, bits, backend)
    show(figures, demo_table(figures), as_json)
