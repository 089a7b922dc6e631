"""From a user's channel file, through design, run and decode, to precoders."""

import json

import numpy as np
import pytest

from cbedge.codebooks import design
from cbedge.runtime import UE, sgcs
from tests.channel_files import TOOL_LAYOUTS, WRITERS, csinet_ht, save
from tests.synthetic import multipath, noise, synthetic_codebook

QUICK = {"gain": {}, "cnn": {"epochs": 1}}


@pytest.fixture(params=QUICK)
def method(request):
    if request.param == "cnn":
        pytest.importorskip("torch")
    return request.param


@pytest.fixture
def pipeline(cbedge, method):
    """Design on `h`, then run and decode it: the design's figures, validity and precoders."""

    def run(h, *reading, bits=3):
        np.save("h.npy", h)
        options = [f"--{name}={value}" for name, value in QUICK[method].items()]
        options += [f"--method={method}", f"--bits={bits}", "--json", *reading]
        figures = json.loads(cbedge("design", "h.npy", "-o", "site.cbk", *options).stdout)
        cbedge("run", "site.cbk", "h.npy", "-o", "feedback.npz", *reading)
        cbedge("decode", "site.cbk", "feedback.npz", "-o", "w.npy")
        with np.load("feedback.npz") as feedback:
            return figures, feedback["valid"], np.load("w.npy")

    return run


def few_users(count, subcarriers, antennas):
    """Noisy looks at six users, which three bits can tell apart."""
    users = multipath(6, subcarriers, antennas)
    return np.resize(users, (count, *users.shape[1:])) + 2e-7 * noise((count, *users.shape[1:]))


@pytest.mark.parametrize("kind", ["gain", "cnn"])
def test_every_layout_and_container_gives_the_same_indices(cbedge, tmp_path, kind):
    taps = np.fft.ifft(multipath(12, 72, 32), axis=1)[:, :32]  # all that CsiNet's layout keeps
    h = np.fft.fft(taps, 72, axis=1).astype(np.complex64)
    codebook = synthetic_codebook(kind, 72, 32, 5)
    codebook.save("site.cbk")
    expected = UE(codebook, "reference").encode_batch(h).tolist()
    assert len(set(expected)) > 3
    for layout in [*TOOL_LAYOUTS.values(), csinet_ht]:
        for container in WRITERS:
            path = save(tmp_path, container, H=layout(h))
            printed = cbedge("run", "site.cbk", path, "--no-check").stdout
            assert list(map(int, printed.split())) == expected, container


def test_the_conjugate_designs_an_equally_good_codebook(method):
    h = multipath(400, 128, 8) * np.exp(-2j * np.pi * 20 * np.arange(128) / 128)[:, None]
    plain, mirrored = (design(x, 4, method, **QUICK[method]).scores for x in (h, h.conj()))
    assert mirrored["sgcs"] == pytest.approx(plain["sgcs"], abs=0.03)


@pytest.mark.parametrize("shape", [(52, 64), (257, 48), (624, 16), (3276, 4)])
def test_other_shapes(pipeline, shape):
    h = few_users(36, *shape)
    _, valid, w = pipeline(h)
    assert valid.all()
    assert sgcs(h, w).mean() > 0.6


def test_dual_polarised_planar_array(pipeline):
    rows, columns = multipath(6, 52, 2, seed=5, paths=1), multipath(6, 52, 4, seed=7, paths=1)
    users = np.einsum("np,nfr,nfc->nfprc", noise((6, 2)), 1e5 * rows, columns)
    panel = np.resize(users, (36, 52, 2, 2, 4)) + 1e-7 * noise((36, 52, 2, 2, 4))
    _, _, w = pipeline(panel, "--axes=sample,subcarrier,antenna,antenna,antenna")
    assert sgcs(panel.reshape(36, 52, 16), w).mean() > 0.8


def test_single_subcarrier(cbedge, pipeline, method):
    h = few_users(36, 1, 16)
    if method == "gain":
        assert sgcs(h, pipeline(h)[2]).mean() > 0.8
    else:
        np.save("h.npy", h)
        result = cbedge("design", "h.npy", "--method=cnn", "--bits=3", "-o", "a.cbk", fails=True)
        assert "subcarrier" in result.stderr.splitlines()[-1]


def test_blank_users_guard_bands_and_a_dc_null(pipeline):
    h = few_users(36, 64, 8)
    h[:, [0, 1, 2, 32, 62, 63]] = 0
    h[[0, 7, 35]] = 0
    figures, valid, w = pipeline(h)
    assert figures["design"]["blank_samples"] == 3
    assert np.isfinite(list(figures["scores"].values())).all()
    assert np.flatnonzero(~valid).tolist() == [0, 7, 35]
    assert not w[~valid].any()
    np.testing.assert_allclose(np.linalg.norm(w[valid], axis=2), 1, rtol=1e-4)


def test_fewer_distinct_samples_than_codewords(pipeline):
    h = np.tile(multipath(5, 64, 8, paths=1), (12, 1, 1))
    _, valid, w = pipeline(h, bits=4)
    assert valid.all()
    assert np.median(sgcs(h, w)) > 0.8
