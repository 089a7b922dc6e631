import json
from pathlib import Path

import numpy as np
import pytest

from cbedge.benchmarks.accuracy import paper
from cbedge.benchmarks.accuracy.ablations import IdealChoice
from cbedge.runtime import rate
from tests.synthetic import cnn_scheme, multipath

pytest.importorskip("torch")
pytest.importorskip("matplotlib")


@pytest.fixture
def cbedge(cbedge, monkeypatch):
    monkeypatch.setattr(paper, "QUICK", paper.Effort((2, 5), 300, 1, (24,), 1))
    monkeypatch.setattr(paper, "TABLE_BITS", 5)
    np.save("train.npy", multipath(400, 16, 8))
    np.save("test.npy", multipath(60, 16, 8, seed=5))
    return cbedge


def test_the_ideal_choice_has_the_highest_rate():
    scheme, h = cnn_scheme(8, 4, 7), multipath(5, 8, 4)
    ideal, words = IdealChoice(scheme, 10), scheme.precoders(np.arange(128)[:, None])
    best = [rate(np.broadcast_to(sample, words.shape), words).max() for sample in h]
    np.testing.assert_allclose(rate(h, ideal.decode(ideal.encode(h))), best, rtol=1e-5)


def test_one_command_makes_every_figure(cbedge):
    result = json.loads(
        cbedge("bench", "paper", "train.npy", "test.npy", "--quick", "--json").stdout
    )
    rates = {(each["name"], each["bits"]): each["rate"]["mean"] for each in result["scores"]}
    nearest = rates["cnn, paper's seeding", 5]
    assert rates["cnn, paper's seeding", 2] < nearest < rates["cnn, ideal choice", 5]
    assert rates["clustering alone", 5] == pytest.approx(nearest, abs=0.15)
    assert {("cnn, random seeding", 5), ("CsiNet", 24), ("gain", 5)} < rates.keys()
    assert result["training_samples"] == 300
    assert sorted(path.name for path in Path("paper").iterdir()) == [
        f"{name}.png" for name in paper.FIGURES
    ]


def test_table_1_sets_the_codebook_beside_csinet(cbedge):
    text = cbedge("bench", "paper", "train.npy", "test.npy", "--quick").stdout
    rows = text.split("Table 1\n\n")[1].splitlines()[2:4]
    assert [row.split("  ")[0] for row in rows] == ["cnn, paper's seeding", "CsiNet"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train.npy"], "two channel files"),
        (["train.npy", "train.npy", "--quick"], "training channels"),
        (["train.npy", "test.npy"], "too few"),
        (["train.npy", "test.npy", "--csinet-epochs", 0], "at least 1 epoch"),
    ],
)
def test_a_bad_request_is_refused_before_training(cbedge, arguments, message):
    result = cbedge("bench", "paper", *arguments, fails=True)
    assert message in result.stderr
    assert "Epoch" not in result.stderr
