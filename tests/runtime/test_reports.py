"""Ranks, shorter reports and other grids, from `design` to the BS."""

import numpy as np
import pytest

from cbedge.codebooks import design
from cbedge.runtime import BS, UE, CbedgeError, Codebook, Report, layer_sgcs, sgcs
from cbedge.runtime.frames.subbands import eigenvectors, subband_edges
from cbedge.runtime.metrics import mmse_sinr, orthonormal
from tests.conftest import ROOT
from tests.layered import BITS, layered_codebook, ues
from tests.synthetic import noise, synthetic_codebook

H = ues(200, seed=1)


@pytest.fixture(scope="module")
def ue():
    return UE(layered_codebook(), "cpu")


@pytest.fixture(scope="module")
def bs():
    return BS(layered_codebook())


@pytest.mark.parametrize("shape", [(2, 12, 9), (4, 12, 3)])
def test_eigenvectors_and_sinr_follow_their_formulas(shape):
    h = noise((1, *shape)).astype(complex)
    vectors, _ = eigenvectors(h, subband_edges(12, 3), 2)
    best = np.linalg.svd(h[0, :, 3:6].reshape(-1, shape[2]))[2][:2].conj()
    np.testing.assert_allclose(abs((vectors[0, :, 1].conj() * best).sum(1)), 1)

    w = orthonormal(noise((1, 2, *shape[1:]), seed=1))
    first, second = (h[0, :, 5] @ w[0, :, 5].T / np.sqrt(2)).T
    others = np.outer(second, second.conj()) + 0.3 * np.eye(shape[0])
    expected = (first.conj() @ np.linalg.solve(others, first)).real
    assert mmse_sinr(h, w, 0.3)[0, 0, 5] == pytest.approx(expected)


def test_the_stored_scores_hold_on_other_channels(ue, bs):
    for rank, name in enumerate(["sgcs", "rank_2_sgcs", "rank_3_sgcs"], 1):
        w = bs.precoder_batch(ue.report_batch(H, rank=rank))
        assert not w[:, rank:].any()
        assert layer_sgcs(H, w[:, :rank]).mean() == pytest.approx(
            ue.codebook.scores[name], abs=0.04
        )
    assert ue.codebook.scores["rank_2_sgcs"] > 0.8


def test_a_reports_numbers_are_all_that_the_bs_needs(ue, bs):
    report = ue.report(H[0], rank=2, bits=41)
    assert (report.bits, report.rank, report.cqi) == (41, 2, None)
    w = bs.precoder(Report(index=report.index, bits=41, rank=2))
    np.testing.assert_array_equal(
        w, bs.precoder_batch(ue.report_batch(H[:2], rank=2, bits=41))[0, :2]
    )
    assert ue.report(H[0]) == Report(ue.encode(H[0]), BITS)
    np.testing.assert_array_equal(bs.precoder(ue.report(H[0]))[0], bs.precoder(ue.encode(H[0])))


def test_shorter_reports_score_less_and_less_noise_gets_a_higher_cqi(ue, bs):
    scores = [
        sgcs(H, bs.precoder_batch(ue.report_batch(H, bits=n))).mean() for n in (10, 19, 33, 60)
    ]
    assert np.diff(scores).min() > 0
    cqis = [ue.report(H[0], rank=1, noise_power=n0).cqi for n0 in (1, 1e-9, 1e-10, 1e-40)]
    assert 0 == cqis[0] < cqis[1] < cqis[2] < cqis[3] == 15


@pytest.mark.parametrize("kind", ["layers", "stages", "gain", "cnn"])
def test_either_end_may_have_another_grid_over_the_band(kind):
    codebook = synthetic_codebook(kind, 48, 8)
    fine, h = UE(codebook, "cpu", subcarriers=144), ues(20).repeat(2, axis=2)
    assert fine.codebook.fingerprint == codebook.fingerprint
    reports = fine.report_batch(h.repeat(3, axis=2), rank=codebook.rank)
    same = np.equal(reports.index, UE(codebook, "cpu").report_batch(h, rank=codebook.rank).index)
    assert same.mean() > (0.5 if kind == "cnn" else 0.9)  # repeating subcarriers shifts cnn's taps
    w = BS(codebook, subcarriers=144).precoder_batch(reports)
    np.testing.assert_allclose(w[:, :, ::3], BS(codebook).precoder_batch(reports), atol=1e-4)


@pytest.mark.parametrize("kind", ["cnn", "gain", "stages"])
def test_a_released_codebook_serves_a_ue_with_several_antennas(kind):
    folder = ROOT / "tests/data/format1"
    ue, h = UE(folder / f"{kind}.cbk", "cpu"), np.load(folder / "expected.npz")["h"]
    several = h[:, None] * np.complex64([0.6, 0, 0.8j])[:, None, None]
    bs = BS(Codebook.load(folder / f"{kind}.cbk"))
    alone, together = (sgcs(h, bs.precoder_batch(ue.encode_batch(x))) for x in (h, several))
    np.testing.assert_allclose(together, alone, atol=0.01)


@pytest.mark.parametrize(
    ("antennas", "asked", "message"),
    [
        (4, {"rank": 4}, "rank is 3"),
        (4, {"rank": 0}, "rank is 3"),
        (2, {"rank": 3}, "the frame has 2"),
        (4, {"rank": 3, "bits": 8}, "too few for rank 3"),
        (4, {"bits": BITS + 1}, "too many"),
        (4, {"bits": 30.5}, "whole numbers"),
        *((4, {"noise_power": bad}, "positive") for bad in (0, -3, np.nan, np.inf)),
        (4, {"noise_power": [1, 2]}, "one real number"),
    ],
)
def test_a_bad_request_is_named(ue, antennas, asked, message):
    with pytest.raises(CbedgeError, match=message):
        ue.report(H[0, :antennas], **asked)


@pytest.mark.parametrize(
    "report",
    [Report(1 << 40, 40), Report(-1, 40), Report(0, 61), Report(0, 40, 4), Report(0, 40, 1, 16)],
    ids=str,
)
def test_a_report_that_does_not_fit_is_refused(bs, report):
    with pytest.raises(CbedgeError):
        bs.precoder(report)


@pytest.mark.parametrize(
    ("h", "asked", "message"),
    [
        (H[:, 0], {"bits": 40, "rank": 2}, "as many UE antennas"),
        (H[..., :2], {"bits": 40, "rank": 3}, "as many BS antennas"),
        (H, {"bits": 12, "rank": 2}, "too few for rank 2"),
        (H, {"bits": 4, "rank": 2, "method": "cnn"}, "only rank 1"),
        (H, {"bits": 4, "array": "4x4"}, "has 32 ports"),
    ],
)
def test_a_bad_design_is_named(h, asked, message):
    with pytest.raises(CbedgeError, match=message):
        design(h, **asked)


def test_the_array_is_kept_and_sets_the_dft_score():
    turns = np.random.default_rng(0).random((300, 1, 2)) @ np.indices((4, 4)).reshape(2, -1)
    h = np.exp(2j * np.pi * turns).repeat(4, axis=1)
    line, panel = (design(h, 6, array=array) for array in ("16h", "4v,4h"))
    assert (line.array, panel.array) == ("16h", "4v,4h")
    assert panel.scores["dft_sgcs"] > line.scores["dft_sgcs"] + 0.1
