"""Files of format 1, which every later version must read with the same results. Never remake them.

Each KIND.cbk was designed from cost2100-indoor at 20 subcarriers and 4 antennas. expected.npz has
test channels `h`, and each kind's indices and precoders for them.
"""

import numpy as np
import pytest

from cbedge.runtime import BS, UE, Codebook
from cbedge.runtime.feedback import read_feedback
from tests.conftest import ROOT

FOLDER = ROOT / "tests" / "data" / "format1"
KINDS = ["cnn", "gain", "stages"]


@pytest.fixture(scope="module")
def expected():
    with np.load(FOLDER / "expected.npz") as stored:
        return dict(stored)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("kind", KINDS)
def test_codebooks_give_the_same_indices_and_precoders(expected, kind, backend):
    indices = UE(FOLDER / f"{kind}.cbk", backend).encode_batch(expected["h"])
    np.testing.assert_array_equal(indices, expected[f"{kind}_indices"])
    precoders = BS(FOLDER / f"{kind}.cbk").precoder_batch(indices)
    np.testing.assert_allclose(precoders, expected[f"{kind}_precoders"], atol=1e-5)


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".csv"])
@pytest.mark.parametrize("kind", ["gain", "stages"])
def test_feedback_files_still_open(expected, kind, suffix):
    codebook = Codebook.load(FOLDER / f"{kind}.cbk")
    feedback = read_feedback(FOLDER / f"{kind}-feedback{suffix}", codebook)
    np.testing.assert_array_equal(feedback.index, expected[f"{kind}_indices"])
    assert feedback.valid.all()
