import subprocess
import sys
from types import SimpleNamespace

import pytest

from cbedge.runtime import CbedgeError
from cbedge.runtime.support import files
from cbedge.runtime.support.files import write_whole


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_whole(tmp_path / "out") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def test_writing_keeps_a_link_and_the_files_permissions(tmp_path):
    (tmp_path / "real").touch(0o640)
    (tmp_path / "link").symlink_to("real")
    with write_whole(tmp_path / "link") as file:
        file.write(b"new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o640


def test_a_write_protected_file_is_not_replaced(tmp_path):
    (tmp_path / "out").touch(0o444)
    with pytest.raises(CbedgeError, match="write-protected"), write_whole(tmp_path / "out"):
        pass


def test_a_killed_write_leaves_nothing_hidden(tmp_path):
    script = (
        "import os; from cbedge.runtime.support.files import write_whole\n"
        "with write_whole('out') as file: os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -9
    assert not [path for path in tmp_path.iterdir() if not path.name.startswith("cbedge-")]


def test_a_file_system_with_no_nameless_files_works_too(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_open_nameless", lambda folder: None)
    with write_whole(tmp_path / "out") as file:
        file.write(b"new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "new")]


def test_a_full_disk_gives_both_sizes(tmp_path, monkeypatch):
    monkeypatch.setattr(files.shutil, "disk_usage", lambda folder: SimpleNamespace(free=512))
    with pytest.raises(CbedgeError, match=r"needs 2\.5 MB, and its disk has 512 bytes free"):
        files.check_space(tmp_path / "out", 2_500_000)
