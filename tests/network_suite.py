"""What every back end that runs imported networks is held to. It needs an `open_ue` fixture."""

import numpy as np
import pytest

from cbedge.runtime import BS, CbedgeError, Codebook, UnusableFrameError, mmse_rate
from cbedge.runtime.metrics import noise_power_at
from cbedge.runtime.packing import to_ints
from cbedge.runtime.schemes import TIE
from tests.backend_suite import assert_matches_reference
from tests.networks import clustered_scheme, uniform_scheme
from tests.synthetic import multipath, noise, ue_frames

LAYERED = {"input": "eigenvectors", "layers": 3, "subband_size": 5}
CASES = {
    "channel": (uniform_scheme, (13, 5), 33, {}),
    "2046 bits": (uniform_scheme, (24, 8), 2046, {"batch": 1}),
    "a window that wraps": (clustered_scheme, (48, 8), 9, {"first_tap": -3, "taps": 12}),
    "40 taps in a fixed batch": (clustered_scheme, (50, 6), 60, {"taps": 40, "batch": 3}),
    "layers": (uniform_scheme, (24, 8), 66, LAYERED),
    "learned layers": (clustered_scheme, (24, 6), 3, LAYERED | {"batch": 2}),
}


def case(name):
    make, shape, bits, options = CASES[name]
    return Codebook(make(*shape, bits, **options), b"")


class NetworkSuite:
    frames = 40

    @pytest.mark.parametrize("name", CASES)
    def test_a_network_matches_the_reference(self, open_ue, name):
        ue = open_ue(case(name))
        scheme, h = ue.codebook.scheme, multipath(self.frames, *ue.frame_shape)
        h[::2] += 1e-5 * noise(h[::2].shape)
        h[0, :, 0], h[1, :7] = 0, 0  # a dead antenna, and an empty subband
        assert_matches_reference(ue, h)
        assert_matches_reference(ue, h, to_ints(ue.encode_batch(h.astype(complex) * 1e-200)))
        several = ue_frames(self.frames, 4, *ue.frame_shape)
        assert_matches_reference(ue, several[:3])
        for rank in range(1, ue.rank + 1):
            reports = ue.report_batch(several, rank=rank)
            assert {*reports.bits} == {rank * scheme.fewest_bits}
            assert scheme.regret(several, reports.fields, [0] * rank).max() <= TIE
        several[1, 2, 3, 4] = np.nan
        with pytest.raises(UnusableFrameError, match="Sample 1 holds NaN"):
            ue.report_batch(several, rank=ue.rank)
        with pytest.raises(CbedgeError, match="imported"):
            ue.track()

    def test_a_network_has_ranks_and_a_cqi(self, open_ue):
        ue, h = open_ue(case("layers")), ue_frames(2, 4, 24, 8)
        bs, snrs = BS(ue.codebook), [-20, 40]
        noise_power = [noise_power_at(h[n, None], snr)[0] for n, snr in enumerate(snrs)]
        chosen = ue.report_batch(h, noise_power=noise_power)
        for n, snr in enumerate(snrs):
            fixed = [ue.report(h[n], rank=r, noise_power=noise_power[n]) for r in (1, 2, 3)]
            assert chosen[n] == fixed[mmse_rate(h[[n] * 3], bs.precoder_batch(fixed), snr).argmax()]
        assert chosen.rank[1] == 3
        assert chosen.cqi[0] < chosen.cqi[1]
        assert ue.report(h[1], bits=150, noise_power=noise_power[1]).bits == 132
        w = bs.precoder(chosen[1]).swapaxes(0, 1)
        assert np.abs(w @ w.conj().swapaxes(1, 2) - np.eye(3)).max() < 1e-5
