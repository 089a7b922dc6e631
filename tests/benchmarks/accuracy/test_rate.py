import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cbedge.codebooks import design
from cbedge.runtime import BS, UE, Codebook, rate, sgcs
from cbedge.runtime.schemes.graphs import encoder_onnx
from tests.synthetic import multipath, random_stages, synthetic_codebook

TRAIN, TEST = multipath(300, 16, 8), multipath(40, 16, 8, seed=5)
BENCH = ("bench", "rate", "test.npy", "site.cbk")


@pytest.fixture(scope="module")
def codebook():
    return design(TRAIN, bits=4)


@pytest.fixture
def cbedge(cbedge, codebook):
    np.save("train.npy", TRAIN)
    np.save("test.npy", TEST)
    codebook.save("site.cbk")
    return cbedge


def scores(result):
    return {each["name"]: each for each in json.loads(result.stdout)["scores"]}


def test_it_scores_the_runtime_and_leaves_blank_samples_out(cbedge, codebook):
    np.save("test.npy", np.insert(TEST, [0, 7, 7], 0, axis=0))
    result = cbedge(*BENCH, "--snr", 3, "--users", 2, "--json")
    figures, ours = json.loads(result.stdout), scores(result)["gain (site.cbk)"]
    w = BS(codebook).precoder_batch(UE(codebook, "cpu").encode_batch(TEST))
    assert (figures["samples"], figures["blank_samples"]) == (40, 3)
    assert ours["sgcs"]["mean"] == pytest.approx(sgcs(TEST, w).mean())
    assert ours["rate"]["mean"] == pytest.approx(rate(TEST, w, 3).mean())
    by_snr = rate(TEST, w, np.array(figures["snr_db"])).mean(0)
    assert [each["mean"] for each in ours["rate_by_snr"]] == pytest.approx(by_snr)
    assert 0 < ours["sum_rate"]["mean"] < scores(result)["perfect CSI"]["sum_rate"]["mean"]
    assert scores(result)["wideband DFT"]["bits"] == 4
    assert scores(result)["per-subcarrier DFT"]["bits"] == 64


def test_the_table_states_the_mapping_and_what_is_left_out(cbedge):
    text = cbedge(*BENCH, "--array", "2h,2v,2p", "--subband-size", 4, "--users", 2).stdout
    assert "(N1, N2) = (2, 2), with its two polarisations; 4 subbands" in text
    assert "Left out eType II 7, 8: the standard asks for at least 32 ports." in text
    assert "Sum rate" in text


def test_long_payloads_take_errors_and_set_the_rivals_subbands(cbedge):
    scheme = random_stages(16, 8, [6] + [8] * 8, subband_size=3)
    Codebook(scheme, encoder_onnx(scheme)).save("site.cbk")
    w = scheme.precoders(scheme.encode(TEST))
    clean, noisy = (cbedge(*BENCH, "--bit-error-rate", ber, "--json") for ber in (0, 0.3))
    ours = scores(clean)["gain (site.cbk)"]
    assert (ours["bits"], ours["mean_bits"]) == (70, 70)
    assert ours["sgcs"]["mean"] == pytest.approx(sgcs(TEST, w).mean(), abs=1e-3)
    assert scores(noisy)["gain (site.cbk)"]["sgcs"]["mean"] < ours["sgcs"]["mean"] - 0.1
    assert json.loads(clean.stdout)["subbands"] == 6


def test_near_copies_widen_the_interval(cbedge):
    alone = scores(cbedge(*BENCH, "--json"))["wideband DFT"]["sgcs"]
    np.save("test.npy", TEST[:, None].repeat(3, axis=1))
    copied = scores(cbedge(*BENCH, "--axes", "sample,symbol,subcarrier,antenna", "--json"))
    assert copied["wideband DFT"]["sgcs"] == pytest.approx(alone)


