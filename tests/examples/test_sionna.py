import importlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from cbedge.runtime.adaptation import NEEDED_INFORMATION, choose_cqi
from tests.conftest import ROOT
from tests.moving import DRIVING, moving, moving_codebook
from tests.synthetic import noise, synthetic_codebook, ue_frames


@pytest.fixture
def example(monkeypatch, tmp_path):
    """Imports a script from examples/."""
    pytest.importorskip("sionna.phy").config.seed = 0
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    return importlib.import_module


def run(script, *arguments):
    result = CliRunner().invoke(script.main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_blocks_get_through_at_the_chosen_cqi_and_not_well_above_it(example):
    h = noise((16, 4, 12, 4))
    h[:, :, 5] = 0
    w = np.eye(4)[:, None] * (np.arange(4) <= np.arange(16)[:, None] % 4)[..., None, None]
    links = example("downlink").Links(h, w.repeat(12, 2), np.geomspace(60, 0.1, 16))
    cqi = choose_cqi(*links.sinr())
    assert {1, 2, 3} <= set(cqi)  # with repetition, and without
    assert (links.send(cqi) == (cqi > 0)).sum() >= 14
    assert not links.send(np.minimum(cqi + 2, 15) * (cqi < 14)).any()


def test_the_calibration_finds_the_threshold_again(example):
    printed = run(example("calibrate_cqi"), "--blocks", 60, "--cqi", 2)
    needed = float(re.fullmatch(r"CQI 2: .* needs (.*)\n", printed)[1])
    assert needed == pytest.approx(NEEDED_INFORMATION[2], abs=0.025)


def test_the_best_cqi_is_found_from_either_side(example):
    class Links:
        limits = np.array([0, 0, 2, 5, 5, 5, 15, 15])

        def send(self, cqi):
            return (cqi > 0) & (cqi <= self.limits)

    cqi = np.array([0, 3, 0, 2, 5, 9, 13, 15])
    best = example("sionna_link").best_cqi(Links(), cqi, Links().send(cqi))
    np.testing.assert_array_equal(best, Links.limits)


def test_the_closed_loop_on_a_given_codebook_and_channels(example):
    pytest.importorskip("matplotlib")
    synthetic_codebook("layers", 24, 8).save("site.cbk")
    np.save("h.npy", ue_frames(5, 2, 24, 8))
    files = ["--codebook", "site.cbk", "--channels", "h.npy", "--folder", "."]
    printed = run(example("sionna_link"), *files, "--test", 3, "--pair-snr", 10, "--pair-snr", -5)
    assert "At the reported CQI, at most" in printed
    schemes = json.loads(Path("throughput.json").read_text())["schemes"]
    ours, best, perfect, *etype2 = ([x["throughput"] for x in each] for each in schemes.values())
    assert 0 < ours[1] <= best[1]
    assert ours[0] < ours[1] <= perfect[1]
    assert ours[0] < perfect[0]
    assert all(low < high for low, high in etype2)
    assert Path("throughput.png").read_bytes().startswith(b"\x89PNG")


def test_tracking_beats_late_perfect_feedback_for_driving_ues(example):
    pytest.importorskip("matplotlib")
    moving_codebook().save("site.cbk")
    np.save("h.npy", [moving(14, DRIVING, seed) for seed in range(8)])
    files = ["--codebook", "site.cbk", "--channels", "h.npy", "--folder", "."]
    run(example("sionna_link"), *files, "--moving", "--pair-snr", 0)
    ours, _, *late = json.loads(Path("throughput.json").read_text())["schemes"].values()
    assert all(ours[0]["throughput"] > each[0]["throughput"] for each in late)
