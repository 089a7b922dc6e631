"""Closed-loop MIMO in Sionna: the rank, precoder and CQI all come from cbedge's report.

\b
    pip install '.[sionna,bench]'
    python examples/sionna_link.py --folder sionna-link

3GPP's dense-urban channels go through a `UE`, a `Sender`, the loopback interface and a `Receiver`.
The BS then sends each UE one LDPC block as its report asks, with no outer loop to correct the CQI.
The UE knows its channel exactly, and the feedback is not delayed. With --moving, the UEs walk
and drive, cbedge tracks them, and each block is sent one frame after the report that it uses.
"""

import json
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from downlink import BLOCK_SYMBOLS, MESSAGE_BITS, Links
from matplotlib.figure import Figure
from sionna.phy import config

from cbedge.benchmarks.rivals.etype2 import etype2_bits, etype2_precoders
from cbedge.codebooks import design, generate
from cbedge.runtime import UE, CbedgeError, Codebook, Receiver, Sender, open_channels
from cbedge.runtime.adaptation import adapt
from cbedge.runtime.frames import with_rx
from cbedge.runtime.frames.subbands import eigenvectors, subband_edges
from cbedge.runtime.metrics import noise_power_at, orthonormal

BITS, RANK = 124, 4
ETYPE2_COMBINATIONS = (3, 1)
PAIR_SNRS_DB = range(-10, 21, 5)
MOVING_SLOTS = 16
Scores = dict[str, float]


def feed_back(codebook: Codebook, h: np.ndarray, noise_power: np.ndarray) -> tuple[np.ndarray, ...]:
    """The precoder and the CQI that the BS holds after each UE's reports on its frames in h."""
    w = np.zeros((len(h), codebook.rank, *h.shape[3:]), np.complex64)
    cqi, latest = np.zeros(len(h), int), None
    with (
        UE(codebook) as ue,
        Receiver(codebook) as receiver,
        Sender(codebook, *receiver.address, ue_id=1) as sender,
    ):
        for n, frames in enumerate(h):
            tracker = ue.track(ahead=1) if len(frames) > 1 else None
            for frame in frames:
                for acknowledgement in sender.acknowledgements() if tracker else ():
                    tracker.acknowledge(acknowledgement)
                sender.send((tracker or ue).report(frame, noise_power=noise_power[n]))
                latest = receiver.wait(ue_id=1, after=latest, timeout=60)
                if latest is None:
                    raise click.ClickException(
                        "A report did not arrive over the loopback interface."
                    )
            w[n, : latest.report.rank], cqi[n] = latest.precoder, latest.report.cqi
    return w, cqi


def rival_precoders(codebook: Codebook, h: np.ndarray) -> dict[str, np.ndarray]:
    """Each rival's precoder at each rank: (ue, rank, layer, subcarrier, antenna)."""
    ranks = range(1, min(codebook.rank, h.shape[1]) + 1)
    edges = codebook.scheme.subband_edges
    best = orthonormal(eigenvectors(h, edges, len(ranks))[0]).repeat(np.diff(edges), axis=2)
    rivals = {"Perfect feedback": best[:, None] * np.tri(len(ranks), dtype=bool)[..., None, None]}
    subband_size = None if np.array_equal(edges, subband_edges(h.shape[2])) else int(edges[1])
    for combination in ETYPE2_COMBINATIONS:
        w, bits = np.zeros_like(rivals["Perfect feedback"]), 0
        for rank in ranks:
            request = (h, combination, rank, codebook.array, subband_size)
            w[:, rank - 1, :rank] = etype2_precoders(*request)
            bits = max(bits, etype2_bits(*request))
        rivals[f"eType II {combination}, up to {bits} bits"] = w
    return rivals


