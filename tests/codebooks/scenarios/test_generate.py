import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from cbedge.codebooks import generate
from cbedge.codebooks.array_finder import find_array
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


@pytest.fixture
def simulated(tmp_path):
    pytest.importorskip("sionna.phy")

    def channels(scenario, count=4, **options):
        shape = generate(scenario, tmp_path / "h.npy", count=count, **options)
        h = np.load(tmp_path / "h.npy")
        assert h.shape == shape
        return h

    return channels


def test_dense_urban_has_3gpps_panel_and_four_ue_antennas(simulated):
    h = simulated("dense-urban", 50)
    assert h.shape == (50, 4, 52, 32)
    assert str(find_array(h)) == str(find_array(h[:, 0])) == "2p,8h,2v"


@pytest.mark.parametrize(("scenario", "array"), [("umi", "3v,4h"), ("uma", "4h,2p,2v")])
def test_ports_come_in_the_order_asked_for(simulated, scenario, array):
    assert str(find_array(simulated(scenario, 50, subcarriers=16, array=array))) == array


def test_the_standards_shorthand_names_a_panel(simulated):
    h = simulated("cdl-a", subcarriers=8, array="3x2", rx=3)
    assert h.shape == (4, 3, 8, 12)
    reordered = simulated("cdl-a", subcarriers=8, array="2v,3h,2p", rx=3).reshape(-1, 2, 3, 2)
    np.testing.assert_array_equal(reordered.swapaxes(1, 3).reshape(h.shape), h)


def test_half_the_bandwidth_is_the_middle_of_the_band(simulated):
    wide = simulated("cdl-b", subcarriers=16, antennas=2)
    narrow = simulated("cdl-b", subcarriers=8, antennas=2, bandwidth=10e6)
    np.testing.assert_allclose(narrow, wide[:, 4:12], atol=1e-4 * abs(wide).max())


@pytest.mark.parametrize("scenario", ["dense-urban", "cdl-c"])
def test_channels_change_with_the_distance_moved(simulated, scenario):
    small = {"subcarriers": 4, "array": "2h", "rx": 1, "slots": 3}
    still = simulated(scenario, speed=0, **small)
    fast = simulated(scenario, speed=60, **small)
    slow = simulated(scenario, speed=6, period=0.05, **small)
    assert still.shape == (4, 3, 1, 4, 2)
    np.testing.assert_array_equal(still[:, 2], fast[:, 0])
    np.testing.assert_allclose(slow, fast, atol=1e-3 * abs(fast).max())
    assert np.median(abs(fast[:, 2] / fast[:, 0] - 1)) > 0.3


def test_a_higher_carrier_loses_more(simulated):
    low, high = (simulated("uma", antennas=2, carrier=carrier) for carrier in (1e9, 28e9))
    assert np.linalg.norm(low) > 5 * np.linalg.norm(high)


def test_a_shipped_set_accepts_what_it_already_is(cbedge):
    options = ["--array", "8h", "--rx", 1, "--bandwidth", 20e6, "--count", 2]
    assert "(2, 128, 8)" in cbedge("generate", "munich", *options, "-o", "h.npy").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["berlin"], "no scenario 'berlin'"),
        (["munich", "--split", "test", "--count", 2001], "from 1 to 2000"),
        (["munich", "--subcarriers", 0], "subcarriers must be"),
        (["munich", "--array", "4v,8h", "--rx", 2], "Leave out the array and rx"),
        (["munich", "--carrier", 2e9, "--slots", 2], "Leave out the carrier"),
        (["munich", "--bandwidth", 1e7], "Leave out the bandwidth"),
        (["umi", "--array", "tall"], "Cannot read the array"),
        (["umi", "--array", "2p,4h", "--antennas", 32], "has 8 ports"),
        (["umi", "--array", "64h,64v"], "antennas must be"),
        (["dense-urban", "--antennas", 16], "Give the array"),
        (["umi", "--rx", 0], "UE antennas must be"),
        (["umi", "--carrier", 3.5], "Hz, not 3.5"),
        (["umi", "--bandwidth", "nan"], "Hz, not nan"),
        (["umi", "--slots", 0], "slots must be"),
        (["umi", "--slots", 2, "--period", 5], "seconds, not 5"),
        (["umi", "--speed", 30], "Give the number of slots"),
    ],
)
def test_bad_requests_are_named(cbedge, arguments, message):
    assert message in cbedge("generate", *arguments, "-o", "h.npy", fails=True).stderr


def is_writing_in(folder, process):
    """The file has no name yet, so only its descriptor shows it."""
    with suppress(OSError):
        return any(
            fd.readlink().parent == folder for fd in Path(f"/proc/{process.pid}/fd").iterdir()
        )
    return False


def test_sigterm_leaves_no_half_written_file(start_cbedge, tmp_path):
    process = start_cbedge("generate", "cost2100-indoor", "--subcarriers", 256, "-o", "h.npy")
    while process.poll() is None and not is_writing_in(tmp_path, process):
        time.sleep(0.01)
    process.terminate()
    assert process.wait() == 143
    assert not any(tmp_path.iterdir())
