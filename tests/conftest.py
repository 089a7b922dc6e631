import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from cbedge.cli.main import main

pytest_plugins = ["tests.gpu.fixtures"]

ROOT = Path(__file__).parent.parent
# Compiled kernels are kept between runs, but never in the user's own cache.
os.environ.setdefault("CBEDGE_CACHE", str(ROOT / "build" / "test-cache"))


@pytest.fixture
def cbedge(tmp_path, monkeypatch):
    """Run a command in an empty folder. It must succeed, or with fails=True end in one line."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        if fails:
            assert result.stderr.splitlines()[-1].startswith("Error: "), result.stderr
        return result

    return run


@pytest.fixture
def start_cbedge(tmp_path):
    """Start a command as a process of its own, with pipes. It is killed if the test leaves it."""
    processes = []

    def start(*arguments):
        command = [sys.executable, "-c", "from cbedge.cli.main import main; main()"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        processes.append(subprocess.Popen([*command, *map(str, arguments)], cwd=tmp_path, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