def best_cqi(links: Links, cqi: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """The highest CQI that gets through, in hindsight: up from a success, down from a failure."""
    rising = decoded | (cqi == 0)
    best, trial, searching = np.where(decoded, cqi, 0), cqi, np.ones(len(cqi), bool)
    while searching.any():
        trial = trial + np.where(rising, 1, -1)
        searching &= (trial > 0) & (trial < len(MESSAGE_BITS))
        through = links.send(np.where(searching, trial, 0))
        best[through] = trial[through]
        searching &= through == rising
    return best


def score(links: Links, cqi: np.ndarray, decoded: np.ndarray) -> Scores:
    """Throughput in bit/s/Hz, with no overheads, and the share of the sent blocks that failed."""
    return {
        "throughput": float(np.mean(decoded * links.rank * MESSAGE_BITS[cqi]) / BLOCK_SYMBOLS),
        "bler": float((~decoded & (cqi > 0)).sum() / max(1, (cqi > 0).sum())),
        "mean_rank": float(links.rank.mean()),
        "mean_cqi": float(cqi.mean()),
    }


def sweep(codebook: Codebook, h: np.ndarray, snrs: list[float]) -> dict[str, list[Scores]]:
    """Each scheme's scores at each SNR. cbedge comes first, and then it with the best CQI.

    h: (ue, slot, rx, subcarrier, antenna). Blocks meet the last slot, which no UE has seen unless
    it is the only one.
    """
    curves: dict[str, list[Scores]] = {}
    seen, now = h[:, : max(1, h.shape[1] - 1)], h[:, -1]
    rivals = rival_precoders(codebook, seen[:, -1])
    for snr in snrs:
        config.seed = 1
        noise_power = noise_power_at(now, snr)
        w, cqi = feed_back(codebook, seen, noise_power)
        links = Links(now, w, noise_power)
        decoded = links.send(cqi)
        best = best_cqi(links, cqi, decoded)
        reported, hindsight = score(links, cqi, decoded), score(links, best, best > 0)
        row = {f"cbedge, {codebook.bits} bits": reported, "cbedge, each UE's best CQI": hindsight}
        for name, w in rivals.items():
            choice, cqi = adapt(seen[:, -1], w, noise_power)  # by the rules of cbedge's UE
            links = replace(links, w=w[np.arange(len(h)), choice])
            row[name] = score(links, cqi, links.send(cqi))
        click.echo(f"{snr:g} dB for each antenna pair:")
        for name, scores in row.items():
            curves.setdefault(name, []).append(scores)
            click.echo(
                f"  {name:<28}{scores['throughput']:6.2f} bit/s/Hz, {scores['bler']:5.1%} of "
                f"blocks fail, mean rank {scores['mean_rank']:.2f} and CQI {scores['mean_cqi']:.1f}"
            )
    return curves


def verdict(reported: list[Scores], hindsight: list[Scores]) -> str:
    pairs = zip(reported, hindsight, strict=True)
    loss = max(1 - a["throughput"] / b["throughput"] if b["throughput"] else 0 for a, b in pairs)
    return (
        f"At the reported CQI, at most {max(each['bler'] for each in reported):.1%} of blocks "
        f"fail, and throughput is at most {loss:.1%} below that with each UE's best CQI."
    )


def plot(snrs: list[float], curves: dict[str, list[Scores]], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 6), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    styles = ["C0o-", "C0:", "k.-", "C1s--", "C2^--"]
    for (name, scores), style in zip(curves.items(), styles, strict=True):
        upper.plot(snrs, [each["throughput"] for each in scores], style, markersize=4, label=name)
        if "best CQI" not in name:
            lower.plot(snrs, [100 * each["bler"] for each in scores], style, markersize=4)
    lower.axhline(10, color="grey", linewidth=0.8)
    upper.set(ylabel="Throughput (bit/s/Hz)", title=title, ylim=0)
    lower.set(xlabel="SNR of each antenna pair (dB)", ylabel="Blocks failed (%)", ylim=(0, None))
    for axes in (upper, lower):
        axes.grid(alpha=0.3)
    upper.legend()
    figure.savefig(path, dpi=130)


EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--folder", type=Path, default="sionna-link", help="Where the files go.")
@click.option("--codebook", type=EXISTING, help="Use this one, and design none.")
@click.option("--channels", type=EXISTING, help="Transmit over these. Needs their --codebook.")
@click.option("--train", type=click.IntRange(1), default=14_000, help="UEs to design from.")
@click.option("--test", type=click.IntRange(1), default=400, help="Other UEs, to transmit to.")
@click.option("--pair-snr", type=click.FloatRange(-50, 80), multiple=True, default=PAIR_SNRS_DB)
@click.option("--moving", is_flag=True, help="Track UEs over time. --channels needs a slot axis.")
def main(
    folder: Path,
    codebook: Path | None,
    channels: Path | None,
    train: int,
    test: int,
    pair_snr: tuple[float, ...],
    moving: bool,
) -> None:
    if channels and not codebook:
        raise click.UsageError("Give the --codebook for these channels too.")
    folder.mkdir(parents=True, exist_ok=True)
    if codebook is None:
        codebook = folder / "site.cbk"
        click.echo(f"Generating {train} channels and designing {codebook}.", err=True)
        generate("dense-urban", folder / "train.npy", "train", train)
        design(open_channels(folder / "train.npy"), BITS, rank=RANK).save(codebook)
    if channels is None:
        channels = folder / "test.npy"
        generate("dense-urban", channels, "test", test, slots=MOVING_SLOTS if moving else None)
    loaded, snrs = Codebook.load(codebook), sorted(pair_snr)
    opened = open_channels(channels, frame_shape=loaded.frame_shape)
    slots = opened.slots if moving else 1
    if moving and slots < 3:
        raise click.UsageError("--moving needs channels with at least three slots.")
    h = with_rx(opened.read(0, test * slots))
    h = h.reshape(-1, slots, *h.shape[1:])

    curves = sweep(loaded, h, snrs)
    (folder / "throughput.json").write_text(json.dumps({"pair_snr_db": snrs, "schemes": curves}))
    title = f"{h.shape[4]} BS ports, {h.shape[2]} UE antennas, LDPC and an LMMSE receiver"
    plot(snrs, curves, title, folder / "throughput.png")
    click.echo(verdict(*list(curves.values())[:2]))


if __name__ == "__main__":
    try:
        main()
    except CbedgeError as error:
        raise SystemExit(f"Error: {error}") from None
