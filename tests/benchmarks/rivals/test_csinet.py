import json

import numpy as np
import pytest

from cbedge.benchmarks.rivals.csinet_front_end import align
from cbedge.codebooks.samples import split_samples
from cbedge.export import model_inputs
from cbedge.runtime import sgcs
from cbedge.runtime.channels import as_channels
from cbedge.runtime.metrics import matched_precoder
from cbedge.runtime.schemes.model_inputs import ModelInput
from tests.synthetic import multipath

torch = pytest.importorskip("torch")

from cbedge.benchmarks.rivals.csinet import train_csinet  # noqa: E402
from cbedge.benchmarks.rivals.csinet_network import CsiNet, dissimilarity  # noqa: E402


def trained(h, bits, epochs):
    return train_csinet(split_samples(as_channels(h), 1, np.random.default_rng(0)), bits, epochs)


def test_it_has_the_published_size():
    weights = sum(each.numel() for each in CsiNet(32, 32, 128, 3).parameters())
    assert weights == pytest.approx(530_000, abs=1000)


def test_alignment_keeps_directions_and_forgets_delay_and_phase():
    h = multipath(8, 64, 8)
    moved = h * (3j * np.exp(-2j * np.pi * 5.5 * np.arange(64) / 64)[:, None]).astype(np.complex64)
    np.testing.assert_allclose(align(moved), align(h), atol=1e-4)
    np.testing.assert_allclose(sgcs(h, matched_precoder(align(h))), 1, atol=1e-5)


def test_the_loss_is_one_minus_sgcs():
    truth, guess = (model_inputs(multipath(4, 16, 8, seed), "angle-delay") for seed in (0, 5))
    fine = ModelInput.of("angle-delay", 32)
    h, w = (fine.beams(np.pad(x, [(0, 0), (0, 0), (0, 16), (0, 0)])) for x in (truth, guess))
    loss = dissimilarity(torch.from_numpy(guess), torch.from_numpy(truth))
    np.testing.assert_allclose(loss, 1 - sgcs(h.conj(), w), atol=1e-5)


def test_it_learns_within_its_bits_and_repeats():
    h, test = multipath(400, 8, 8), multipath(50, 8, 8, seed=9)
    rival, record = trained(h, 50, 3)
    reports = rival.encode(test)
    assert rival.ue.codebook.scheme.width == record["width"]
    assert 44 < rival.bits == reports.bits[0] <= 50
    assert sgcs(test, rival.decode(reports)).mean() > 0.7
    assert record["validation_sgcs"] > max(start["sgcs"] for start in record["starts"])
    assert trained(h, 50, 3)[1] == json.loads(json.dumps(record))


def test_it_stops_when_nothing_is_left_to_learn():
    _, record = trained(multipath(1, 4, 2).repeat(6, axis=0), 12, 1000)
    assert record["stopped_improving"]
    assert record["epochs"] < 100
