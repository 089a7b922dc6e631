"""cbedge generate"""

from pathlib import Path
from typing import Any

import click

_AXES = {3: "sample", 4: "sample, rx", 5: "sample, slot, rx"}


@click.command("generate", epilog="Example: cbedge generate munich --split test -o test.npy")
@click.argument("scenario")
@click.option("-o", "--output", type=Path, required=True, help="The .npy file to write.")
@click.option("--split", type=click.Choice(["train", "test"]), default="train")
@click.option("--count", type=int, show_default="18000 for train, 2000 for test")
@click.option("--subcarriers", type=int, help="Spread over the bandwidth.")
@click.option("--antennas", type=int, help="At the BS, in a half-wavelength line.")
@click.option("--seed", type=click.IntRange(0, 2**30), default=0, help="For Sionna's scenarios.")
@click.option(
    "--array",
    metavar="AXES",
    help="A panel at the BS: its axes from the slowest in port order, such as 4v,8h or 2p,8h,2v "
    "(horizontal, vertical, polarisations).",
)
@click.option("--rx", type=int, help="The UE's antennas.")
@click.option("--carrier", type=float, metavar="HZ", help="Such as 3.5e9.")
@click.option("--bandwidth", type=float, metavar="HZ", help="Such as 20e6.")
@click.option(
    "--slots",
    type=int,
    help="Follow each UE over this many frames. NAME.speed.npy gets their km/h.",
)
@click.option("--period", type=float, metavar="SECONDS", show_default="0.005", help="Of the slots.")
@click.option(
    "--speed",
    type=float,
    metavar="KM/H",
    show_default="3, but 30 outdoors in dense-urban",
    help="Of every UE.",
)
def command(scenario: str, output: Path, **options: Any) -> None:
    """Write sample channels, as complex64.

    SCENARIO is cost2100-indoor or munich, which ship with cbedge, or with the sionna extra one of
    the TR 38.901 models dense-urban, umi, uma, and cdl-a to cdl-e. The options from --seed to
    --bandwidth are for Sionna's.

    dense-urban is 3GPP's set-up for CSI feedback: a 2p,8h,2v panel, 4 UE antennas, and 52
    resource blocks at 2 GHz. The others have a line of 32, one UE antenna and 128 subcarriers over
    20 MHz, Sionna's at 3.5 GHz.
    """
    from cbedge.codebooks.scenarios import generate
    from cbedge.runtime.feedback.containers import checked_suffix

    checked_suffix(output, [".npy"])
    shape = generate(scenario, output, **options)
    click.echo(f"Wrote {output}: complex64 {shape} as ({_AXES[len(shape)]}, subcarrier, antenna).")
