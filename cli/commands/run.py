"""cbedge run"""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cbedge.cli.backend import backend_option
from cbedge.cli.channel_options import open_files, reading_options, subcarriers_option
from cbedge.cli.figures import json_option

if TYPE_CHECKING:
    from cbedge.runtime import UE
    from cbedge.runtime.link.raw_frames import RawFrames
    from cbedge.runtime.link.report_options import ReportOptions

SENT_FILE_RATE = 1000


def _host_and_port(_: object, __: object, value: str | None) -> tuple[str, int] | None:
    if value is None:
        return None
    host, _, port = value.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 1 << 16):
        raise click.BadParameter("give HOST:PORT, such as 127.0.0.1:5600.")
    return host.strip("[]"), int(port)


@click.command("run", epilog="Example: cbedge run site.cbk test.npy -o feedback.npz")
@click.argument("codebook", type=Path)
@click.argument("channels", nargs=-1, required=True, type=Path)
@click.option("-o", "--output", type=Path, help="Write the reports to a .npz, .mat or .csv file.")
@click.option(
    "--send", metavar="HOST:PORT", callback=_host_and_port, help="Send them to 'cbedge serve'."
)
@click.option("--ue-id", type=int, default=0, help="This UE's number in what it sends.")
@click.option(
    "--rank",
    type=int,
    show_default="the UE's choice if it is given the noise, else 1",
    help="The number of layers.",
)
@click.option("--bits", type=int, help="Shorter reports than the codebook's, for all layers.")
@click.option(
    "--noise-power",
    type=float,
    help="The noise at each UE antenna and subcarrier, on the frames' scale. Adds a CQI.",
)
@click.option(
    "--pair-snr",
    type=float,
    metavar="DB",
    help="Or the SNR of each antenna pair, relative to each frame's mean power.",
)
@subcarriers_option
@click.option("--rx", type=int, show_default="1", help="The UE's antennas, for live input.")
@click.option(
    "--frame-rate",
    type=click.FloatRange(0),
    show_default=f"{SENT_FILE_RATE} for a file with --send, else 0",
    help="At most this many frames a second, or 0 for no limit.",
)
@click.option(
    "--check/--no-check", default=True, help="Score some frames, and stop if they look misread."
)
@backend_option
@reading_options
@json_option
def command(
    codebook: Path,
    channels: tuple[Path, ...],
    output: Path | None,
    send: tuple[str, int] | None,
    ue_id: int,
    rank: int | None,
    bits: int | None,
    noise_power: float | None,
    pair_snr: float | None,
    subcarriers: int | None,
    rx: int | None,
    frame_rate: float | None,
    check: bool,
    backend: str,
    as_json: bool,
    **reading: Any,
) -> None:
    """Turn CHANNELS into reports: the UE side.

    CHANNELS is files, or for live input a FIFO or - with raw complex64 frames. Without -o, --send
    or --json, the summary goes to standard error, and each report to a line of standard output: its
    index, then its rank and CQI if it has more layers, fewer bits or a CQI.
    """
    from cbedge.export import open_ue
    from cbedge.runtime import Codebook, Sender
    from cbedge.runtime.feedback import Recorder
    from cbedge.runtime.link import run_loop, sinks
    from cbedge.runtime.link.report_options import ReportOptions
    from cbedge.runtime.link.stopping import stop_on_signals
    from cbedge.runtime.support.files import check_output

    options = ReportOptions(rank, bits, noise_power, pair_snr)
    loaded = Codebook.load(codebook)
    if subcarriers is not None:
        loaded = loaded.on_grid(subcarriers)
    live = len(channels) == 1 and (str(channels[0]) == "-" or channels[0].is_fifo())
    files = None if live else open_files(channels, reading, loaded.frame_shape)
    if files is not None and rx not in (None, files.rx):
        raise click.ClickException(
            f"--rx is for live input, and these files were read with {files.rx} for each UE. "
            "Drop it, or name their rx axis with --axes."
        )
    printing = not (send or output or as_json)
    if frame_rate is None and send and not live:
        frame_rate = SENT_FILE_RATE  # faster than this, a file could overrun the receiver

    with ExitStack() as stack:
        stop = stack.enter_context(stop_on_signals()) if live else None
        outputs: list[run_loop.Sink] = [sinks.Pacer(frame_rate)] if frame_rate else []
        if send:
            transmitter = sinks.Transmitter(stack.enter_context(Sender(loaded, *send, ue_id)))
            outputs.append(transmitter)
        if output:
            check_output(output, codebook, *channels)
            outputs.append(stack.enter_context(Recorder(output, loaded, live=live)))
        if printing:
            outputs.append(sinks.Printer(loaded.bits, options.is_bare(loaded.bits)))
        ue = stack.enter_context(open_ue(loaded, backend))
        click.echo(f"Back end: {ue.backend}.", err=True)
        if files is not None:
            summary, cut_bytes = run_loop.run_file(ue, files, outputs, check, options), 0
        else:
            frames = _open_stream(channels[0], ue, 1 if rx is None else rx, reading, stop, stack)
            summary = run_loop.run_live(ue, frames, outputs, check, options)
            cut_bytes = frames.cut_bytes

    figures = {
        "backend": ue.backend,
        "frames": summary.frames,
        "invalid_frames": summary.invalid,
        "unsent": transmitter.unsent if send else 0,
        "cut_bytes": cut_bytes,
        "bits": bits or ue.bits,
        "rx": files.rx if files is not None else frames.rx,
        "rank_shares": summary.rank_shares,
        "mean_cqi": summary.mean_cqi,
        "timed_frames": summary.timed,
        "p50_us": summary.latency_us(50),
        "p99_us": summary.latency_us(99),
        "sgcs": summary.sgcs,
        "validation_sgcs": loaded.scores.get("sgcs"),
        "validation_rx": loaded.design.get("ue_antennas", 1),
    }
    text = json.dumps(figures, indent=2) if as_json else _describe(figures, options, ue.bits)
    click.echo(text, err=printing)
    if cut_bytes and not (stop and stop.requested):
        raise click.ClickException(
            f"The stream ended {cut_bytes} bytes into a frame of {frames.frame_bytes}. The whole "
            "frames were kept. Check --rx, and that the radio writes complex64 of the codebook's "
            "shape."
        )


