import configparser
import json
import re
import subprocess
import sys

from cbedge.cli.main import main
from tests.conftest import ROOT
from tests.test_docs import all_commands

FOLDERS = ["runtime", "export", "codebooks", "benchmarks", "cli"]


def test_setup_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    inits = (path for folder in FOLDERS for path in (ROOT / folder).rglob("__init__.py"))
    found = {".".join(["cbedge", *path.parent.relative_to(ROOT).parts]) for path in inits}
    assert set(setup["options"]["packages"].split()) == found


def test_the_core_is_small_and_names_no_option_of_a_command():
    runtime = ROOT / "runtime"
    loose = [path for path in runtime.iterdir() if path.is_file()]
    assert len(loose) <= 12
    options = {name for each in all_commands(main) for p in each.params for name in p.opts}
    inner = (path for name in ("schemes", "backends") for path in (runtime / name).rglob("*.py"))
    for path in [*loose, *inner]:
        assert not options & set(re.findall(r"--[a-z-]+", path.read_text("utf-8"))), path


def imported_by(statement):
    script = f"{statement}; import json, sys; print(json.dumps(list(sys.modules)))"
    return set(json.loads(subprocess.check_output([sys.executable, "-c", script])))


def test_heavy_modules_are_imported_only_where_they_are_used():
    assert "numpy" not in imported_by("import cbedge.cli.main")
    optional = {"torch", "tensorrt", "pycuda", "matplotlib", "onnxruntime", "faiss"}
    assert not optional & imported_by(
        "import cbedge.codebooks, cbedge.codebooks.gain, cbedge.export"
    )
    assert not {"numba", "onnx", "h5py", "scipy"} & imported_by("import cbedge.runtime")
