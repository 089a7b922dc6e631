import subprocess
import sys

import numpy as np
import pytest

from cbedge.runtime import Codebook
from tests.conftest import ROOT
from tests.synthetic import ue_frames


def test_it_trains_under_torchrun_and_is_compared(tmp_path):
    pytest.importorskip("torch")
    h = ue_frames(340, 2, 12, 4)
    np.save(tmp_path / "train.npy", h[:320])
    np.save(tmp_path / "test.npy", h[320:])
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    torchrun += ["--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    script = [ROOT / "examples/train_transformer.py", "train.npy", "test.npy"]
    options = ["--bits", "16", "--rank", "2", "--epochs", "8", "--width", "16", "--depth", "1"]
    text = subprocess.check_output([*torchrun, *script, *options], cwd=tmp_path, text=True)
    scores = [float(line.split()[4][:-1]) for line in text.splitlines() if line[:5] == "Epoch"]
    assert len(scores) == 8
    assert scores[-1] > scores[0] + 0.2
    assert "imported (learned.cbk)" in text[text.index("Rank 2") :]
    assert Codebook.load(tmp_path / "uniform.cbk").bits == 32
