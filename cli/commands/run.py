"""cbedge run"""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cbedge.cli.backend import backend_option
from cbedge.cli.channel_options import open_files, reading_options
from cbedge.cli.figures import json_option

if TYPE_CHECKING:
    from cbedge.runtime import UE
    from cbedge.runtime.link.raw_frames import RawFrames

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
@click.option("-o", "--output", type=Path, help="Write the indices to a .npz, .mat or .csv file.")
@click.option(
    "--send", metavar="HOST:PORT", callback=_host_and_port, help="Send them to 'cbedge serve'."
)
@click.option("--ue-id", type=int, default=0, help="This UE's number in what it sends.")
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
    frame_rate: float | None,
    check: bool,
    backend: str,
    as_json: bool,
    **reading: Any,
) -> None:
    """Turn CHANNELS into indices: the UE side.

    CHANNELS is files, or for live input a FIFO or - with raw complex64 frames. Without -o, --send
    or --json, the indices go to standard output and the summary to standard error.
    """
    from cbedge.export import open_ue
    from cbedge.runtime import Codebook, Sender
    from cbedge.runtime.feedback import Recorder
    from cbedge.runtime.link import run_loop, sinks
    from cbedge.runtime.link.stopping import stop_on_signals
    from cbedge.runtime.support.files import check_output

    loaded = Codebook.load(codebook)
    live = len(channels) == 1 and (str(channels[0]) == "-" or channels[0].is_fifo())
    files = None if live else open_files(channels, reading, loaded.frame_shape)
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
            outputs.append(sinks.Printer())
        ue = stack.enter_context(open_ue(loaded, backend))
        click.echo(f"Back end: {ue.backend}.", err=True)
        if files is not None:
            summary, cut_bytes = run_loop.run_file(ue, files, outputs, check), 0
        else:
            frames = _open_stream(channels[0], ue, reading, stop, stack)
            summary = run_loop.run_live(ue, frames, frames.layout, outputs, check)
            cut_bytes = frames.cut_bytes

    figures = {
        "backend": ue.backend,
        "frames": summary.frames,
        "invalid_frames": summary.invalid,
        "unsent": transmitter.unsent if send else 0,
        "cut_bytes": cut_bytes,
        "bits": ue.bits,
        "timed_frames": summary.timed,
        "p50_us": summary.latency_us(50),
        "p99_us": summary.latency_us(99),
        "sgcs": summary.sgcs,
        "validation_sgcs": loaded.scores.get("sgcs"),
    }
    text = json.dumps(figures, indent=2) if as_json else _describe(figures)
    click.echo(text, err=printing)
    if cut_bytes and not (stop and stop.requested):
        raise click.ClickException(
            f"The stream ended {cut_bytes} bytes into a frame of {frames.frame_bytes}. The whole "
            "frames were kept. Check that the radio writes complex64 of the codebook's shape."
        )


def _open_stream(
    source: Path, ue: "UE", reading: dict[str, Any], stop: Any, stack: ExitStack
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
    frames = RawFrames(descriptor, ue.frame_shape, layout, stop)
    click.echo(
        f"Reading live frames of {frames.frame_bytes} bytes: little-endian complex64 "
        f"{layout.stored_shape(ue.frame_shape)} as {layout.describe()}"
        f"{'' if layout.fft_order else ', in ascending frequency'}.",
        err=True,
    )
    return frames


def _describe(figures: dict[str, Any]) -> str:
    lines = []
    if figures["sgcs"] is not None and figures["validation_sgcs"] is not None:
        lines.append("SGCS {sgcs:.3f} on a sample of frames, {validation_sgcs:.3f} in validation.")
    if figures["invalid_frames"]:
        lines.append("{invalid_frames} frames were blank or not finite, and have no index.")
    if figures["unsent"]:
        lines.append("{unsent} reports could not be sent.")
    latency = ": latency p50 {p50_us:.1f} us, p99 {p99_us:.1f} us over {timed_frames} single frames"
    lines.append(
        "{frames} frames, {bits} bits each" + latency * bool(figures["timed_frames"]) + "."
    )
    return "\n".join(lines).format_map(figures)
