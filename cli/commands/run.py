"""cbedge run"""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cbedge.cli.backend import backend_option
from cbedge.cli.channel_options import open_files, reading_options, subcarriers_option
from cbedge.cli.figures import json_option
from cbedge.cli.live_input import (
    STREAM_OPTIONS,
    key_option,
    live_options,
    open_pipe,
    refuse_unused,
    stream_format,
)

if TYPE_CHECKING:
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
@click.argument("channels", nargs=-1, type=Path)
@click.option("-o", "--output", type=Path, help="Write the reports to a .npz, .mat or .csv file.")
@click.option(
    "--send", metavar="HOST:PORT", callback=_host_and_port, help="Send them to 'cbedge serve'."
)
@click.option("--ue-id", type=int, default=0, help="This UE's number in what it sends.")
@key_option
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
@click.option(
    "--track", is_flag=True, help="Each report refines the last. A file's slot axis is time."
)
@click.option(
    "--ahead",
    type=int,
    metavar="FRAMES",
    help="Report the channel as predicted this much later. With 0, only take noise out.",
)
@subcarriers_option
@live_options
@click.option(
    "--frame-rate",
    type=click.FloatRange(0),
    show_default=f"{SENT_FILE_RATE} for a file with --send, else 0",
    help="At most this many frames a second, or 0 for no limit.",
)
@click.option(
    "--check/--no-check", default=True, help="Score frames, and stop if they are misread."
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
    key_file: Path | None,
    rank: int | None,
    bits: int | None,
    noise_power: float | None,
    pair_snr: float | None,
    track: bool,
    ahead: int | None,
    subcarriers: int | None,
    socket: Path | None,
    frame_rate: float | None,
    check: bool,
    backend: str,
    as_json: bool,
    **reading: Any,
) -> None:
    """Turn CHANNELS into reports: the UE side.

    CHANNELS is files, or a FIFO or - with raw frames. --socket takes its place. Without that, -o,
    --send or --json, the summary goes to standard error, and each report to a line of standard
    output: its index, then its rank and CQI if it has more layers, fewer bits or a CQI, and with
    --track its sequence number too.
    """
    from cbedge.export import open_ue
    from cbedge.runtime import Codebook, Sender
    from cbedge.runtime.feedback import LiveRecorder, Recorder
    from cbedge.runtime.feedback.containers import checked_suffix
    from cbedge.runtime.feedback.recorder import SUFFIXES
    from cbedge.runtime.link import run_loop, sinks
    from cbedge.runtime.link.framed import FramedSocket
    from cbedge.runtime.link.messages import MAX_SENT_BYTES
    from cbedge.runtime.link.raw_frames import RawFrames
    from cbedge.runtime.link.report_options import ReportOptions
    from cbedge.runtime.link.stopping import Stop, stop_on_signals
    from cbedge.runtime.link.watcher import Watcher
    from cbedge.runtime.support.files import check_output

    if bool(channels) == bool(socket):
        raise click.UsageError("Give either CHANNELS or --socket.")
    if key_file and not send:
        raise click.UsageError("--key-file signs what --send sends. Give that too.")
    options = ReportOptions(rank, bits, noise_power, pair_snr, track, ahead)
    loaded = Codebook.load(codebook)
    if subcarriers is not None:
        loaded = loaded.on_grid(subcarriers)
    stream = {name: reading.pop(name) for name in STREAM_OPTIONS}
    files = form = None
    if socket:
        unused = {**stream, **reading, "conjugate": None}
        refuse_unused(unused, "{} is not for --socket, where each frame has a header. Drop it.")
    elif len(channels) == 1 and (str(channels[0]) == "-" or channels[0].is_fifo()):
        form = stream_format(loaded.frame_shape, stream, reading)
    else:
        refuse_unused({**stream, "rx": None}, "{} is for raw frames. Give the file as: - < FILE")
        files = open_files(channels, reading, loaded.frame_shape)
        if stream["rx"] not in (None, files.rx):
            raise click.ClickException(
                f"--rx is for live input, and these files were read with {files.rx} for each UE. "
                "Drop it, or name their rx axis with --axes."
            )
        if frame_rate is None and send:
            frame_rate = SENT_FILE_RATE  # faster than this, a file could overrun the receiver
    printing = not (send or output or as_json or socket)
    if output:
        checked_suffix(output, SUFFIXES)  # before a build, which takes long
        check_output(output, codebook, *channels)

    with ExitStack() as stack:
        stop = stack.enter_context(stop_on_signals()) if files is None else Stop()
        outputs: list[run_loop.Sink] = [sinks.Pacer(frame_rate)] if frame_rate else []
        heard: dict[str, Any] = {}
        if send:
            sender = stack.enter_context(Sender(loaded, *send, ue_id, key_file))
            outputs.append(transmitter := sinks.Transmitter(sender))
            heard["acknowledgements"] = sender.acknowledgements
        if output and files is not None:
            outputs.append(stack.enter_context(Recorder(output, loaded)))
        if printing:
            outputs.append(sinks.Printer(loaded.bits, options.is_bare(loaded.bits), track))
        ue = stack.enter_context(open_ue(loaded, backend))
        click.echo(f"Back end: {ue.backend}.", err=True)
        cut_bytes = refused = 0
        if files is not None:
            summary, rx = run_loop.run_file(ue, files, outputs, check, options, **heard), files.rx
        else:
            largest = form.nbytes if form else MAX_SENT_BYTES
            watcher = stack.enter_context(Watcher(ue, not socket, largest, stop)) if check else None
            if output:
                outputs.append(stack.enter_context(LiveRecorder(output, loaded)))
            if form:
                pipe = RawFrames(open_pipe(channels[0], form, stack), form, stop, check)
                summary = run_loop.run_live(ue, pipe, outputs, watcher, options, **heard)
                rx, cut_bytes = pipe.rx, pipe.cut_bytes
            elif socket:
                radio = FramedSocket(socket, ue.frame_shape, stop, reading["conjugate"])
                stack.enter_context(radio)
                click.echo(f"Listening on {socket} for frames of {ue.frame_shape}.", err=True)
                summary = run_loop.run_live(ue, radio, outputs, watcher, options, **heard)
                rx, refused = radio.rx, radio.refused

    figures = {
        "backend": ue.backend,
        "frames": summary.frames,
        "invalid_frames": summary.invalid,
        "refused_frames": refused,
        "unsent": transmitter.unsent if send else 0,
        "cut_bytes": cut_bytes,
        "bits": int(loaded.scheme.report_widths(rank or 1, bits or ue.bits).sum()),
        "rx": rx,
        "rank_shares": summary.rank_shares,
        "mean_cqi": summary.mean_cqi,
        "timed_frames": summary.timed,
        "p50_us": summary.latency_us(50),
        "p99_us": summary.latency_us(99),
        "sgcs": summary.sgcs,
        "poor_checks": summary.warnings,
        "validation_sgcs": loaded.scores.get("sgcs"),
        "validation_rx": loaded.design.get("ue_antennas", 1),
    }
    layer_bits = sum(loaded.scheme.field_widths)  # an imported codebook has more for more layers
    text = json.dumps(figures, indent=2) if as_json else _describe(figures, options, layer_bits)
    click.echo(text, err=printing)
    if summary.fault:
        raise click.ClickException(summary.fault)
    if form and cut_bytes and not stop.requested:
        raise click.ClickException(
            f"The stream ended {cut_bytes} bytes into a frame of {form.nbytes}. The whole frames "
            "were kept. Check --rx and --dtype, and that frames have the codebook's shape."
        )
    heard_nothing = stop.requested and not (summary.frames or refused)
    if summary.frames == summary.invalid and not heard_nothing:
        raise click.ClickException("The input had no usable frame. Check what wrote it.")


