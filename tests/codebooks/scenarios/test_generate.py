import time

import numpy as np
import pytest

from tests.conftest import ROOT


def by_the_formula(paths, sample, subcarriers, antennas):
    """One channel, a path at a time and in float64."""
    h = np.zeros((subcarriers, antennas), complex)
    x, a = np.arange(subcarriers)[:, None] / subcarriers - 0.5, np.arange(antennas)
    rows = (paths[name][sample].tolist() for name in ("level", "phase", "delay", "direction"))
    for level, phase, delay, direction in zip(*rows, strict=True):
        turns = phase / 256 - x * delay / 64 + a * direction / 2048
        h += (level < 255) * 10 ** (-level / 80) * np.exp(2j * np.pi * turns)
    return h * paths["peak"][sample]


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("scenario", ["cost2100-indoor", "munich"])
def test_shipped_sets_equal_their_paths_summed_one_by_one(cbedge, scenario, split):
    cbedge(
        "generate", scenario, "--split", split, "--count", 70, "--subcarriers", 52, "-o", "h.npy"
    )
    paths = dict(np.load(ROOT / "codebooks" / "data" / f"{scenario.replace('-', '_')}.npz"))
    for sample in (0, 49, 50, 69):
        expected = by_the_formula(paths, sample + 18_000 * (split == "test"), 52, 32)
        np.testing.assert_allclose(
            np.load("h.npy")[sample], expected, atol=2e-4 * abs(expected).max()
        )


@pytest.mark.parametrize("scenario", ["umi", "uma", "cdl-c"])
def test_sionnas_scenarios_are_seeded_and_have_cbedges_sign(cbedge, scenario):
    pytest.importorskip("sionna.phy")
    for name, split in [("a", "train"), ("b", "train"), ("c", "test")]:
        cbedge(
            "generate",
            scenario,
            "--split",
            split,
            "--count",
            9,
            "--antennas",
            4,
            "-o",
            f"{name}.npy",
        )
    a, b, c = (np.load(f"{name}.npy") for name in "abc")
    assert a.shape == (9, 128, 4)
    np.testing.assert_array_equal(a, b)
    assert not np.isin(a, c).any()
    profile = (abs(np.fft.ifft(a / abs(a).max(axis=(1, 2), keepdims=True), axis=1)) ** 2).sum(
        (0, 2)
    )
    assert profile[2:32].sum() > 3 * profile[-31:-1].sum()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["berlin"], "no scenario 'berlin'"),
        (["munich", "--split", "test", "--count", 2001], "from 1 to 2000"),
        (["munich", "--subcarriers", 0], "subcarriers must be"),
    ],
)
def test_bad_requests_are_named(cbedge, arguments, message):
    assert message in cbedge("generate", *arguments, "-o", "h.npy", fails=True).stderr


def test_sigterm_leaves_no_half_written_file(start_cbedge, tmp_path):
    process = start_cbedge("generate", "cost2100-indoor", "--subcarriers", 256, "-o", "h.npy")
    while process.poll() is None and not any(tmp_path.iterdir()):
        time.sleep(0.01)
    process.terminate()
    assert process.wait() == 143
    assert not any(tmp_path.iterdir())
