"""cbedge bench rate"""

import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from cbedge.cli.backend import backend_option
from cbedge.cli.channel_options import open_files, reading_options, subcarriers_option
from cbedge.cli.figures import json_option, plot_format_option, show


@click.command("rate", epilog="Example: cbedge bench rate test.npy site.cbk --plots plots")
@click.argument("files", nargs=-1, required=True, type=Path, metavar="CHANNELS... [CODEBOOKS]...")
@click.option("--plots", type=Path, metavar="FOLDER", help="Write plots here.")
@plot_format_option
@click.option(
    "--array",
    metavar="AXES",
    show_default="as in the codebooks, or found from the channels",
    help="The array's axes, slowest in port order first: h horizontal, v vertical, p polarisation, "
    "as in 32h, 4v,8h or 8h,2v,2p. 8x2 is 3GPP's (N1, N2) in its own port order.",
)
@click.option(
    "--subband-size",
    type=int,
    show_default="as in the codebooks, or as design makes them",
    help="Subcarriers in each subband of Type I and eType II.",
)
@click.option(
    "--bits",
    type=int,
    multiple=True,
    help="Also score the codebooks' reports of this size. Repeat for several.",
)
@click.option(
    "--rank",
    "ranks",
    type=int,
    multiple=True,
    show_default="all that the antennas allow, up to 4",
    help="Score each layer at this rank. Repeat for several.",
)
@click.option(
    "--pair-snr",
    type=float,
    metavar="DB",
    show_default="0",
    help="For UEs with several antennas: the SNR of each antenna pair at which the table "
    "takes rates with the UE's own rank.",
)
@subcarriers_option
@click.option("--users", type=int, help="Add the zero-forcing sum rate of this many users.")
@click.option(
    "--snr",
    type=float,
    default=10.0,
    metavar="DB",
    help="The SNR after beamforming at which the table takes rank 1's rates.",
)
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
    plot_formats: tuple[str, ...],
    array: str | None,
    subband_size: int | None,
    bits: tuple[int, ...],
    ranks: tuple[int, ...],
    pair_snr: float | None,
    subcarriers: int | None,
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

    UEs with several antennas are scored at ranks 1 to 4, and at the rank that each picks. With no
    codebook, the rivals are scored alone.
    """
    from cbedge.benchmarks.accuracy.learned_rival import CsiNetPlan
    from cbedge.benchmarks.accuracy.plots import PlotFolder
    from cbedge.benchmarks.accuracy.rate import measure_rate
    from cbedge.benchmarks.accuracy.rate_result import PLOTS
    from cbedge.benchmarks.accuracy.scoring import Conditions
    from cbedge.benchmarks.rivals.contender import CodebookContender
    from cbedge.export import open_ue

    codebooks = [path for path in files if _is_codebook(path)]
    channels = [path for path in files if path not in codebooks]
    if not channels:
        raise click.UsageError("Give a channel file first, and then any codebooks.")
    source = click.get_current_context().get_parameter_source
    given = {source("csinet_bits"), source("csinet_epochs")} - {click.core.ParameterSource.DEFAULT}
    if given and not train:
        raise click.UsageError("CsiNet needs channels to learn from. Add --train FILE.")
    if source("plot_formats") != click.core.ParameterSource.DEFAULT and not plots:
        raise click.UsageError("--plot-format needs a place for the plots. Add --plots FOLDER.")
    if subcarriers is not None and not codebooks:
        raise click.UsageError("--subcarriers moves a codebook to another grid. Give a codebook.")
    conditions = Conditions(snr, estimation_snr, bit_error_rate, seed)
    plan = CsiNetPlan(csinet_bits, csinet_epochs) if train else None
    folder = PlotFolder(plots, plot_formats) if plots else None
    if folder:
        folder.prepare(PLOTS, *files, *train)

    with ExitStack() as stack:
        ues = {path: stack.enter_context(open_ue(path, backend, subcarriers)) for path in codebooks}
        test = open_files(channels, reading, ues[codebooks[0]].frame_shape if ues else None)
        result = measure_rate(
            test,
            [CodebookContender(ue, f"{ue.codebook.method} ({path})") for path, ue in ues.items()],
            conditions,
            array=array,
            subband_size=subband_size,
            bits=bits,
            ranks=ranks,
            pair_snr_db=pair_snr,
            users=users,
            csinet=(open_files(train, reading, test.frame_shape), plan) if plan else None,
            allow_training=allow_training_channels,
        )
    if folder:
        result.plot(folder)
    show(result.figures(), result.text(), as_json)


def _is_codebook(path: Path) -> bool:
    """By its suffix, or else by what it holds."""
    from cbedge.runtime.codebook import HEADER
    from cbedge.runtime.support.arrays import DAMAGE

    if path.suffix.lower() == ".cbk" or not path.is_file():
        return path.suffix.lower() == ".cbk"
    try:
        with zipfile.ZipFile(path) as archive:
            return HEADER in archive.namelist()
    except DAMAGE:
        return False