def _describe(figures: dict[str, Any], options: "ReportOptions", full_bits: int) -> str:
    lines = []
    if figures["sgcs"] is not None and figures["validation_sgcs"] is not None:
        line = "SGCS {sgcs:.3f} on a sample of frames, {validation_sgcs:.3f} in validation"
        unlike = f": both for rank 1 in {full_bits} bits, not for this run's reports"
        alike = options.is_first_layer(full_bits) and set(figures["rank_shares"]) <= {1}
        alike &= not options.is_over_time
        lines.append(f"{line}{'' if alike else unlike}.")
        if figures["rx"] != figures["validation_rx"]:
            lines.append("Validation had {validation_rx} UE antennas, and these frames have {rx}.")
    if figures["poor_checks"]:
        lines.append("The codebook did not suit the stream at {poor_checks} of the checks.")
    layered = figures["mean_cqi"] is not None or set(figures["rank_shares"]) - {1}
    if figures["rank_shares"] and (layered or not options.is_bare(full_bits)):
        shares = (f"{rank} in {share:.1%}" for rank, share in figures["rank_shares"].items())
        cqi = " Mean CQI {mean_cqi:.1f}." * (figures["mean_cqi"] is not None)
        lines.append(f"Rank {', '.join(shares)} of the reports.{cqi}")
    if figures["invalid_frames"]:
        lines.append("{invalid_frames} frames were blank or not finite, and have no index.")
    if figures["refused_frames"]:
        lines.append("{refused_frames} frames were refused.")
    if figures["unsent"]:
        lines.append("{unsent} reports could not be sent.")
    latency = ": latency p50 {p50_us:.1f} us, p99 {p99_us:.1f} us over {timed_frames} single frames"
    lines.append(
        "{frames} frames, {bits} bits each" + latency * bool(figures["timed_frames"]) + "."
    )
    return "\n".join(lines).format_map(figures)
