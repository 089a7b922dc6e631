import sys

import numpy as np
import pytest

from cbedge.codebooks import design
from cbedge.codebooks.samples import split_samples
from cbedge.runtime import BS, UE, CbedgeError, sgcs
from cbedge.runtime.channels import as_channels
from tests.synthetic import multipath

torch = pytest.importorskip("torch")

H = multipath(700, 64, 8, paths=2)
TRAIN, TEST = H[:600], H[600:]


@pytest.fixture(scope="module")
def codebook():
    return design(TRAIN, 6, "cnn")


def test_training_lowers_the_validation_error(codebook):
    before, *after = codebook.design["validation_nmse_db"]
    assert min(after) < before < -15


def test_the_stored_score_holds_on_other_channels(codebook):
    w = BS(codebook).precoder_batch(UE(codebook, "cpu").encode_batch(TEST))
    assert sgcs(TEST, w).mean() == pytest.approx(codebook.scores["sgcs"], abs=0.1)
    assert codebook.scores["sgcs"] > 0.45  # a random beam scores 1 / 8
    assert sum(codebook.design["usage"]) == codebook.design["training_samples"]


def test_one_seed_gives_one_codebook_and_leaves_torchs_state_alone(codebook):
    state = torch.get_rng_state()
    assert design(TRAIN, 6, "cnn").fingerprint == codebook.fingerprint
    assert design(TRAIN, 6, "cnn", seed=1, epochs=1).fingerprint != codebook.fingerprint
    assert torch.equal(torch.get_rng_state(), state)


def test_the_networks_are_the_papers():
    from cbedge.codebooks.cnn.networks import Autoencoder

    network = Autoencoder(torch.randn(4, 2, 32, 32))
    layers = (
        each for each in network.modules() if isinstance(each, torch.nn.Conv2d | torch.nn.Linear)
    )
    refine = [(8, 2, 3, 3), (16, 8, 3, 3), (2, 16, 3, 3)]
    expected = [(2, 2, 3, 3), (2048, 2048), *refine, *refine, (2, 2, 3, 3)]
    assert [layer.weight.shape for layer in layers] == expected


def test_the_delay_window_follows_a_timing_offset():
    late = TRAIN[:100] * np.exp(-2j * np.pi * 45 * np.arange(64) / 64)[:, None]
    moved = design(late, 2, "cnn", epochs=1)
    assert moved.design["window_energy"] > 0.97
    assert 25 < moved.scheme.first_tap <= 45


@pytest.mark.parametrize(
    ("channels", "arguments", "message"),
    [
        (TRAIN[:60], {"bits": 6}, "60 usable samples are too few for 6 bits"),
        (TRAIN, {"bits": 13}, "bits must be from 1 to 12"),
        (TRAIN[:, :1], {"bits": 2}, "single subcarrier"),
        (TRAIN, {"bits": 2, "seeding": "best"}, "no seeding 'best'"),
        (TRAIN, {"bits": 2, "subband_size": 4}, "no option 'subband_size'"),
        (TRAIN.real, {"bits": 2}, "must be complex"),
        (np.where(np.arange(600)[:, None, None] == 17, np.nan, TRAIN), {"bits": 2}, "Sample 17"),
    ],
)
def test_bad_input_is_named(channels, arguments, message):
    with pytest.raises(CbedgeError, match=message):
        design(channels, method="cnn", **arguments)


def test_without_torch_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(CbedgeError, match=r"\[train\]"):
        design(TRAIN, 2, "cnn")


def test_validation_shares_no_copy_with_training_and_blanks_are_left_out():
    h = np.concatenate([TRAIN[:100], 0 * TRAIN[:5], TRAIN[:100]])
    split = split_samples(as_channels(h), 8, np.random.default_rng(0))
    training, validation = (set(part.numbers % 105) for part in (split.training, split.validation))
    assert len(validation) == 10
    assert training == set(range(100)) - validation
