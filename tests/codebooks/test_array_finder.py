import math

import numpy as np
import pytest

from cbedge.codebooks import generate
from cbedge.codebooks.array_finder import find_array
from tests.codebooks.panels import panel_channels
from tests.synthetic import multipath, noise


def random_array(rng):
    """One to three axes in any order. h is the longer spatial one, and the slower of equals."""
    rows = int(rng.integers(1, 5))
    axes = {"h": rows + int(rng.integers(1, 9)), "v": rows, "p": int(rng.integers(1, 3))}
    return {str(axis): axes[axis] for axis in rng.permutation(list(axes)) if axes[axis] > 1}


@pytest.mark.parametrize("seed", range(40))
def test_random_arrays_in_noise(seed):
    rng = np.random.default_rng(seed)
    axes = random_array(rng)
    h = panel_channels(200, int(rng.choice([1, 2, 4])), int(rng.integers(8, 40)), axes, seed)
    h += noise(h.shape, seed) * h.std() * 0.2
    assert find_array(h).axes == axes


@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
def test_scale_blanks_bad_values_and_uncalibrated_ports_do_not_matter(scale):
    h = panel_channels(120, 1, 16, {"p": 2, "h": 8, "v": 2})[:, 0].astype(complex) * scale
    h *= np.exp(2j * np.pi * np.random.default_rng(0).random(32))
    h[::3], h[1, 2, 3] = 0, np.nan
    assert str(find_array(h)) == "2p,8h,2v"


@pytest.mark.parametrize("port", [0, 7, 8])
@pytest.mark.parametrize("left", [0, 1e-7])
def test_a_dead_port_is_not_a_seam(port, left):
    h = multipath(200, 16, 16)
    h[..., port] = left * noise(h.shape[:2])
    assert str(find_array(h)) == "16h"


def test_several_panels_make_two_axes():
    h = panel_channels(200, 1, 16, {"x": 3, "h": 4, "v": 3})
    assert math.prod(find_array(h).axes.values()) == 36


@pytest.mark.parametrize("antennas", [4, 32])
@pytest.mark.parametrize("scenario", ["cost2100-indoor", "munich"])
def test_the_shipped_sets_are_lines(tmp_path, scenario, antennas):
    generate(scenario, tmp_path / "h.npy", count=300, subcarriers=32, antennas=antennas)
    assert find_array(np.load(tmp_path / "h.npy")).axes == {"h": antennas}


def test_no_structure_is_a_line():
    panel = panel_channels(200, 2, 16, {"v": 4, "h": 6})
    mixed = panel @ np.linalg.qr(noise((24, 24)))[0]
    shuffled = panel[..., np.random.default_rng(0).permutation(24)]
    few_noisy = [noise((count, 1, 24), count) for count in range(2, 30)]
    for h in [mixed, shuffled, panel[:1], panel[:0], 0 * panel, panel[..., :1], *few_noisy]:
        assert find_array(h).axes == {"h": h.shape[-1]}
