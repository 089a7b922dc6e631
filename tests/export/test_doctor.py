"""How `auto` chooses, and what it and `doctor` say about each gap."""

import json
import logging
import sys

import pytest

from cbedge.export import build_engine
from cbedge.runtime import UE
from cbedge.runtime.backends.gpu import board, prerequisites
from cbedge.runtime.errors import BackendUnavailableError
from tests.gpu.emulation import fake_tensorrt
from tests.synthetic import synthetic_codebook

CODEBOOK = synthetic_codebook("gain", 48, 8, bits=6)
ORIN_NANO = {
    "etc/nv_tegra_release": "# R36 (release), REVISION: 4.4, GCID: 1, BOARD: generic\n",
    "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
    "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=2 NAME=MAXN_SUPER >\n",
    "var/lib/nvpmodel/status": "pmode:0000",
    "sys/class/devfreq/17000000.gpu/min_freq": "306000000\n",
    "sys/class/devfreq/17000000.gpu/max_freq": "612000000\n",
}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def write_system_files(files):
    for name, text in files.items():
        (board.ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        (board.ROOT / name).write_text(text)


@pytest.fixture
def jetson(gpu):
    write_system_files(ORIN_NANO)


@pytest.fixture
def break_import(monkeypatch):
    def break_import(package, error=None):
        def import_module(name):
            if name.startswith(package):
                raise error or ModuleNotFoundError(f"No module named {package!r}", name=package)
            return sys.modules[name]

        monkeypatch.setattr(prerequisites, "import_module", import_module)

    return break_import


@pytest.mark.parametrize(
    ("absent", "chosen", "reason"),
    [
        ("nothing", "tensorrt", ""),
        ("tensorrt", "cuda", "Passing over tensorrt: TensorRT is not installed"),
        ("pycuda", "cpu", "Passing over tensorrt and cuda: PyCUDA is not installed."),
    ],
)
def test_auto_takes_the_first_that_works(gpu, break_import, caplog, absent, chosen, reason):
    caplog.set_level(logging.INFO, "cbedge")
    break_import(absent)
    assert build_engine(CODEBOOK) == chosen
    with UE(CODEBOOK) as ue:
        assert ue.backend == chosen
    assert reason in caplog.text and ("Passing" in caplog.text) == bool(reason)


def test_auto_warns_of_a_gpu_that_only_lacks_a_build(gpu, caplog):
    caplog.set_level(logging.WARNING, "cbedge")
    assert UE(CODEBOOK).backend == "cpu"
    assert "cbedge build-engine" in caplog.text


def test_a_jetson_never_slips_to_the_cpu(jetson):
    with pytest.raises(BackendUnavailableError, match=r"Jetson.*cbedge build-engine"):
        UE(CODEBOOK)
    assert UE(CODEBOOK, "cpu").backend == "cpu"


@pytest.mark.parametrize(
    ("package", "error", "remedy"),
    [
        ("pycuda", None, "PATH=/usr/local/cuda/bin:$PATH"),
        ("pycuda", ImportError("libcuda.so.1: cannot open"), "apt install nvidia-jetpack"),
        ("pycuda", ImportError("compiled using\nNumPy 1.x"), "--force-reinstall"),
        ("tensorrt", None, "apt install nvidia-jetpack"),
        ("tensorrt", ImportError("libnvdla_compiler.so: cannot open"), "nvidia-l4t-dla-compiler"),
    ],
)
def test_doctor_and_a_build_give_the_same_real_cause_and_remedy(
    jetson, cbedge, break_import, package, error, remedy
):
    break_import(package, error)
    CODEBOOK.save("site.cbk")
    backend = "auto" if package == "pycuda" else "tensorrt"
    refusal = cbedge("build-engine", "site.cbk", "--backend", backend, fails=True).stderr
    for text in refusal.splitlines()[-1], cbedge("doctor", fails=True).stdout:
        assert remedy in text and " ".join(str(error or "not installed").split()) in text


def test_tensorrt_that_only_the_system_python_sees(jetson, cbedge, break_import):
    write_system_files({"usr/lib/python3.10/dist-packages/tensorrt/__init__.py": ""})
    break_import("tensorrt")
    assert "Run: jetson/setup.sh" in cbedge("doctor", fails=True).stdout


def test_tensorrt_that_is_too_old(gpu, monkeypatch):
    monkeypatch.setattr(fake_tensorrt, "__version__", "8.5.2.2")
    with pytest.raises(BackendUnavailableError, match=r"older than 8\.6"):
        build_engine(CODEBOOK, "tensorrt")


def test_a_container_with_no_gpu(gpu, jetson, cbedge, monkeypatch):
    write_system_files({".dockerenv": ""})
    monkeypatch.setattr(gpu, "present", False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert "Run: docker run --runtime nvidia" in cbedge("doctor", fails=True).stdout


def test_no_nvcc_stops_a_build_but_not_a_run(jetson, monkeypatch):
    build_engine(CODEBOOK)
    monkeypatch.setattr(prerequisites.shutil, "which", lambda *_, **__: None)
    with pytest.raises(BackendUnavailableError, match=r"nvcc is neither.*nvidia-jetpack"):
        build_engine(CODEBOOK)
    UE(CODEBOOK).close()


def test_doctor_describes_a_working_board(jetson, cbedge):
    figures = json.loads(cbedge("doctor", "--json").stdout)
    found = {finding["subject"]: finding["found"] for finding in figures["findings"]}
    assert figures["backends"] == ["tensorrt", "cuda", "cpu"]
    assert found["Board"] == "NVIDIA Jetson Orin Nano Developer Kit"
    assert found["JetPack"].startswith("6.2") and "sm_87" in found["GPU"]
    assert "nvcc 12.6" in found["CUDA"] and found["Power mode"].startswith("15W")
    remedies = [finding["remedy"] for finding in figures["findings"] if finding["remedy"]]
    assert remedies == ["sudo nvpmodel -m 2", "sudo jetson_clocks"]


def test_doctor_on_a_pc_with_no_gpu_succeeds(gpu, cbedge, break_import):
    break_import("pycuda")
    assert cbedge("doctor").stdout.splitlines()[-1] == "Back ends  cpu"
