"""cbedge build-engine"""

from pathlib import Path

import click

from cbedge.cli.backend import backend_option


@click.command("build-engine", epilog="Example: cbedge build-engine site.cbk")
@click.argument("codebook", type=Path)
@backend_option
@click.option("--subcarriers", type=int, help="Another grid over the codebook's band.")
@click.option("--fp16", is_flag=True, help="Half precision, for an imported network on tensorrt.")
def command(codebook: Path, backend: str, subcarriers: int | None, fp16: bool) -> None:
    """Prepare this machine to run CODEBOOK.

    Builds the TensorRT engine and the kernels, checks them against the reference, and keeps them
    in the cache folder, which CBEDGE_CACHE can move. Run it on the machine that will encode.
    """
    from cbedge.export import build_engine
    from cbedge.runtime.support.files import cache_folder

    built = build_engine(codebook, backend, subcarriers, fp16=fp16)
    click.echo(f"Built the {built} back end in {cache_folder()}.")
