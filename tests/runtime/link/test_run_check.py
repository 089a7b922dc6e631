"""Misreadings that score well. tests/cli/test_run_and_decode.py has those that score badly."""

from dataclasses import replace

import numpy as np
import pytest

from cbedge.runtime import BS, UE, CbedgeError, sgcs
from cbedge.runtime.link.raw_frames import PLAIN
from cbedge.runtime.link.run_check import check_reading
from tests.synthetic import multipath, synthetic_codebook

H = multipath(16, 256, 8)


def own_score(ue, frames):
    return pytest.approx(
        sgcs(frames, BS(ue.codebook).precoder_batch(ue.encode_batch(frames))).mean()
    )


def easily_pleased(kind):
    return UE(replace(synthetic_codebook(kind, 256, 8), scores={"sgcs": 0.01}), "reference")


def test_an_antenna_major_stream_is_caught_by_its_jumps():
    misread = H.swapaxes(1, 2).reshape(H.shape)
    with pytest.raises(CbedgeError, match=r"if you give --axes antenna,subcarrier\."):
        check_reading(easily_pleased("gain"), misread, PLAIN, raw=True)


def test_fft_order_is_refused_only_where_it_changes_the_precoders():
    misread = np.fft.ifftshift(H, axes=1)
    ue = easily_pleased("gain")
    assert check_reading(ue, misread, PLAIN) == own_score(ue, H)
    with pytest.raises(CbedgeError, match=r"if you add --fft-order\."):
        check_reading(easily_pleased("cnn"), misread, PLAIN)


@pytest.mark.parametrize("kind", ["cnn", "gain", "stages"])
@pytest.mark.parametrize("paths", [1, 2, 6])
def test_rightly_read_channels_pass_with_guard_bands_and_from_a_ue_at_rest(kind, paths, caplog):
    h = multipath(16, 256, 8, seed=paths, paths=paths)
    guarded = h * np.isin(np.arange(256), [*range(20, 128), *range(129, 236)])[:, None]
    ue = easily_pleased(kind)
    for frames in (h, guarded, h[[0] * 16], h[:1]):
        assert check_reading(ue, frames, PLAIN, raw=True) == own_score(ue, frames)
    assert not caplog.records
