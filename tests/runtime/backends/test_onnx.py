from dataclasses import replace

import numpy as np
import pytest

from cbedge.export import open_ue as open_built
from cbedge.runtime import BS, UE, CbedgeError, Codebook, Report, UnusableFrameError
from tests.backend_suite import assert_matches_reference
from tests.network_suite import NetworkSuite, case
from tests.networks import ENCODER, linear_pair
from tests.synthetic import DESIGNED, multipath, synthetic_codebook, ue_frames


class TestOnnx(NetworkSuite):
    @pytest.fixture
    def open_ue(self):
        return lambda codebook: open_built(codebook, "onnx")


@pytest.mark.parametrize("kind", DESIGNED)
@pytest.mark.parametrize("shape", [(48, 8), (13, 5)], ids=str)
def test_it_runs_the_designed_encoders_too(kind, shape):
    ue = UE(synthetic_codebook(kind, *shape), "onnx")
    assert_matches_reference(ue, multipath(8, *shape))
    h = ue_frames(4, 2, *shape)
    assert_matches_reference(ue, h, ue.encode_batch(h))


def test_with_no_gpu_it_is_what_auto_and_cpu_choose():
    assert {UE(case("channel"), name).backend for name in ("auto", "cpu")} == {"onnx"}


def test_a_latent_that_is_not_finite_has_no_index():
    nodes = ENCODER.replace("Tanh", "Sqrt")
    encoder = linear_pair(13, 5, 11, weight=np.eye(130, 1).repeat(11, 1), nodes=nodes)[0]
    model = np.frombuffer(encoder.SerializeToString(), np.uint8)
    codebook = Codebook(replace(case("channel").scheme, encoder_model=model), b"")
    ue, frame = UE(codebook), multipath(1, 13, 5)[0]
    frame[0, 0] = 1
    assert ue.encode(frame) > 0
    with pytest.raises(UnusableFrameError, match="encoder gave NaN"):
        ue.encode(-frame)


def test_a_bare_index_is_one_layer():
    ue, bs, frame = UE(case("layers")), BS(case("layers")), multipath(1, 24, 8)[0]
    index = ue.encode(frame)
    assert ue.report(frame) == Report(index, 66)
    np.testing.assert_array_equal(bs.precoder(index), bs.precoder(Report(index, 66))[0])
    for too_long in (1 << 66, Report(1 << 66, 198)):
        with pytest.raises(CbedgeError, match="out of range"):
            bs.precoder(too_long)


def test_another_grid():
    fine = multipath(4, 96, 8)
    window = case("a window that wraps")
    assert (UE(window, subcarriers=96).encode_batch(fine) >= 0).all()
    assert window.on_grid(96).scheme.first_tap == 93
    w = BS(case("layers"), subcarriers=96).precoder(5)
    np.testing.assert_array_equal(w[::4], BS(case("layers")).precoder(5))
    with pytest.raises(CbedgeError, match="13 subcarriers, and no others"):
        BS(case("channel"), subcarriers=26)
