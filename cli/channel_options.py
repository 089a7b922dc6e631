"""The options that say how to read a channel file, shared by every command that reads one."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cbedge.cli.option_groups import Command, with_options

if TYPE_CHECKING:
    from cbedge.runtime.channels import Channels

_OPTIONS = [
    click.option(
        "--variable",
        metavar="NAME",
        help="The array to read, if a file holds several, or its two parts as REAL,IMAG.",
    ),
    click.option(
        "--axes",
        metavar="NAMES",
        help="A name for each axis, such as sample,antenna,subcarrier (also rx, slot, symbol, "
        "reim, delay, angle, inverse-angle), or a layout: sionna, sionna-rt, deepmimo, matlab5g "
        "(each also with -uplink), deepmimo-time, deepmimo-uplink-time, cost2100, quadriga, "
        "narrowband, csinet.",
    ),
    click.option("--antennas", type=int, help="The number of BS antennas, to settle the axes."),
    click.option(
        "--conjugate", is_flag=True, help="The channels have the opposite sign: conjugate them."
    ),
    click.option(
        "--fft-order", is_flag=True, help="Subcarriers start at DC, not at the lowest frequency."
    ),
    click.option(
        "--fft-size", type=int, help="The number of subcarriers to expand delay-domain files to."
    ),
    click.option(
        "--offset",
        type=float,
        show_default="0.5 or 0, as the values show",
        help="A constant to subtract from the real and the imaginary parts.",
    ),
    click.option(
        "--eigenvectors/--no-eigenvectors",
        default=None,
        help="Whether rows of unit norm are precoders, or channels.",
    ),
]

subcarriers_option = click.option(
    "--subcarriers",
    type=int,
    show_default="the codebook's",
    help="Cover the codebook's band with this many subcarriers.",
)


def reading_options(command: Command) -> Command:
    """Add the options. The command takes them as `**reading` and passes that to `open_files`."""
    return with_options(command, _OPTIONS)


def open_files(
    paths: Sequence[Path], reading: dict[str, Any], frame_shape: tuple[int, int] | None = None
) -> "Channels":
    """Open channel files and say how they were read. `frame_shape` is the codebook's, if any."""
    from cbedge.runtime.channels import open_channels

    channels = open_channels(*paths, frame_shape=frame_shape, **reading)
    click.echo(f"Reading {channels.reading}.", err=True)
    return channels
