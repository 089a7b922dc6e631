"""Measure the CQI thresholds of cbedge/runtime/adaptation.py on an LDPC link in Sionna.

    python examples/calibrate_cqi.py

For each CQI it sends blocks with the noise set near that CQI's limit, and fits the block error rate
against the information in a coded bit. The channels are flat, urban-micro and CDL-C in equal parts,
at random ranks from 1 to 4. To calibrate for another receiver or block size, change downlink.py.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from downlink import Links
from scipy import optimize, special
from sionna.phy import config

from cbedge.codebooks import generate
from cbedge.runtime.adaptation import CODE_RATES, TARGET_BLER, bit_information
from cbedge.runtime.frames.subbands import eigenvectors
from cbedge.runtime.metrics import noise_power_at

SEED, LAYERS, SUBCARRIERS = 100, 4, 52
PAIR_SNRS_DB = np.arange(-35, 46)
ROUNDS = 4  # each aims nearer the threshold


def calibration_links(count: int, rng: np.random.Generator) -> Links:
    """`count` UEs of each kind at 0 dB, with one precoder for the band so that the SINR varies."""
    panel = {"subcarriers": SUBCARRIERS, "array": "2p,4h,2v", "rx": LAYERS, "bandwidth": 10e6}
    sets = []
    with tempfile.TemporaryDirectory() as folder:
        for scenario in ("umi", "cdl-c"):
            generate(scenario, Path(folder, "h.npy"), count=count, seed=SEED, **panel)
            sets.append(np.load(Path(folder, "h.npy")))
    flat = np.broadcast_to(np.eye(LAYERS, sets[0].shape[3])[:, None], sets[0].shape)
    h = np.concatenate([flat, *sets])
    w = eigenvectors(h, np.array([0, SUBCARRIERS]), LAYERS)[0].repeat(SUBCARRIERS, axis=2)
    w[np.arange(LAYERS) > rng.integers(LAYERS, size=(len(h), 1))] = 0
    return Links(h, w, noise_power_at(h, 0))


def at_snr(links: Links, pair_snr_db: np.ndarray) -> Links:
    return replace(links, noise_power=links.noise_power * 10 ** (-pair_snr_db / 10))


def find_threshold(
    links: Links, curves: np.ndarray, cqi: int, blocks: int, rng: np.random.Generator
) -> float:
    """curves: each UE's information in a bit of this CQI's modulation, (ue, PAIR_SNRS_DB)."""
    # The search is in log-odds of the information, which keeps its aims between 0 and 1.
    threshold, reach = special.logit(CODE_RATES[cqi]) + 0.5, 0.6
    odds, decoded = np.zeros(0), np.zeros(0, bool)
    for _ in range(ROUNDS):
        ues = rng.integers(len(curves), size=-(-blocks // ROUNDS))
        aims = special.expit(threshold + reach * rng.uniform(-1, 0.6, len(ues)))
        snrs = [np.interp(aim, curves[ue], PAIR_SNRS_DB) for aim, ue in zip(aims, ues, strict=True)]
        trial = at_snr(links[ues], np.array(snrs))
        odds = np.append(odds, special.logit(bit_information(*trial.sinr())[:, cqi]))
        decoded = np.append(decoded, trial.send(np.full(len(ues), cqi)))
        middle, width = fit_waterfall(odds, decoded)
        threshold, reach = middle + width * special.logit(1 - TARGET_BLER), 4 * width
    return float(special.expit(threshold))


def fit_waterfall(x: np.ndarray, decoded: np.ndarray) -> tuple[float, float]:
    """The likeliest middle and width of P(decoded) = expit((x - middle) / width)."""
    signs = np.where(decoded, 1, -1)
    fit = optimize.minimize(
        lambda p: -special.log_expit(signs * (x - p[0]) / p[1]).sum(),
        [x.mean(), 0.1],
        bounds=[(x.min(), x.max()), (0.01, 1)],
    )
    return fit.x[0], fit.x[1]


@click.command(help=__doc__)
@click.option("--blocks", type=click.IntRange(8), default=800, help="To send for each CQI.")
@click.option("--cqi", "cqis", type=click.IntRange(1, 15), multiple=True, help="Only this CQI.")
def main(blocks: int, cqis: tuple[int, ...]) -> None:
    links = calibration_links(blocks // 4, np.random.default_rng(SEED))
    curves = np.stack([bit_information(*at_snr(links, snr).sinr()) for snr in PAIR_SNRS_DB], 1)
    for cqi in cqis or range(1, len(CODE_RATES)):
        config.seed = SEED + cqi
        rng = np.random.default_rng(config.seed)
        threshold = find_threshold(links, curves[..., cqi], cqi, blocks, rng)
        click.echo(f"CQI {cqi}: code rate {CODE_RATES[cqi]:.3f}, needs {threshold:.3f}")


if __name__ == "__main__":
    main()
