"""run and decode with several UE antennas, ranks, CQI, shorter reports and other grids."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from cbedge.runtime import BS, UE
from cbedge.runtime.feedback import read_feedback
from cbedge.runtime.link import run_loop
from cbedge.runtime.metrics import noise_power_at
from tests.layered import layered_codebook, ues
from tests.synthetic import synthetic_codebook

H = ues(30) * np.logspace(-1, 1, 30, dtype=np.float32)[:, None, None, None]
VALID = ~np.isin(np.arange(30), [2, 25])


@pytest.fixture(autouse=True)
def _files(cbedge, monkeypatch):
    monkeypatch.setattr(run_loop, "TIMED_FRAMES", 10)  # so that the rest go as a batch
    layered_codebook().save("site.cbk")
    np.savez("h.npz", H * VALID[:, None, None, None])


@pytest.mark.parametrize(
    ("options", "keywords", "feedback", "precoders"),
    [
        ([], {}, "f.npz", "w.npy"),
        (["--rank", 2, "--bits", 40], {"rank": 2, "bits": 40}, "f.csv", "w.npz"),
        (["--noise-power", 1e-10], {"noise_power": 1e-10}, "f.mat", "w.mat"),
        (["--pair-snr", 3], {"noise_power": noise_power_at(H[VALID], 3)}, "f.npz", "w.npz"),
    ],
)
def test_files_give_what_the_classes_give(cbedge, options, keywords, feedback, precoders):
    result = cbedge("run", "site.cbk", "h.npz", *options, "-o", feedback, "--json")
    cbedge("decode", "site.cbk", feedback, "-o", precoders)
    reports = UE("site.cbk").report_batch(H[VALID], **keywords)
    assert list(filter(None, read_feedback(feedback, "site.cbk").reports)) == list(reports)

    figures = json.loads(result.stdout)
    shares = {str(rank): np.mean(reports.rank == rank) for rank in set(reports.rank)}
    assert figures["rank_shares"] == pytest.approx(shares)
    assert figures["mean_cqi"] == (reports.cqi if reports.cqi is None else reports.cqi.mean())
    assert figures["sgcs"] == pytest.approx(figures["validation_sgcs"], abs=0.05)

    expected = np.zeros((30, 3, 24, 8), np.complex64)
    expected[VALID] = BS("site.cbk").precoder_batch(reports)
    stored = (scipy.io.loadmat if precoders == "w.mat" else np.load)(precoders)
    np.testing.assert_array_equal(stored if precoders == "w.npy" else stored["precoders"], expected)
    if precoders != "w.npy":
        rank, cqi = stored["rank"].ravel(), stored["cqi"].ravel()
        np.testing.assert_array_equal(rank, expected.any(axis=(2, 3)).sum(1))
        np.testing.assert_array_equal(cqi[VALID], -1 if reports.cqi is None else reports.cqi)


def test_lines_have_rank_and_cqi_unless_reports_are_bare(cbedge):
    ue = UE("site.cbk")
    result = cbedge("run", "site.cbk", "h.npz", "--rank", 1, "--bits", 60)
    assert result.stdout.splitlines()[1:3] == [f"0x{ue.encode(H[1]):016x}", "-1"]
    assert "in validation." in result.stderr

    result = cbedge("run", "site.cbk", "h.npz", "--rank", 2, "--bits", 40, "--noise-power", 1e-11)
    report = ue.report(H[1], rank=2, bits=40, noise_power=1e-11)
    assert result.stdout.splitlines()[1:3] == [f"0x{report.index:016x} 2 {report.cqi}", "-1 0 -1"]
    for text in ("both for rank 1 in 60 bits", "Rank 2 in 100.0%", "Mean CQI", "40 bits each"):
        assert text in result.stderr


def test_the_summary_says_when_validation_had_other_ues(cbedge):
    np.savez("single.npz", H[:, 0])
    assert "Validation had 4 UE antennas, and these frames have 1" in (
        cbedge("run", "site.cbk", "single.npz").stderr
    )
    assert "Validation had" not in cbedge("run", "site.cbk", "h.npz").stderr


@pytest.mark.parametrize("kind", ["cnn", "gain", "stages"])
def test_a_rank_1_codebook_gives_each_ue_one_precoder(cbedge, kind):
    synthetic_codebook(kind, 24, 8).save("old.cbk")
    options = ["--pair-snr", 0, "--no-check"]
    cbedge("run", "old.cbk", "h.npz", *options, "-o", "f.npz")
    cbedge("decode", "old.cbk", "f.npz", "-o", "w.npy")
    expected = BS("old.cbk").precoder_batch(UE("old.cbk").encode_batch(H[VALID]))
    np.testing.assert_array_equal(np.load("w.npy")[VALID], expected)


def test_each_end_chooses_its_grid(cbedge):
    np.save("fine.npy", H.repeat(2, axis=2))
    assert "--subcarriers" in cbedge("run", "site.cbk", "fine.npy", fails=True).stderr
    cbedge("run", "site.cbk", "fine.npy", "--subcarriers", 48, "--rank", 2, "-o", "f.npz")
    reports = UE("site.cbk", subcarriers=48).report_batch(H.repeat(2, axis=2), rank=2)
    for subcarriers, options in [(24, []), (96, ["--subcarriers", 96])]:
        cbedge("decode", "site.cbk", "f.npz", "-o", "w.npy", *options)
        expected = BS("site.cbk", subcarriers).precoder_batch(reports)
        np.testing.assert_array_equal(np.load("w.npy"), expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rank", 4], "rank"),
        (["--rank", 0], "rank"),
        (["--rank", 2, "--axes", "sample,sample,subcarrier,antenna"], "antenna"),
        (["--bits", 61], "bits"),
        (["--bits", 0], "bits"),
        (["--rank", 3, "--bits", 2], "bits"),
        (["--noise-power", 0], "noise power"),
        (["--noise-power", "nan"], "noise power"),
        (["--pair-snr", "nan"], "--pair-snr must"),
        (["--pair-snr", 0, "--noise-power", 1], "one of them"),
        (["--subcarriers", 0], "subcarriers"),
        (["--rx", 2], "live input"),
    ],
)
def test_a_bad_request_touches_no_output(cbedge, options, cause):
    Path("f.npz").write_text("old")
    result = cbedge("run", "site.cbk", "h.npz", *options, "-o", "f.npz", fails=True)
    assert cause in result.stderr.splitlines()[-1].lower()
    assert Path("f.npz").read_text() == "old"


def test_nan_in_one_ue_antenna_is_named(cbedge):
    h = H.copy()
    h[21, 3, 5, 5] = np.nan
    np.save("nan.npy", h)
    for options in ([], ["--pair-snr", 0]):
        result = cbedge("run", "site.cbk", "nan.npy", "--no-check", *options, fails=True)
        assert "Sample 21 of" in result.stderr
