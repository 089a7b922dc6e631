"""The reference against plain formulas, written without its helpers."""

import numpy as np
import onnxruntime
import pytest

from cbedge.runtime import BS, UE, CbedgeError, rate, sgcs
from cbedge.runtime.metrics import matched_precoder
from cbedge.runtime.schemes import KINDS
from cbedge.runtime.schemes.cnn import delay_angle
from tests.synthetic import multipath, noise, synthetic_codebook


@pytest.fixture(params=KINDS)
def codebook(request):
    return synthetic_codebook(request.param, 40, 6)


@pytest.mark.parametrize(("subcarriers", "first_tap"), [(128, 0), (257, 250), (13, 0)])
def test_front_end_is_a_window_of_the_2d_dft(subcarriers, first_tap):
    h = noise((3, subcarriers, 5)).astype(complex)
    x = np.roll(np.fft.fft(np.fft.ifft(h, axis=1), axis=2), -first_tap, axis=1)[:, :32]
    x /= np.linalg.norm(x, axis=(1, 2), keepdims=True)
    planes = delay_angle(h, first_tap)
    np.testing.assert_allclose(planes[:, 0] + 1j * planes[:, 1], x, atol=1e-12)


def test_gain_picks_the_beam_with_the_best_sgcs():
    scheme = synthetic_codebook("gain", 12, 8, bits=4).scheme
    h = noise((50, 12, 8)).astype(complex)
    similarity = (abs(h @ scheme.beams.T) ** 2 / (abs(h) ** 2).sum(2, keepdims=True)).mean(1)
    np.testing.assert_array_equal(scheme.encode(h)[:, 0], similarity.argmax(1))


def test_a_cnn_codeword_is_matched_to_the_channel_that_it_came_from():
    scheme = synthetic_codebook("cnn", 64, 8, bits=4).scheme
    origins = multipath(16, 64, 8, seed=100)
    assert sgcs(origins, scheme.precoders(np.arange(16)[:, None])).mean() > 0.95


def test_onnx_encoder_matches_the_reference(codebook):
    planes = codebook.scheme.front_end(multipath(1, 40, 6))
    session = onnxruntime.InferenceSession(codebook.encoder_onnx)
    (features,) = session.run(None, {"planes": planes.astype(np.float32)})
    np.testing.assert_allclose(features, codebook.scheme.encoder(planes), atol=1e-6)


def test_metrics_follow_their_formulas_and_skip_empty_subcarriers():
    h, w = noise((4, 10, 3)), matched_precoder(noise((4, 10, 3), seed=1))
    gain, power = abs((h * w).sum(2)) ** 2, (abs(h) ** 2).sum(2)
    guarded, wider = (np.pad(x, ((0, 0), (2, 1), (0, 0))) for x in (h, w))
    np.testing.assert_allclose(sgcs(guarded, wider), (gain / power).mean(1), rtol=1e-5)
    expected = np.log2(1 + 10 * gain / power.mean(1, keepdims=True)).mean(1)
    np.testing.assert_allclose(rate(guarded, wider), expected, rtol=1e-5)
    np.testing.assert_allclose(sgcs(h, matched_precoder(h)), 1, rtol=1e-5)


def test_bs_takes_whatever_the_ue_gives(codebook):
    ue, bs, h = UE(codebook, "reference"), BS(codebook), multipath(5, 40, 6)
    rows = ue.encode_batch(h)
    w = bs.precoder_batch(rows)
    assert (w.shape, w.dtype) == (h.shape, np.complex64)
    np.testing.assert_allclose(np.linalg.norm(w, axis=2), 1, atol=1e-5)
    np.testing.assert_array_equal(bs.precoder(ue.encode(h[3])), w[3])
    np.testing.assert_array_equal(bs.precoder(rows[3]), w[3])
    np.testing.assert_array_equal(bs.precoder_batch([ue.encode(frame) for frame in h]), w)
    assert bs.precoder_batch([]).shape == (0, 40, 6)


def test_a_caller_may_change_its_precoder(codebook):
    bs = BS(codebook)
    bs.precoder(1)[:] = 0
    assert bs.precoder(1).any()


def test_bs_refuses_what_is_not_an_index(codebook):
    bs = BS(codebook)
    for index in (-1, 2**codebook.bits):
        with pytest.raises(CbedgeError, match="out of range"):
            bs.precoder(index)
        with pytest.raises(CbedgeError, match="out of range"):
            bs.precoder_batch([0, index])
    with pytest.raises(CbedgeError, match="out of range"):
        bs.precoder_batch(np.array([0, -1]))
    with pytest.raises(CbedgeError, match="one integer"):
        bs.precoder(1.0)
    with pytest.raises(CbedgeError, match="sequence of indices"):
        bs.precoder_batch(1)


@pytest.mark.parametrize("bits", [56, 121])
@pytest.mark.parametrize("container", [np.asarray, list, bytes, lambda row: row[:3]])
def test_the_bytes_of_one_long_index_are_not_taken_for_several(bits, container):
    codebook = synthetic_codebook("stages", 40, 6, bits)
    row = UE(codebook, "reference").encode_batch(multipath(1, 40, 6))[0]
    with pytest.raises(CbedgeError, match=r"BS\.precoder|one byte"):
        BS(codebook).precoder_batch(container(row))


def test_ue_refuses_a_wrong_shape_or_dtype(codebook):
    ue, h = UE(codebook, "reference"), multipath(2, 40, 6)
    for call, wrong in [(ue.encode, h[0].T), (ue.encode, h[None]), (ue.encode_batch, h[0])]:
        with pytest.raises(CbedgeError, match="40 subcarriers and 6 antennas"):
            call(wrong)
    with pytest.raises(CbedgeError, match="must be complex"):
        ue.encode(h[0].real)
