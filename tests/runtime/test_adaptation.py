import numpy as np
import pytest

from cbedge.runtime.adaptation import (
    CODE_RATES,
    MODULATION_ORDERS,
    NEEDED_INFORMATION,
    bit_information,
    choose_cqi,
)


def flat(decibels):
    """One layer on one subcarrier at each SINR, and its mask."""
    sinr = 10 ** (np.reshape(decibels, (-1, 1, 1)) / 10)
    return sinr, np.ones(sinr.shape, bool)


def test_efficiencies_are_the_standards():
    listed = [0.1523, 0.3770, 0.8770, 1.4766, 1.9141, 2.4063, 2.7305, 3.3223, 3.9023, 4.5234]
    listed += [5.1152, 5.5547, 6.2266, 6.9141, 7.4063]
    np.testing.assert_allclose(MODULATION_ORDERS * CODE_RATES, [0, *listed], atol=1e-4)


def test_information_of_qpsk_and_16qam_at_half_rate():
    """Binary signalling carries half a bit at Eb/N0 = 0.19 dB, and 16-QAM's bits at 2.27 dB."""
    information = bit_information(*flat([0.19, 2.27 + 3.01]))
    assert (information[0, 1], information[1, 4]) == pytest.approx((0.5, 0.5), abs=0.004)


def test_each_cqi_starts_a_little_above_shannons_limit():
    decibels = np.arange(-20, 40, 0.05)
    cqi = choose_cqi(*flat(decibels))
    assert (np.diff(cqi) >= 0).all()
    assert set(cqi) == set(range(16))
    starts = decibels[np.searchsorted(cqi, range(1, 16))]
    gaps = starts - 10 * np.log10(2 ** (MODULATION_ORDERS * CODE_RATES)[1:] - 1)
    assert ((gaps > 1) & (gaps < 4)).all()
    assert (NEEDED_INFORMATION[1:] > CODE_RATES[1:]).all()


@pytest.mark.parametrize("seed", range(5))
def test_only_used_places_count_and_fading_costs(seed):
    rng = np.random.default_rng(seed)
    sinr = rng.exponential(size=(40, 4, 30)) * 10 ** rng.uniform(-1, 3, (40, 1, 1))
    used = (np.arange(4)[:, None] <= rng.integers(4, size=(40, 1, 1))) & (rng.random(30) < 0.8)
    for cqi, every, mask in zip(choose_cqi(sinr, used), sinr, used, strict=True):
        assert cqi == choose_cqi(every[mask][None, None], mask[mask][None, None])
        lowest, mean = choose_cqi(*flat(10 * np.log10([every[mask].min(), every[mask].mean()])))
        assert lowest <= cqi <= mean


def test_a_dead_layer_holds_back_a_perfect_one():
    sinr = np.array([[[1e30], [1e30]], [[1e30], [0]], [[0], [0]]])
    assert choose_cqi(sinr, sinr >= 0).tolist() == [15, 4, 0]
    assert not choose_cqi(sinr, sinr < 0).any()
