"""The suite on a real GPU. jetson/check.sh runs it, and part of it under compute-sanitizer."""

import pytest

from cbedge.runtime.backends.gpu.device import open_gpu
from cbedge.runtime.backends.gpu.prerequisites import find_nvcc, import_tensorrt
from cbedge.runtime.errors import BackendUnavailableError
from tests.backend_suite import BackendSuite, assert_matches_reference, assert_reports_match
from tests.network_suite import NetworkSuite
from tests.synthetic import multipath, synthetic_codebook, ue_frames


@pytest.fixture
def gpu(backend):
    try:
        find_nvcc()
        if backend == "tensorrt":
            import_tensorrt()
        return open_gpu()
    except BackendUnavailableError as gap:
        pytest.skip(str(gap))


@pytest.mark.parametrize("backend", ["tensorrt"])
class TestNetworks(NetworkSuite):
    pass


class TestHardware(BackendSuite):
    @pytest.mark.parametrize("shape", [(257, 32), (13, 5)], ids=str)
    def test_a_few_frames(self, open_ue, kind, shape):
        ue = open_ue(synthetic_codebook(kind, *shape))
        h = multipath(3, *shape)
        assert_matches_reference(ue, h, ue.encode_batch(h))
        assert_reports_match(ue, ue_frames(2, 4, *shape), ue.rank)

    def test_many_frames_race_to_the_same_indices(self, open_ue, kind):
        ue = open_ue(synthetic_codebook(kind, 1024, 32, 11 if kind in ("cnn", "gain") else 121))
        h = multipath(100, 1024, 32)
        indices = ue.encode_batch(h)
        assert_matches_reference(ue, h, indices)
        assert all((ue.encode_batch(h) == indices).all() for _ in range(50))
