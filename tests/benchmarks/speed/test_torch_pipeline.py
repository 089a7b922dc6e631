import json

import numpy as np
import pytest

from cbedge.benchmarks.speed import torch_latency
from cbedge.runtime.schemes import TIE
from tests.synthetic import as_fields, multipath, synthetic_codebook

torch_pipeline = pytest.importorskip("cbedge.benchmarks.speed.torch_pipeline")


@pytest.mark.parametrize("kind", ["cnn", "gain"])
def test_the_torch_pipeline_does_the_same_job(kind):
    scheme, h = synthetic_codebook(kind, 50, 8).scheme, multipath(20, 50, 8, seed=4)
    (encode,) = torch_pipeline.torch_contenders(scheme, "cpu").values()
    assert scheme.regret(h, as_fields(scheme, map(encode, h))).max() <= TIE


@pytest.mark.parametrize(("kind", "rivals"), [("gain", {"torch": 0}), ("stages", {})])
def test_bench_gpu_sets_each_back_end_beside_torch(gpu, cbedge, monkeypatch, kind, rivals):
    codebook = synthetic_codebook(kind, 13, 5)
    codebook.save("site.cbk")
    np.save("h.npy", multipath(4, 13, 5))
    on_cpu = torch_pipeline.torch_contenders(codebook.scheme, "cpu")
    monkeypatch.setattr(torch_latency, "_torch_contenders", lambda _: on_cpu)
    figures = json.loads(cbedge("bench", "gpu", "site.cbk", "h.npy", "--json").stdout)
    wrong = {name: pipeline["wrong"] for name, pipeline in figures["pipelines"].items()}
    assert wrong == {"cbedge cuda": 0, "cbedge tensorrt": 0, **rivals}
    assert ("Speed / torch" in torch_latency.gpu_table(figures)) == bool(rivals)
