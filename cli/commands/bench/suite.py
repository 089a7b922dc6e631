"""cbedge bench suite"""

import tempfile
from importlib import import_module
from pathlib import Path

import click

from cbedge.cli.figures import json_option, show

PARTS = ("shapes", "clustering", "commands")


@click.command("suite", epilog="Example: cbedge bench suite --scenario munich --part shapes")
@click.option("--scenario", default="munich", help="As 'cbedge generate' takes it.")
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, show_default="all")
@click.option("--quick", is_flag=True, help="Tiny sizes, only to see that it runs.")
@json_option
def command(scenario: str, parts: tuple[str, ...], quick: bool, as_json: bool) -> None:
    """Time every feature, through Python and the command line, beside the libraries.

    A column that ends in x is the libraries' time over cbedge's. It takes about 25 minutes on two
    cores, and 3 GB of temporary files.
    """
    from cbedge.benchmarks.speed.machine import describe_machine
    from cbedge.benchmarks.speed.suite import Setting, rows_table
    from cbedge.runtime.errors import require_extra

    require_extra("bench", "The suite", "faiss", "onnxruntime")
    require_extra("train", "The suite", "torch")
    with tempfile.TemporaryDirectory() as folder:
        tiny = (810, 4, 20, ((52, 4), (130, 4))) if quick else ()
        setting = Setting(Path(folder), scenario, *tiny)
        modules = {
            part: import_module(f"cbedge.benchmarks.speed.suite.{part}") for part in parts or PARTS
        }
        rows = {part: list(module.measure(setting)) for part, module in modules.items()}
    text = "\n\n".join(map(rows_table, rows.values()))
    show({"machine": describe_machine(), **rows}, text, as_json)
