"""Small seeded channels from a panel of antennas."""

import numpy as np

from tests.synthetic import noise


def panel_channels(count, rx, subcarriers, axes, seed=0, paths=5):
    """(sample, rx, subcarrier, antenna). axes: sizes by name, from the slowest in port order."""
    rng = np.random.default_rng(seed)
    ports = noise((count, rx, paths, 1), seed + 1) * 0.7 ** np.arange(paths)[:, None]
    for axis, size in axes.items():
        if axis == "p":
            along = noise((count, rx, paths, size), seed + 2)
        else:
            turns = rng.uniform(-0.3, 0.3, (count, 1, 1, 1))
            turns = turns + rng.normal(0, 0.1 if axis == "h" else 0.03, (count, 1, paths, 1))
            along = np.exp(2j * np.pi * turns * np.arange(size))
        ports = (ports[..., None] * along[..., None, :]).reshape(count, rx, paths, -1)
    delays = rng.uniform(0, 0.25, (count, 1, 1, paths))
    band = np.exp(-2j * np.pi * delays * np.arange(subcarriers)[:, None])
    return (band @ ports).astype(np.complex64)