def _open_stream(
    source: Path, ue: "UE", rx: int, reading: dict[str, Any], stop: Any, stack: ExitStack
) -> "RawFrames":
    from cbedge.runtime.channels import Layout, parse_axes
    from cbedge.runtime.link.raw_frames import PLAIN, RawFrames

    if str(source) == "-":
        descriptor = sys.stdin.fileno()
    else:  # not blocking, so that a stop is noticed while no radio has the FIFO open
        descriptor = os.open(source, os.O_RDONLY | os.O_NONBLOCK)
        stack.callback(os.close, descriptor)
    axes = parse_axes(reading["axes"] or PLAIN.axes)
    layout = Layout(axes, reading["conjugate"], reading["fft_order"])
    frames = RawFrames(descriptor, ue.frame_shape, layout, stop, rx)
    click.echo(
        f"Reading live frames of {frames.frame_bytes} bytes: little-endian complex64 "
        f"{frames.stored_shape} as {frames.layout.describe()}"
        f"{'' if layout.fft_order else ', in ascending frequency'}.",
        err=True,
    )
    return frames


def _describe(figures: dict[str, Any], options: "ReportOptions", full_bits: int) -> str:
    lines = []
    if figures["sgcs"] is not None and figures["validation_sgcs"] is not None:
        line = "SGCS {sgcs:.3f} on a sample of frames, {validation_sgcs:.3f} in validation"
        unlike = f": both for rank 1 in {full_bits} bits, not for this run's reports"
        lines.append(f"{line}{'' if options.is_first_layer(full_bits) else unlike}.")
        if figures["rx"] != figures["validation_rx"]:
            lines.append("Validation had {validation_rx} UE antennas, and these frames have {rx}.")
    if figures["rank_shares"] and not options.is_bare(full_bits):
        shares = (f"{rank} in {share:.1%}" for rank, share in figures["rank_shares"].items())
        cqi = " Mean CQI {mean_cqi:.1f}." * options.gives_cqi
        lines.append(f"Rank {', '.join(shares)} of the reports.{cqi}")
    if figures["invalid_frames"]:
        lines.append("{invalid_frames} frames were blank or not finite, and have no index.")
    if figures["unsent"]:
        lines.append("{unsent} reports could not be sent.")
    latency = ": latency p50 {p50_us:.1f} us, p99 {p99_us:.1f} us over {timed_frames} single frames"
    lines.append(
        "{frames} frames, {bits} bits each" + latency * bool(figures["timed_frames"]) + "."
    )
    return "\n".join(lines).format_map(figures)
