"""Channels of random sizes and physics, stored with their axes in random order."""

from typing import NamedTuple

import numpy as np

from cbedge.runtime.channels.layout import TOOL_AXES, own_axes

USUAL_SIZES = {
    "sample": [16, 20, 32, 50, 64, 100, 128, 200, 300],
    "slot": [1, 4, 14],
    "rx": [1, 1, 2, 4],
    "subcarrier": [13, 24, 30, 32, 48, 52, 56, 64, 72, 100, 128, 257],
    "antenna": [4, 8, 16, 32, 32, 64, 128],
}
USUAL_LAYOUTS = [*TOOL_AXES.values(), *map(own_axes, (3, 3, 3, 4, 4, 5))]


class Draw(NamedTuple):
    stored: np.ndarray
    axes: tuple[str, ...]
    usual: bool  # in a tool's layout or cbedge's own
    matlab: bool


def ramp(turns, size):
    return np.exp(2j * np.pi * turns * np.arange(size)).astype(np.complex64)


def site(rng, samples, slots, rx, subcarriers, antennas, moving):
    """(sample, slot, rx, subcarrier, antenna): 1 to 8 paths, at 5 dB SNR or more."""
    paths = rng.integers(1, 9)

    def each(low, high):
        return rng.uniform(low, high, (1 if moving else samples, paths, 1))

    centre, sector = rng.uniform(-0.25, 0.25), rng.uniform(0.15, 0.45)
    angles = centre + each(-sector, sector)[:, :1] + each(-1, 1) * rng.uniform(0.01, 0.15)
    gains = each(0.3, 1) * ramp(each(0, 1), 2)[..., 1:] * 0.7 ** np.arange(paths)[:, None]
    if moving:
        way = np.arange(samples)[:, None, None]
        gains = gains * np.exp(2j * np.pi * each(-1, 1) * way * 10 ** rng.uniform(-2, -0.5))
        angles = angles + sector * way / samples
    else:
        gains = gains * 10 ** each(0, rng.choice([0, 2]))[:, :1]
    array = ramp(angles, antennas)
    if antennas % 16 == 0 and rng.random() < 0.3:  # two polarisations of two rows
        panel = ramp(each(0, 1), 2), ramp(angles, antennas // 4), ramp(each(-0.1, 0.3), 2)
        array = np.einsum("...p,...h,...v->...phv", *panel).reshape(-1, paths, antennas)
    delays = each(0, 1) * np.exp(rng.uniform(np.log(1.5), np.log(min(20, subcarriers / 5 + 2))))
    time = gains.astype(np.complex64) * ramp(each(-1, 1) * 10 ** rng.uniform(-3, -1.3), slots)
    ue, band = ramp(each(-0.5, 0.5), rx), ramp(-delays / subcarriers, subcarriers)
    rows = np.einsum("...ps,...pr,...pf->...srfp", time, ue, band)
    h = (rows.reshape(samples, -1, paths) @ array).reshape(*rows.shape[:-1], antennas)
    if rng.random() < 0.2:
        h[..., : subcarriers // 10, :] = h[..., subcarriers - subcarriers // 10 :, :] = 0
    level = np.abs(gains[:, 0, :, None, None, None]) * 10 ** (-rng.choice([8, 18, 33, 200]) / 20)
    noise = rng.standard_normal((*h.shape, 2), np.float32).view(np.complex64)[..., 0]
    return h + level.astype(np.float32) * noise


def draw(seed, site=site, sizes=USUAL_SIZES):
    rng = np.random.default_rng(seed)
    usual = bool(rng.random() < 0.5)
    further = [name for name in ("rx", "slot") if rng.random() < 0.25]
    axes = tuple(rng.permutation(["sample", "subcarrier", "antenna", *further]).tolist())
    axes = USUAL_LAYOUTS[rng.integers(len(USUAL_LAYOUTS))] if usual else axes

    samples, slots, rx, subcarriers, antennas = (int(rng.choice(each)) for each in sizes.values())
    downlink = usual and "rx" in axes[: axes.index("antenna")]
    rx = rx if "rx" in axes and rx < antennas + downlink else 1
    slots = slots if {"slot", "symbol"} & set(axes) else 1
    if axes[:2] == ("subcarrier", "symbol"):
        subcarriers, slots = 12 * int(rng.choice([4, 6, 11, 25, 52])), int(rng.choice([1, 14, 28]))
    subcarriers = subcarriers if "subcarrier" in axes else 1
    most = max(20, 200_000 // (slots * rx * subcarriers * antennas))
    samples = min(samples, most) if "sample" in axes else 1
    # Outside the known layouts, no value can tell a trajectory from a band.
    moving = usual and "subcarrier" in axes and rng.random() < 0.25
    h = site(rng, samples, slots, rx, subcarriers, antennas, moving)

    places = {"slot": 1, "symbol": 1, "rx": 2, "subcarrier": 3, "antenna": 4}
    order = [places.get(name, 0 if axes.index(name) == n else 5 + n) for n, name in enumerate(axes)]
    h = np.moveaxis(h.reshape(h.shape + (1,) * len(axes)), order, range(len(axes)))
    stored = h.reshape(h.shape[: len(axes)])
    matlab = axes[0] in ("rx", "subcarrier", "antenna") if usual else False
    matlab = matlab or bool(rng.random() < 0.3)
    if rng.random() < 0.15:
        at = int(rng.choice([0, 1, len(axes)]))
        stored, axes = np.stack([stored.real, stored.imag], at), (*axes[:at], "reim", *axes[at:])
    return Draw(stored, axes, usual, matlab)


def roles(axes, shape):
    """What a reading does with each axis. Time folds into samples."""
    folded = {"slot": "sample", "symbol": "sample"}
    return [folded.get(name, name) for name, size in zip(axes, shape, strict=True) if size > 1]
