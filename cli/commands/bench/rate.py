"""cbedge bench rate"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from cbedge.cli.backend import backend_option
from cbedge.cli.channel_options import open_files, reading_options
from cbedge.cli.figures import json_option, show


@click.command("rate", epilog="Example: cbedge bench rate test.npy site.cbk --plots plots")
@click.argument("files", nargs=-1, required=True, type=Path, metavar="CHANNELS... CODEBOOKS...")
@click.option("--plots", type=Path, metavar="FOLDER", help="Write PNG plots here.")
@click.option(
    "--array",
    metavar="AXES",
    show_default="a line array",
    help="The array's axes, slowest in port order first: h horizontal, v vertical, p polarisation, "
    "as in 32h, 4v,8h or 8h,2v,2p. 8x2 is 3GPP's (N1, N2) in its own port order.",
)
@click.option(
    "--subband-size",
    type=int,
    show_default="as in the codebooks, or a 16th of the band",
    help="Subcarriers in each subband of Type I and eType II.",
)
@click.option("--users", type=int, help="Add the zero-forcing sum rate of this many users.")
@click.option("--snr", type=float, default=10.0, metavar="DB", help="Where the table takes rates.")
@click.option(
    "--estimation-snr", type=float, metavar="DB", help="Add noise to the channel that the UE sees."
)
@click.option(
    "--bit-error-rate", type=float, default=0.0, help="Flip each feedback bit this often."
)
@click.option(
    "--train", type=Path, multiple=True, help="Train CsiNet on these channels, and score it too."
)
@click.option("--csinet-bits", type=int, multiple=True, default=[384], help="Repeat for several.")
@click.option("--csinet-epochs", type=int, default=9, help="The most that each CsiNet trains for.")
@click.option(
    "--allow-training-channels", is_flag=True, help="Score on a scheme's own training channels."
)
@click.option("--seed", type=click.IntRange(0), default=0, help="For noise, users and CsiNet.")
@backend_option
@reading_options
@json_option
def command(
    files: tuple[Path, ...],
    plots: Path | None,
    array: str | None,
    subband_size: int | None,
    users: int | None,
    snr: float,
    estimation_snr: float | None,
    bit_error_rate: float,
    train: tuple[Path, ...],
    csinet_bits: tuple[int, ...],
    csinet_epochs: int,
    allow_training_channels: bool,
    seed: int,
    backend: str,
    as_json: bool,
    **reading: Any,
) -> None:
    """Score CODEBOOKS on CHANNELS, beside DFT beams, 3GPP Type I and eType II, and perfect CSI.

    The codebooks are the files that end in .cbk, and the last file always is one.
    """
    from cbedge.benchmarks.accuracy.learned_rival import CsiNetPlan
    from cbedge.benchmarks.accuracy.plots import prepare_plots
    from cbedge.benchmarks.accuracy.rate import PLOTS, measure_rate
    from cbedge.benchmarks.accuracy.scoring import Conditions
    from cbedge.benchmarks.rivals.contender import CodebookContender
    from cbedge.export import open_ue

    channels = [path for path in files[:-1] if path.suffix.lower() != ".cbk"]
    codebooks = [path for path in files if path not in channels]
    if not channels or not codebooks:
        raise click.UsageError("Give a channel file first, and then one or more codebooks.")
    source = click.get_current_context().get_parameter_source
    given = {source("csinet_bits"), source("csinet_epochs")} - {click.core.ParameterSource.DEFAULT}
    if given and not train:
        raise click.UsageError("CsiNet needs channels to learn from. Add --train FILE.")
    conditions = Conditions(snr, estimation_snr, bit_error_rate, seed)
    plan = CsiNetPlan(csinet_bits, csinet_epochs) if train else None
    if plots:
        prepare_plots(plots, PLOTS, *files, *train)

    with ExitStack() as stack:
        ues = {path: stack.enter_context(open_ue(path, backend)) for path in codebooks}
        shape = ues[codebooks[0]].frame_shape
        result = measure_rate(
            open_files(channels, reading, shape),
            [CodebookContender(ue, f"{ue.codebook.method} ({path})") for path, ue in ues.items()],
            conditions,
            array=array,
            subband_size=subband_size,
            users=users,
            csinet=(open_files(train, reading, shape), plan) if plan else None,
            allow_training=allow_training_channels,
        )
    if plots:
        result.plot(plots)
    show(result.figures(), result.text(), as_json)
