"""What a frame costs, and that the emulator notices a broken kernel."""

import dataclasses
import re
import shutil
import subprocess

import pytest

from cbedge.export import build_engine, check
from cbedge.export.compilers import compile_cubin
from cbedge.runtime import Codebook
from cbedge.runtime.backends.gpu import plans
from cbedge.runtime.backends.gpu.pipeline import Pipeline
from cbedge.runtime.backends.gpu.prerequisites import find_nvcc
from cbedge.runtime.errors import BackendUnavailableError
from tests.backend_suite import assert_matches_reference
from tests.gpu.traffic import count_reads
from tests.synthetic import DESIGNED, multipath, noise, synthetic_codebook

BARRIER = "  __syncthreads();\n"
# name: (method, file, the text before the fault, what is right, what is wrong)
MUTATIONS = {
    "barrier in a sum": ("cnn", "common.cuh", "/ WARP] = value;\n", BARRIER, ""),
    "barrier before the last block": ("cnn", "common.cuh", "();\n  }\n", BARRIER, ""),
    "barrier after ranking": ("cnn", "cnn_search.cu", "= tile;\n    }\n  ", BARRIER, ""),
    "barrier between warps": ("gain", "common.cuh", "[threadIdx.x] = value;\n", BARRIER, ""),
    "barrier between stages": ("stages", "stages.cu", "stage], before);\n  ", BARRIER, ""),
    "twiddle sign": ("cnn", "delay_angle.cu", "step = ", "roots[k]", "roots[(N - k) % N]"),
    "conjugate": ("gain", "occupancy.cu", "[row][a] = scale * ", "value.y", "-value.y"),
    "index out of bounds": ("cnn", "cnn_features.cu", "a >= 0 && a ", "<", "<="),
}


@pytest.mark.parametrize("kind", DESIGNED)
def test_a_frame_is_one_copy_each_way_a_few_launches_and_one_wait(gpu, open_ue, backend, kind):
    ue, h = open_ue(synthetic_codebook(kind, 48, 8)), multipath(5, 48, 8)
    for encode, frames, count in (ue.encode, h[0], 1), (ue.encode_batch, h, 5):
        gpu.calls.clear()
        encode(frames)
        encoder = ["engine"] * count if backend == "tensorrt" else ["launch"]
        search = ["launch"] * (2 if kind in ("stages", "layers") else 1)
        assert gpu.calls == ["copy in", "launch", *encoder, *search, "copy out", "wait"]


@pytest.mark.parametrize("kind", DESIGNED)
def test_a_batch_may_be_longer_than_the_buffers(open_ue, kind, monkeypatch):
    monkeypatch.setattr(plans, "MOST_BATCH_FRAMES", 2)
    ue, h = open_ue(synthetic_codebook(kind, 13, 5)), multipath(5, 13, 5)
    assert_matches_reference(ue, h, ue.encode_batch(h))


@pytest.mark.parametrize("backend", ["cuda"])
@pytest.mark.parametrize(
    ("kind", "shape", "bits"),
    [
        ("cnn", (16384, 2), 4),
        ("cnn", (33, 127), 4),
        ("cnn", (5, 3), 12),
        ("gain", (3, 512), 3),
        ("stages", (3, 300), 27),
        ("stages", (2560, 2), 27),
    ],
    ids=str,
)
def test_sizes_at_the_limits(open_ue, kind, shape, bits):
    assert_matches_reference(open_ue(synthetic_codebook(kind, *shape, bits)), multipath(2, *shape))


def test_steps_add_up_to_encode(gpu, open_ue):
    ue, frame = open_ue(synthetic_codebook("cnn", 48, 8, bits=6)), multipath(1, 48, 8)[0]
    gpu.calls.clear()
    ue.encode(frame)
    whole = gpu.calls[:-1]
    steps = ue.steps()
    gpu.calls.clear()
    for step in steps.values():
        frame = step(frame)
        assert gpu.calls.pop() == "wait"
    assert gpu.calls == whole


def test_the_search_reads_little_and_at_worst_everything_once(gpu):
    codebook = synthetic_codebook("cnn", 32, 32, bits=11)
    sectors, _ = count_reads(gpu, codebook, multipath(5, 32, 32, seed=3))
    assert sectors.mean() < 1

    # With every centroid the same, no bound can rule one out.
    scheme = codebook.scheme
    same = {name: getattr(scheme, name)[[0] * 2048] for name in ("centroids", "centroid_scales")}
    worst = Codebook(dataclasses.replace(scheme, **same), codebook.encoder_onnx)
    sectors, loads = count_reads(gpu, worst, noise((1, 32, 32)))
    assert 4 < sectors[0] <= loads[0] < 4.5


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_broken_kernel_fails_and_is_not_kept(gpu, mutation, monkeypatch, tmp_path):
    kind, name, before, right, wrong = MUTATIONS[mutation]
    folder = shutil.copytree(plans.KERNEL_FOLDER, tmp_path / "kernels")
    source = (folder / name).read_text()
    assert source.count(before + right) == 1
    (folder / name).write_text(source.replace(before + right, before + wrong))
    monkeypatch.setattr(plans, "KERNEL_FOLDER", folder)
    monkeypatch.setattr(check, "CHECK_FRAMES", 8)
    with pytest.raises(BackendUnavailableError, match=r"disagreed|CUDA failed"):
        for reverse in False, True:
            monkeypatch.setattr(gpu, "reverse", reverse)
            monkeypatch.setenv("CBEDGE_CACHE", str(tmp_path / str(reverse)))
            build_engine(synthetic_codebook(kind, 48, 8), "cuda")
    assert not list((tmp_path / str(gpu.reverse)).rglob("*.zip"))


def test_a_missing_wait_fails(gpu, backend, monkeypatch):
    monkeypatch.setattr(Pipeline, "wait", lambda self: None)
    with pytest.raises(BackendUnavailableError, match="disagreed"):
        build_engine(synthetic_codebook("gain", 48, 8, bits=6), backend)
    gpu.misuses.remove("a stream destroyed with work in flight")


@pytest.mark.parametrize("kind", DESIGNED)
@pytest.mark.parametrize(
    ("architecture", "shape"),
    [("sm_87", (1024, 32)), ("sm_90", (3276, 128)), ("sm_110", (13, 5))],
    ids=str,
)
def test_nvcc_compiles_what_the_host_code_expects(kind, architecture, shape, tmp_path):
    try:
        known = subprocess.check_output([find_nvcc(), "--list-gpu-code"], text=True).split()
    except BackendUnavailableError as gap:
        pytest.skip(str(gap))
    if architecture not in known:
        pytest.skip(f"This nvcc is older than {architecture}")
    plan = plans.plan_for(synthetic_codebook(kind, *shape).scheme)
    (tmp_path / "cubin").write_bytes(compile_cubin(plan.source(), architecture))
    listing = subprocess.check_output(["readelf", "-sW", tmp_path / "cubin"], text=True)
    rows = re.findall(r"(\w+) (?:OBJECT|FUNC) .* (\w+)$", listing, re.MULTILINE)
    sizes = {name: int(size, 0) for size, name in rows}
    assert sizes.keys() >= plan.blocks.keys()
    assert {name: table.nbytes for name, table in plan.tables.items()}.items() <= (sizes.items())
