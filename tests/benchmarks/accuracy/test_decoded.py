import json

import numpy as np
import pytest

from tests.synthetic import multipath, synthetic_codebook, ue_frames


def decode_with(cbedge, codebook, h, *options):
    h[3] = 0
    np.save("test.npy", h)
    codebook.save("site.cbk")
    cbedge("run", "site.cbk", "test.npy", "-o", "f.npz", "--no-check", *options)
    cbedge("decode", "site.cbk", "f.npz", "-o", "w.npy")


def test_a_file_scores_as_the_codebook_that_decoded_it(cbedge):
    decode_with(cbedge, synthetic_codebook("gain", 48, 8), multipath(80, 48, 8))
    np.save("scaled.npy", 7 * np.load("w.npy").astype(complex))
    files = ["--precoders", "w.npy", "--bits", 6, "--precoders", "scaled.npy", "--bits", 9]
    result = cbedge("bench", "rate", "test.npy", "site.cbk", *files, "--json")
    own, plain, scaled = json.loads(result.stdout)["scores"][:3]
    assert (plain["name"], plain["bits"], scaled["bits"]) == ("precoders (w.npy)", 6, 9)
    for other in (plain, scaled):
        assert other["sgcs"]["mean"] == pytest.approx(own["sgcs"]["mean"], abs=1e-5)

    def refusal(*arguments):
        return cbedge("bench", "rate", "test.npy", *arguments, fails=True).stderr

    assert "has --precoders" in refusal("w.npy")
    assert "needs a --bits" in refusal(*files[:2])
    assert "already decoded" in refusal(*files, "--bit-error-rate", 0.1)
    np.save("w.npy", np.load("w.npy")[:70])
    assert "70 precoders, but there are 80" in refusal(*files)


def test_layers_score_at_their_rank(cbedge):
    decode_with(cbedge, synthetic_codebook("layers", 48, 8), ue_frames(12, 4, 48, 8), "--rank", 2)
    options = ["--precoders", "w.npy", "--bits", 56, "--rank", 2]
    text = cbedge("bench", "rate", "test.npy", "site.cbk", *options).stdout
    own, decoded = (
        text[text.index("Rank 2") :].replace("gain (site.cbk)", "a").split("precoders (w.npy)")[:2]
    )
    assert own.rpartition("\na")[2].split() == decoded.partition("\n")[0].split()
