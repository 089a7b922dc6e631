"""cbedge generate"""

from pathlib import Path

import click


@click.command("generate", epilog="Example: cbedge generate munich --split test -o test.npy")
@click.argument("scenario")
@click.option("-o", "--output", type=Path, required=True, help="The .npy file to write.")
@click.option("--split", type=click.Choice(["train", "test"]), default="train")
@click.option("--count", type=int, show_default="18000 for train, 2000 for test")
@click.option("--subcarriers", type=int, default=128, help="Spread over 20 MHz.")
@click.option("--antennas", type=int, default=32, help="In a half-wavelength line.")
@click.option("--seed", type=click.IntRange(0, 2**30), default=0, help="For Sionna's scenarios.")
def command(
    scenario: str,
    output: Path,
    split: str,
    count: int | None,
    subcarriers: int,
    antennas: int,
    seed: int,
) -> None:
    """Write sample channels, complex64 (sample, subcarrier, antenna).

    SCENARIO is cost2100-indoor or munich, which ship with cbedge, or with the sionna extra one of
    the TR 38.901 models umi, uma, and cdl-a to cdl-e.
    """
    from cbedge.codebooks.scenarios import generate
    from cbedge.runtime.feedback.containers import checked_suffix

    checked_suffix(output, [".npy"])
    shape = generate(scenario, output, split, count, subcarriers, antennas, seed)
    click.echo(f"Wrote {output}: complex64 {shape} as (sample, subcarrier, antenna).")
