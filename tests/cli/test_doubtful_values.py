"""Values that would flatter a score give the clean file's result, or a question."""

import json
import re

import numpy as np
import pytest

from cbedge.codebooks import design
from cbedge.runtime import BS, UE, CbedgeError, sgcs
from cbedge.runtime.channels import as_channels
from cbedge.runtime.metrics import matched_precoder
from tests.random_layouts import site
from tests.synthetic import multipath, noise

H = 1e5 * multipath(400, 64, 8)
USED = (abs(np.arange(64) - 32) < 19)[:, None]
FILLINGS = [1e-3 * noise(H.shape), np.complex64(3000 + 500j)]


def delivered(cbedge, stored, *reading):
    np.save("h.npy", stored)
    cbedge("run", "site.cbk", "h.npy", "-o", "feedback.npz", *reading)
    cbedge("decode", "site.cbk", "feedback.npz", "-o", "w.npy")
    return np.load("w.npy")


def designed(cbedge, stored, *options, bits=5):
    np.save("train.npy", stored)
    return cbedge("design", "train.npy", f"--bits={bits}", "-o", "site.cbk", *options).stdout


def standing(users, samples, seed=0):
    h = 1e5 * multipath(users, 40, 16, seed).repeat(samples, 0)
    timing = np.exp(0.1j * noise((len(h), 1, 1)).real * np.arange(40)[:, None])
    return ((h + 0.02 * noise(h.shape)) * timing).astype(np.complex64)


@pytest.mark.parametrize("filling", FILLINGS)
def test_what_fills_the_guard_bands_changes_nothing(cbedge, filling):
    clean = json.loads(designed(cbedge, H * USED, "--json"))["scores"]
    expected = delivered(cbedge, H * USED)
    filled = np.where(USED, H, filling)
    assert json.loads(designed(cbedge, filled, "--json"))["scores"] == pytest.approx(clean, 1e-3)
    assert sgcs(H, delivered(cbedge, filled)).mean() == pytest.approx(
        sgcs(H, expected).mean(), 1e-3
    )


@pytest.mark.parametrize("filling", [0, *FILLINGS])
def test_guard_bands_hide_no_forgotten_fft_order(cbedge, filling):
    designed(cbedge, H * USED, bits=20)
    np.save("h.npy", np.fft.ifftshift(np.where(USED, H, filling), axes=1))
    assert "if you add --fft-order." in cbedge("run", "site.cbk", "h.npy", fails=True).stderr
    cbedge("run", "site.cbk", "h.npy", "--fft-order")


def test_eigenvectors_decode_to_themselves(cbedge):
    v = matched_precoder(H[:, ::5])
    score = json.loads(designed(cbedge, v, "--eigenvectors", "--json"))["scores"]["sgcs"]
    w = delivered(cbedge, v, "--eigenvectors")
    assert sgcs(v.conj(), w).mean() == pytest.approx(score, abs=0.06)
    assert "--eigenvectors" in cbedge("run", "site.cbk", "h.npy", fails=True).stderr


@pytest.mark.parametrize("stored", [np.fft.fft(H.conj()), np.fft.ifft(H)])
def test_the_first_remedy_on_an_angle_axis_works(cbedge, stored):
    designed(cbedge, H)
    np.save("h.npy", stored)
    axes = "--axes=sample,subcarrier,angle"
    message = cbedge("run", "site.cbk", "h.npy", axes, fails=True).stderr
    remedy = re.search(r"if you (.*?)(, or|\. If)", message)[1]
    options = re.findall(r"--\S+|\S*,\S*", remedy)
    assert sgcs(H, delivered(cbedge, stored, axes, *options)).mean() > 0.6


@pytest.mark.parametrize("shuffled", [False, True])
def test_users_who_stand_still_are_few_positions(cbedge, shuffled):
    h = standing(8, 60)
    h = np.random.default_rng(0).permutation(h) if shuffled else h
    assert "8 independent positions. The score is on 8 kept back" in designed(cbedge, h)
    assert re.search(r"Independent positions +8\n", cbedge("inspect", "train.npy").stdout)


def test_the_score_is_what_new_users_get():
    codebook, new = design(standing(60, 20), 6), standing(300, 1, seed=9)
    w = BS(codebook).precoder_batch(UE(codebook, "reference").encode_batch(new))
    assert codebook.scores["sgcs"] == pytest.approx(sgcs(new, w).mean(), abs=0.08)
    assert codebook.design["positions"] == pytest.approx(60, abs=2)


def test_one_user_gets_no_score_for_a_new_one(cbedge):
    assert "1 independent position, so that score is not" in designed(cbedge, standing(1, 100))


def test_a_path_is_kept_back_in_stretches_and_strangers_stay_apart():
    path = as_channels(site(np.random.default_rng(1), 600, 1, 1, 32, 16, moving=True))
    assert path.positions.in_runs
    assert 1 < len(path.positions) < 300
    for h in (H, H[:, :1], H[..., :1], H[..., :2], multipath(400, 64, 4, paths=1)):
        assert len(as_channels(h).positions) == 400


def test_intervals_rest_on_positions(cbedge):
    figures = []
    for h in (standing(8, 30), standing(8, 1)):
        np.save("test.npy", h[:, :13, :4])
        figures.append(json.loads(cbedge("bench", "rate", "test.npy", "--json").stdout))
    many, few = (each["scores"][0]["sgcs"]["margin"] for each in figures)
    assert figures[0]["positions"] == 8
    assert many == pytest.approx(few, rel=0.1)


def test_a_validation_file(cbedge):
    np.save("new.npy", new := multipath(50, 64, 8, seed=3))
    figures = json.loads(designed(cbedge, H, "--validation=new.npy", "--json"))
    assert figures["design"]["training_samples"] == 400
    assert figures["scores"]["sgcs"] == pytest.approx(
        sgcs(new, delivered(cbedge, new)).mean(), 1e-3
    )
    for other, cause in [(H[:9], "training samples too"), (new[:, :32], "one shape")]:
        with pytest.raises(CbedgeError, match=cause):
            design(H, 5, validation=other)


@pytest.mark.parametrize(
    ("h", "bits", "message"),
    [
        (0 * H[:20], 10, "All 20 samples are zero"),
        (H, 10, "at least 1025. Give more channels, or ask for 1 to 8 or 13 to 400 bits"),
        (H[:100], 49, "at least 257. Give more channels, or ask for 1 to 6 bits"),
    ],
)
def test_too_few_samples(h, bits, message):
    with pytest.raises(CbedgeError, match=message):
        design(h, bits)