def test_training_channels_are_refused_unless_allowed(cbedge):
    np.save("test.npy", np.concatenate([TEST, TRAIN[100:103]]))
    assert "3 of these samples are training channels" in cbedge(*BENCH, fails=True).stderr
    assert "its score is too high" in cbedge(*BENCH, "--allow-training-channels").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--users", 9], "from 1 to 8"),
        (["--users", 0], "from 1 to 8"),
        (["--array", "4x4"], "has 32 ports"),
        (["--bit-error-rate", "nan"], "from 0 to 0.5"),
        (["--estimation-snr", "-inf"], "within 100 dB"),
        (["--csinet-bits", 96], "Add --train"),
        (["--plots", "test.npy"], "test.npy"),
        (["--rank", 2], "With 1 UE antenna"),
        (["--pair-snr", 0], "Use --snr"),
        (["--bits", 3], "site.cbk"),
        (["--plot-format", "pdf"], "Add --plots"),
        (["other.cbk"], "32 subcarriers"),
    ],
)
def test_a_bad_request_gets_one_line(cbedge, options, message):
    synthetic_codebook("gain", 32, 8, 3).save("other.cbk")
    assert message in cbedge(*BENCH, *options, fails=True).stderr.splitlines()[-1]


def test_several_channel_files_are_one_set(cbedge):
    np.save("first.npy", TEST[:25])
    np.save("second.npy", TEST[25:])
    joined = scores(cbedge("bench", "rate", "first.npy", "second.npy", "site.cbk", "--json"))
    assert joined == scores(cbedge(*BENCH, "--json"))
    assert "channel file first" in cbedge("bench", "rate", "site.cbk", fails=True).stderr


def test_the_rivals_run_alone_and_a_codebook_needs_no_suffix(cbedge, codebook):
    np.savez("more.npz", h=TEST)
    alone = cbedge("bench", "rate", "test.npy", "more.npz", "--json")
    assert json.loads(alone.stdout)["samples"] == 80
    assert next(iter(scores(alone))) == "wideband DFT"
    codebook.save("site.bin")
    assert "gain (site.bin)" in scores(cbedge("bench", "rate", "test.npy", "site.bin", "--json"))
    assert "Give a codebook" in cbedge(*BENCH[:3], "--bits", 20, fails=True).stderr


def test_the_array_is_given_or_stored_or_found(cbedge):
    design(TRAIN, bits=2, array="2v,4h").save("panel.cbk")
    assert "Array: 8h, found from the channels" in cbedge(*BENCH[:3]).stdout
    assert "Array: 2v,4h, as in the codebook" in cbedge(*BENCH[:3], "panel.cbk").stdout
    assert "different arrays" in cbedge(*BENCH, "panel.cbk", fails=True).stderr
    assert "Array: 2p,4h, as given" in cbedge(*BENCH, "panel.cbk", "--array", "2p,4h").stdout


def test_all_blank_is_refused(cbedge):
    np.save("test.npy", 0 * TEST)
    assert "blank" in cbedge(*BENCH, fails=True).stderr


def test_plots_take_any_file_name_as_text(cbedge, codebook):
    pytest.importorskip("matplotlib")
    codebook.save(r"$\broken{$.cbk")
    cbedge(*BENCH, r"$\broken{$.cbk", "--users", 2, "--plots", "out/plots")
    written = {path.name: path.read_bytes()[1:4] for path in Path("out/plots").iterdir()}
    assert written == dict.fromkeys(["sgcs-bits.png", "rate-snr.png", "sum-rate-snr.png"], b"PNG")


def test_only_plots_and_csinet_need_an_extra(cbedge, monkeypatch):
    imports = "import sys, cbedge.benchmarks.accuracy.rate"
    imports += "; print({'torch', 'matplotlib'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", imports], text=True) == "set()\n"
    for module in ("torch", "matplotlib"):
        monkeypatch.setitem(sys.modules, module, None)
    assert "eType II 1" in cbedge(*BENCH).stdout
    assert "[bench]" in cbedge(*BENCH, "--plots", "plots", fails=True).stderr
    assert "[train]" in cbedge(*BENCH, "--train", "train.npy", fails=True).stderr


def test_csinet_joins_with_its_budget_stated(cbedge):
    pytest.importorskip("torch")
    csinet = ["--csinet-bits", 48, "--csinet-epochs", 2]
    text = cbedge(*BENCH, "--train", "train.npy", *csinet, "--bit-error-rate", 0.01).stdout
    assert "270 training samples; the budget ended after epoch 2." in text
    assert "channels of CsiNet" in cbedge(*BENCH, "--train", "test.npy", fails=True).stderr
    np.save("few.npy", TRAIN[:9])
    assert "more channels" in cbedge(*BENCH, "--train", "few.npy", fails=True).stderr
