"""Scores, and the subcarriers that they count."""

import numpy as np
import pytest

from cbedge.runtime import UE, CbedgeError, layer_sgcs, mmse_rate, rate, sgcs
from cbedge.runtime.frames.occupancy import occupied
from cbedge.runtime.metrics import matched_precoder
from tests.synthetic import multipath, noise, synthetic_codebook, ue_frames

H = multipath(20, 192, 8)
W = matched_precoder(H + 1e-5 * noise(H.shape))
BAND = np.arange(192)
ALLOCATIONS = {
    "guards": np.tile((abs(BAND - 96) < 70) & (BAND != 96), (20, 1)),
    "comb": np.tile(BAND % 4 == 1, (20, 1)),
    "hopping": (BAND - 9 * np.arange(20)[:, None]) // 8 == 0,
}


def at_unit_power(h):
    return h / np.sqrt((abs(h) ** 2).mean(tuple(range(1, h.ndim)), keepdims=True))


def noise_at(decibels, shape):
    return noise(shape, 7) * np.float32(10 ** (decibels / 20) / 2**0.5)


@pytest.mark.parametrize("allocation", ALLOCATIONS)
@pytest.mark.parametrize("decibels", [-80, -60, -40, -20])
@pytest.mark.parametrize("rx", [1, 4])
def test_a_noise_floor_changes_no_score(allocation, decibels, rx):
    used = ALLOCATIONS[allocation][:, None, :, None]
    h = at_unit_power(ue_frames(20, rx, 192, 8) * used) * np.sqrt(used.mean())
    received = np.where(used, h, noise_at(decibels, h.shape))
    assert (occupied(received) == ALLOCATIONS[allocation]).mean() > 0.995
    for metric in (sgcs, rate, lambda h, w: mmse_rate(h, w, 10)):
        assert metric(received, W).mean() == pytest.approx(metric(h, W).mean(), rel=0.01)


@pytest.mark.parametrize("antennas", [1, 2, 8])
@pytest.mark.parametrize("delay", [1, 4, 7.3, 24])
def test_the_nulls_of_two_equal_paths_count(antennas, delay):
    band = 1 - 0.999 * np.exp(-2j * np.pi * delay * BAND / 192)
    assert occupied(np.outer(band, 1j ** np.arange(antennas))[None]).all()


def test_a_faint_part_of_the_band_counts():
    assert occupied(H * np.where(ALLOCATIONS["guards"], 1, 1e-3)[..., None]).all()


@pytest.mark.parametrize("antennas", [1, 2, 8])
@pytest.mark.parametrize("snr_db", [30, 10, 0, -10])
def test_noisy_channels_lose_next_to_nothing(antennas, snr_db):
    h = at_unit_power(multipath(200, 64, antennas))
    assert occupied(h + noise_at(-snr_db, h.shape)).mean() >= (1 if antennas > 2 else 0.999)


def test_a_filler_is_unused_but_a_broadside_wave_is_not():
    used = ALLOCATIONS["guards"]
    np.testing.assert_array_equal(occupied(np.where(used[..., None], H, 3e3 + 5e2j)), used)
    assert occupied(H[..., :1].repeat(8, axis=2) + 1e-4).all()


@pytest.mark.parametrize("metric", [sgcs, rate, layer_sgcs, lambda h, w: mmse_rate(h, w, 0)])
def test_the_precoders_norm_does_not_matter(metric):
    np.testing.assert_allclose(metric(H, W * abs(noise((20, 192, 1)))), metric(H, W), rtol=1e-4)
    with pytest.raises(CbedgeError, match="do not fit"):
        metric(H, W[:, :100])


@pytest.mark.parametrize("metric", [sgcs, rate])
def test_one_frame_gives_one_number(metric):
    assert isinstance(metric(H[3], W[3]), float)
    assert metric(H[3], W[3]) == metric(H[3], W[3, None]) == pytest.approx(metric(H, W)[3])
    assert metric(H, W[0, 0]).shape == (20,)


def test_masked_values_are_unused():
    used = ALLOCATIONS["hopping"][..., None]
    masked = np.ma.array(np.where(used, H, noise(H.shape)), mask=np.broadcast_to(~used, H.shape))
    for metric in (sgcs, rate):
        np.testing.assert_allclose(metric(masked, W), metric(H * used, W))
    ue = UE(synthetic_codebook("gain", 192, 8), "reference")
    expected = ue.encode_batch(H * used).tolist()
    assert ue.encode_batch(masked).tolist() == [ue.encode(each) for each in masked] == expected
