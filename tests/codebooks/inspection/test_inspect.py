import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cbedge.codebooks.dft import wideband_dft
from cbedge.runtime import Codebook
from cbedge.runtime.schemes import KINDS
from tests.synthetic import noise, synthetic_codebook


def one_path(tap, beam, subcarriers=64, antennas=16):
    band = np.exp(-2j * np.pi * tap * np.arange(subcarriers) / subcarriers)
    return np.outer(band, np.exp(2j * np.pi * beam * np.arange(antennas) / antennas))


def picture_rows(text):
    """The picture's lines by their beam."""
    lines = (line.split("|") for line in text.splitlines() if line.endswith("|"))
    return {float(beam): cells for beam, cells, _ in lines}


def test_channel_figures(cbedge):
    h = one_path(5, 3) * np.array([1e-3, 0, 1e-4, 1e-5])[:, None, None]
    h[:, [0, 32]] = 0
    np.save("h.npy", h)
    figures = json.loads(cbedge("inspect", "h.npy", "--json").stdout)
    assert figures["axes"] == "sample,subcarrier,antenna"
    assert (figures["samples"], figures["blank_samples"], figures["empty_subcarriers"]) == (4, 1, 2)
    assert (figures["strongest_tap"], figures["strongest_beam"]) == (5, 3)
    assert figures["power_db"] == pytest.approx({"least": -100, "median": -80, "greatest": -60})


def test_channel_picture_and_the_hint_at_the_sign(cbedge):
    np.save("h.npy", one_path(5, 3))
    text = cbedge("inspect", "h.npy").stdout
    assert [beam for beam, cells in picture_rows(text).items() if cells.strip()] == [3]
    assert "--conjugate" not in text
    assert "--conjugate" in cbedge("inspect", "h.npy", "--conjugate").stdout


@pytest.mark.parametrize("shape", [(3, 1, 4), (2, 3276, 2), (1, 13, 64)])
def test_extreme_shapes(cbedge, shape):
    np.save("h.npy", noise(shape))
    assert len(picture_rows(cbedge("inspect", "h.npy").stdout)) == min(16, shape[2])


def test_all_blank(cbedge):
    np.save("h.npy", np.zeros((3, 8, 4), complex))
    assert "3 (0, 1, 2)" in cbedge("inspect", "h.npy").stdout


def test_beams_of_a_dft_codebook_lie_on_the_diagonal(cbedge):
    Codebook(wideband_dft(8, 16, 4), b"").save("dft.cbk")
    for beam, cells in picture_rows(cbedge("inspect", "dft.cbk").stdout).items():
        assert cells[4 * int(beam)] == "@"


@pytest.mark.parametrize("kind", KINDS)
def test_codebook_figures(cbedge, kind):
    codebook = synthetic_codebook(kind, 24, 8)
    record = {"usage": [2, 1, 1, 0], "note": "\x1b[2J"}
    replace(codebook, design=record, scores={"sgcs": 0.625}).save("site")
    usage = json.loads(cbedge("inspect", "site", "--json").stdout)["usage"]
    assert (usage["unused"], usage["busiest_share"], usage["entropy_bits"]) == (1, 0.5, 1.5)
    text = cbedge("inspect", "site").stdout
    assert "0.625" in text
    assert "\\u001b" in text
    cbedge("inspect", "site", "--conjugate", fails=True)


def test_image(cbedge):
    pytest.importorskip("matplotlib")
    np.save("h.npy", one_path(5, 3))
    cbedge("inspect", "h.npy", "-o", "profile.png")
    assert Path("profile.png").read_bytes().startswith(b"\x89PNG")
    assert ".png" in cbedge("inspect", "h.npy", "-o", "profile.txt", fails=True).stderr
