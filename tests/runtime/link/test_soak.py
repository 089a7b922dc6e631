"""The short form of tests/trials/soak.py."""

import shutil

import pytest

from tests.layered import layered_codebook, ues
from tests.trials.soak import soak


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
def test_nothing_is_wrong_or_lost_when_each_process_is_killed_once(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.trials.soak.SAFE_SECONDS", 2.0)  # for a loaded machine
    layered_codebook().save(tmp_path / "site.cbk")
    figures = soak(tmp_path / "site.cbk", ues(100), 0.1, ues=4, rate=50, kill_seconds=0.1)
    assert figures["kills"] == 5 and figures["precoders"] and figures["rows"]
    assert not any(count for name, count in figures.items() if name.startswith(("wrong", "lost")))
