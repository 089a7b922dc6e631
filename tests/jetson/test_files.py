"""jetson/, as far as it can be tried with no board. A linter that is not installed is skipped."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cbedge.cli.main import main
from tests.conftest import ROOT

JETSON = ROOT / "jetson"
UNIT = (JETSON / "cbedge-ue.service").read_text()
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def lint(tool, *arguments):
    program = shutil.which(tool, path=PATH) or pytest.skip(f"{tool} is not installed")
    result = subprocess.run([program, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return result.stderr


def test_shellcheck():
    scripts = [*JETSON.glob("*.sh"), *(ROOT / "tests").rglob("*.sh")]
    lint("shellcheck", *scripts, ROOT / "tests/gpu/emulation/bin/nvcc")


def test_hadolint():
    lint("hadolint", JETSON / "Dockerfile")


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "cbedge-ue.service"
    unit.write_text(UNIT.replace("/opt/cbedge/bin/cbedge", "/bin/true"))
    assert unit.name not in lint("systemd-analyze", "verify", unit)


def test_the_unit_gives_run_options_that_it_has():
    line = re.search(r"^ExecStart=(.*)", UNIT.replace("\\\n", ""), re.MULTILINE)[1]
    line = line.replace("${BS_ADDRESS}", "127.0.0.1:5600").replace("${UE_ID}", "7")
    line = line.replace("$OPTIONS", "--key-file key")
    _, name, *arguments = shlex.split(line)
    options = main.commands[name].make_context(name, arguments).params
    assert options["socket"] and not options["channels"]
    assert (options["send"], options["ue_id"]) == (("127.0.0.1", 5600), 7)


def test_the_image_gets_every_package_folder():
    folders = re.findall(r"^ +cbedge\.\w+ = (\w+)", (ROOT / "setup.cfg").read_text(), re.MULTILINE)
    kept = re.findall(r"^!(.*)", (JETSON / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert folders and set(folders) <= set(kept)


def test_check_fails_and_still_reports_where_there_is_no_gpu(tmp_path):
    environment = os.environ | {"PATH": PATH, "CUDA_VISIBLE_DEVICES": ""}
    command = [JETSON / "check.sh", "report.md"]
    assert subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True).returncode
    assert "- A GPU back end can be built: FAILED" in (tmp_path / "report.md").read_text()
