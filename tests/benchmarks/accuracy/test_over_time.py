import json
from pathlib import Path

import numpy as np
import pytest

from cbedge.runtime import BS, UE
from tests.moving import DRIVING, WALKING, follow, late_sgcs, moving, moving_codebook

RUNS = np.array([moving(40, (WALKING, DRIVING)[seed % 2], seed) for seed in range(4)])


@pytest.fixture
def scores(cbedge):
    moving_codebook().save("site.cbk")
    np.save("moving.npy", RUNS)
    np.save("moving.speed.npy", [3, 30, 3, 30])

    def run(*options):
        files = ["moving.npy", "site.cbk", "--array", "16h"]
        printed = cbedge(
            "bench", "rate", *files, "--track", "--bits", 31, "--json", *options
        ).stdout
        rows = json.loads(printed)["scores"]
        return {(row["name"].replace(" (site.cbk)", ""), row["speed"]): row for row in rows}

    return run


def test_it_scores_what_a_follower_holds_by_speed_beside_the_rivals(scores):
    rows = scores()
    sgcs = {key: row["sgcs"]["mean"] for key, row in rows.items()}
    ue, bs = UE(moving_codebook(), "cpu"), BS(moving_codebook())
    expected = np.mean([late_sgcs(h, follow(ue, bs, h, bits=31)[0]) for h in RUNS[::2]])
    assert sgcs["gain, tracked", "3 km/h"] == pytest.approx(expected, abs=0.01)
    assert sgcs["gain, tracked", "3 km/h"] > sgcs["eType II 3, predicted", "3 km/h"]
    for name in ("gain", "eType II 3", "unquantised"):
        assert sgcs[f"{name}, predicted", "30 km/h"] > sgcs[name, "30 km/h"] + 0.1
    slow = next(name for name, _ in rows if name.startswith("eType II 3, 1 report in"))
    assert rows[slow, "all"]["mean_bits"] == pytest.approx(31, rel=0.2)
    assert sgcs[slow, "all"] < sgcs["eType II 3", "all"]


def test_each_impairment_costs_something(scores):
    impairments = [
        ["--loss", 0.3],
        ["--no-acks"],
        ["--delay", 4],
        ["--report-period", 3],
        ["--estimation-snr", -5],
    ]
    clean, *impaired = (scores(*each)["gain, tracked", "all"] for each in [[], *impairments])
    assert all(each["sgcs"]["mean"] < clean["sgcs"]["mean"] for each in impaired)
    assert impaired[3]["mean_bits"] == pytest.approx(31 / 3)


def test_the_table_the_plot_and_the_timings(scores, cbedge):
    pytest.importorskip("matplotlib")
    said = cbedge(
        "bench", "rate", "moving.npy", "site.cbk", "--track", "--rank", 2, "--plots", "p"
    ).stdout
    assert "3 km/h (2)" in said
    assert Path("p/sgcs-bits-speed.png").read_bytes().startswith(b"\x89PNG")
    steps = json.loads(
        cbedge("bench", "track", "site.cbk", "moving.npy", "--ues", 1, "--json").stdout
    )["steps"]
    assert {"tracked report", "fresh report", "predictor in NumPy"} <= steps.keys()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["moving.npy", "--loss", 0.1], "Add --track"),
        (["moving.npy", "--track", "--users", 2], "does not take --users"),
        (["moving.npy", "--track", "--loss", 1], "loss must be"),
        (["moving.npy", "--track", "--delay", 40], "at most 16"),
        (["moving.npy", "--track", "--speeds", "still.npy"], "must be 4 numbers"),
        (["still.npy", "--track"], "time axis 'slot'"),
    ],
)
def test_bad_requests_are_named(scores, cbedge, options, words):
    np.save("still.npy", RUNS[:, 0])
    assert words in cbedge("bench", "rate", *options, "site.cbk", fails=True).stderr
