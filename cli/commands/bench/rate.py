"""cbedge bench rate"""

import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from cbedge.cli.backend import backend_option
from cbedge.cli.channel_options import open_files, reading_options, subcarriers_option
from cbedge.cli.figures import json_option, plot_format_option, show
from cbedge.cli.time_options import NAMES, read_speeds, time_options, timing_of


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
    help="Also score the codebooks' reports of this size. Repeat for several. "
    "With --precoders, the first gives the size of that file's reports.",
)
@click.option(
    "--precoders",
    metavar="FILE",
    type=Path,
    multiple=True,
    help="Also score what another program decoded for CHANNELS. Each file takes a --bits.",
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
@time_options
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
    precoders: tuple[Path, ...],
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
    track: bool,
    backend: str,
    as_json: bool,
    **reading: Any,
) -> None:
    """Score CODEBOOKS on CHANNELS, beside DFT beams, 3GPP Type I and eType II, and perfect CSI.

    UEs with several antennas are scored at ranks 1 to 4, and at the rank that each picks. With no
    codebook, the rivals are scored alone. With --track, reports are late, and UEs move.
    """
    from cbedge.benchmarks.accuracy import rate_result, time_result
    from cbedge.benchmarks.accuracy.decoded import DecodedFile
    from cbedge.benchmarks.accuracy.learned_rival import CsiNetPlan
    from cbedge.benchmarks.accuracy.over_time import measure_over_time
    from cbedge.benchmarks.accuracy.plots import PlotFolder
    from cbedge.benchmarks.accuracy.rate import measure_rate
    from cbedge.benchmarks.accuracy.scoring import Conditions
    from cbedge.benchmarks.rivals.contender import CodebookContender
    from cbedge.export import open_ue

    codebooks = [path for path in files if _is_codebook(path)]
    channels = [path for path in files if path not in codebooks]
    if not channels:
        raise click.UsageError("Give a channel file first, and then any codebooks.")
    if _given("csinet_bits", "csinet_epochs") and not train:
        raise click.UsageError("CsiNet needs channels to learn from. Add --train FILE.")
    if _given("plot_formats") and not plots:
        raise click.UsageError("--plot-format needs a place for the plots. Add --plots FOLDER.")
    over_time = {name: reading.pop(name) for name in NAMES}
    if not track and (option := _given(*NAMES)):
        raise click.UsageError(f"{option} is for scores over time. Add --track.")
    if track and (option := _given("users", "snr", "bit_error_rate", "train")):
        raise click.UsageError(f"--track does not take {option}. Leave one of them out.")
    if len(bits) < len(precoders):
        raise click.UsageError("Each --precoders file needs a --bits, the size of its reports.")
    if precoders and (option := _given("track", "users", "estimation_snr", "bit_error_rate")):
        raise click.UsageError(f"{option} cannot reach --precoders, which are already decoded.")
    decoded, bits = list(zip(precoders, bits, strict=False)), bits[len(precoders) :]
    if track and len(ranks) > 1:
        raise click.UsageError("--track scores one rank at a time.")
    if subcarriers is not None and not codebooks:
        raise click.UsageError("--subcarriers moves a codebook to another grid. Give a codebook.")
    conditions = Conditions(snr, estimation_snr, bit_error_rate, seed)
    plan = CsiNetPlan(csinet_bits, csinet_epochs) if train else None
    folder = PlotFolder(plots, plot_formats) if plots else None
    if folder:
        folder.prepare((time_result if track else rate_result).PLOTS, *files, *train, *precoders)

    with ExitStack() as stack:
        ues = {path: stack.enter_context(open_ue(path, backend, subcarriers)) for path in codebooks}
        test = open_files(channels, reading, ues[codebooks[0]].frame_shape if ues else None)
        ours = [CodebookContender(ue, f"{ue.codebook.method} ({path})") for path, ue in ues.items()]
        common: dict[str, Any] = {"array": array, "subband_size": subband_size, "bits": bits}
        common["allow_training"] = allow_training_channels
        result: time_result.TimeResult | rate_result.RateResult
        if track:
            speeds, timing = read_speeds(over_time["speeds"], channels), timing_of(over_time)
            common |= {
                "speeds": speeds,
                "rank": max(ranks, default=1),
                "pair_snr_db": pair_snr or 0,
            }
            result = measure_over_time(test, ours, timing, conditions, **common)
        else:
            csinet = (open_files(train, reading, test.frame_shape), plan) if plan else None
            common |= {"ranks": ranks, "pair_snr_db": pair_snr, "users": users, "csinet": csinet}
            common["decoded"] = [DecodedFile(path, size, test) for path, size in decoded]
            result = measure_rate(test, ours, conditions, **common)
    if folder:
        result.plot(folder)
    show(result.figures(), result.text(), as_json)


def _given(*names: str) -> str | None:
    """The first of these options that the user gave, as it is typed."""
    context = click.get_current_context()
    default = click.core.ParameterSource.DEFAULT
    options = (each for each in context.command.params if each.name in names)
    given = (each for each in options if context.get_parameter_source(each.name or "") != default)
    return next((each.opts[0] for each in given), None)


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
