"""The one suite that holds every back end to the NumPy reference.

A test module subclasses `BackendSuite` and gives it an `open_ue(codebook)` fixture.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cbedge.runtime import BS, UnusableFrameError, mmse_rate
from cbedge.runtime.metrics import noise_power_at
from cbedge.runtime.packing import to_ints
from cbedge.runtime.schemes import TIE
from tests.moving import follow, late_sgcs, moving, moving_codebook
from tests.synthetic import (
    DESIGNED,
    OTHER_BITS,
    as_fields,
    multipath,
    noise,
    synthetic_codebook,
    ue_frames,
)

SHAPES = [(1024, 32), (624, 16), (257, 32), (3276, 64), (52, 4), (130, 48), (13, 5), (2, 1)]


def assert_matches_reference(ue, h, indices=None):
    if indices is None:
        indices = [ue.encode(frame) for frame in h]
        assert all(type(index) is int and 0 <= index < 2**ue.bits for index in indices)
    scheme = ue.codebook.scheme
    assert scheme.regret(h, as_fields(scheme, indices)).max() <= TIE


def assert_reports_match(ue, h, rank, bits=None):
    scheme, reports = ue.codebook.scheme, ue.report_batch(h, rank=rank, bits=bits)
    widths = scheme.report_widths(rank, bits or ue.bits)
    assert {(each.rank, each.bits) for each in reports} == {(rank, bits or ue.bits)}
    assert not (reports.fields >> widths.ravel()).any()
    assert scheme.regret(h, reports.fields, widths).max() <= TIE


class BackendSuite:
    frames = 24  # per check; an emulated back end takes fewer

    @pytest.fixture(params=DESIGNED)
    def kind(self, request):
        return request.param

    @pytest.fixture
    def ue(self, open_ue, kind):
        return open_ue(synthetic_codebook(kind, 48, 8))

    @pytest.fixture
    def h(self):
        return multipath(self.frames, 48, 8, seed=5)

    def test_a_bs_follows_its_tracked_reports(self, open_ue):
        ue, h = open_ue(moving_codebook()), moving(16)
        precoders, in_step = follow(ue, BS(ue.codebook), h, rank=2, bits=40)
        fresh = BS(ue.codebook).precoder_batch(ue.report_batch(h, rank=2, bits=40))
        assert in_step.all()
        assert late_sgcs(h, precoders) > late_sgcs(h, fresh) + 0.05

    @pytest.mark.parametrize("shape", SHAPES, ids=str)
    def test_matches_reference(self, open_ue, kind, shape):
        ue = open_ue(synthetic_codebook(kind, *shape))
        h = multipath(self.frames, *shape, seed=1)
        h[::3] += noise(h[::3].shape) * 1e-5
        h[-1] = noise(shape)
        assert_matches_reference(ue, h)

    @pytest.mark.parametrize(("kind", "bits"), [(k, n) for k in DESIGNED for n in OTHER_BITS[k]])
    def test_any_codebook_size(self, open_ue, kind, bits):
        ue = open_ue(synthetic_codebook(kind, 32, 16, bits))
        assert_matches_reference(ue, multipath(self.frames, 32, 16, seed=2))

    @pytest.mark.parametrize("shape", [(2, 48, 8), (4, 52, 32), (3, 13, 5), (16, 48, 8)], ids=str)
    def test_several_antennas_at_each_rank(self, open_ue, kind, shape):
        ue = open_ue(synthetic_codebook(kind, *shape[1:]))
        h = ue_frames(self.frames // 2, *shape)
        h[-1] = noise(shape)
        assert_matches_reference(ue, h)
        for rank in range(2, min(ue.rank, shape[0]) + 1):
            assert_reports_match(ue, h, rank)

    @pytest.mark.parametrize("kind", ["stages", "layers"])
    def test_shorter_reports(self, ue, h):
        several = ue_frames(self.frames // 2, 4, 48, 8)
        for bits in (6, 8, 21, 55):
            assert_reports_match(ue, h, 1, bits)
            assert_reports_match(ue, several, min(ue.rank, bits // 6), bits)

    @pytest.mark.parametrize("kind", ["layers"])
    def test_the_ue_takes_the_rank_with_the_greatest_rate(self, ue):
        h, bs = ue_frames(4, 4, 48, 8), BS(ue.codebook)
        snrs = [-20, 0, 15, 40]
        noise_power = [noise_power_at(h[n, None], snr)[0] for n, snr in enumerate(snrs)]
        chosen = ue.report_batch(h, noise_power=noise_power)
        for n, snr in enumerate(snrs):
            fixed = [ue.report(h[n], rank=r, noise_power=noise_power[n]) for r in (1, 2, 3, 4)]
            rates = mmse_rate(h[[n] * 4], bs.precoder_batch(fixed), snr)
            assert chosen[n] == fixed[rates.argmax()]
        assert chosen[3] == ue.report(h[3], noise_power=noise_power[3])
        assert chosen.rank[0] == 1 < chosen.rank[3]

    def test_awkward_frames_of_several_antennas(self, ue):
        h = ue_frames(5, 4, 48, 8)
        h[0, 1] = 0  # a dead antenna
        h[1] = h[1, :1, :1]  # of rank 1
        h[2] = np.eye(4, 8)[:, None]  # four equal eigenvalues
        h[3, :, :7], h[3, :, 24] = 0, 0
        reports = ue.report_batch(h, rank=ue.rank)
        w = BS(ue.codebook).precoder_batch(reports).swapaxes(1, 2)
        assert np.abs(w @ w.conj().swapaxes(2, 3) - np.eye(ue.rank)).max() < 1e-5
        assert_reports_match(ue, h[[0, 1, 3]], ue.rank)
        for scale in (1e-200, 1e-14, 1e25):
            scaled = h[4:].astype(complex) * scale
            assert_matches_reference(ue, h[4:], ue.encode_batch(scaled))
        h[4, 3, 47, 7] = np.nan
        with pytest.raises(UnusableFrameError, match="Sample 4"):
            ue.report_batch(h, rank=ue.rank)

    def test_batch_equals_single_frames(self, ue, h):
        indices = ue.encode_batch(h)
        assert to_ints(indices) == [ue.encode(frame) for frame in h]
        assert len(ue.encode_batch(h[:0])) == 0

    def test_memory_layout_and_width_do_not_matter(self, ue, h):
        read_only = h.copy()
        read_only.flags.writeable = False
        unaligned = np.frombuffer(b"\0" + h.tobytes(), np.complex64, offset=1).reshape(h.shape)
        strided = np.repeat(h, 2, axis=2)[:, :, ::2]
        expected = ue.encode_batch(h)
        fortran = np.asfortranarray(h)
        for same in (fortran, strided, h.astype(complex), h.astype(">c8"), read_only, unaligned):
            assert ue.encode(same[0]) == to_ints(expected)[0]
            np.testing.assert_array_equal(ue.encode_batch(same[:2]), expected[:2])

    @pytest.mark.parametrize("scale", [1e-200, 1e-25, 1e-9, 1e6, 1e25, 1e200])
    def test_scale_does_not_matter(self, ue, h, scale):
        scaled = h.astype(complex) * scale
        assert_matches_reference(ue, h, map(ue.encode, scaled))
        assert_matches_reference(ue, h, ue.encode_batch(scaled))

    @pytest.mark.parametrize("residue", [0, 1e-13])
    def test_guard_bands_and_a_dc_null(self, ue, h, residue):
        empty = [0, 1, 2, 3, 24, 45, 46, 47]
        h[:, empty] = residue * noise(h[:, empty].shape)
        assert_matches_reference(ue, h)

    @pytest.mark.parametrize("rx", [1, 3])
    @pytest.mark.parametrize("kind", ["gain", "stages", "layers"])
    def test_a_noise_floor_or_a_filler_on_unused_subcarriers_changes_no_report(self, ue, rx):
        h = ue_frames(6, rx, 48, 8)
        h /= np.sqrt((abs(h) ** 2).sum((1, 3), keepdims=True) / (8 * rx))
        first = np.array([2, 9, 30, 21, 5, 12])[:, None]
        used = ((np.arange(48) - first) % 48 < 13)[:, None, :, None]
        floors = np.array([1e-4, 1e-3, 1e-2, 0.07, 0.07, 0])[:, None, None, None]
        received = np.where(used, h, floors * noise(h.shape)).astype(np.complex64)
        received[5] = np.where(used[5], h[5], 3000 + 500j)
        scheme, rank = ue.codebook.scheme, min(rx, ue.rank)
        fields = ue.report_batch(received, rank=rank).fields
        assert scheme.regret(h * used, fields, scheme.report_widths(rank, ue.bits)).max() <= TIE
        frames = received if rx > 1 else received[:, 0]
        assert_matches_reference(ue, h * used, [ue.encode(frame) for frame in frames])

    @pytest.mark.parametrize("rx", [1, 3])
    def test_a_faint_part_of_the_band_still_counts(self, ue, rx):
        h = ue_frames(2, rx, 48, 8)
        h[:, :, 10:40] *= 1e-3
        assert_matches_reference(ue, h)

    def test_a_frame_with_no_energy_in_the_delay_window(self, ue):
        late = np.outer(1j ** np.arange(48), np.ones(8))  # tap 36
        faint_inside = late + 1e-2 * multipath(1, 48, 8)[0] * 1e5
        assert_matches_reference(ue, np.array([late, faint_inside], np.complex64))

    @pytest.mark.parametrize("fault", [np.nan, np.inf, complex(0, -np.inf)])
    def test_a_non_finite_frame_has_no_index(self, ue, h, fault):
        for place in [(0, 0), (47, 7), (20, 3)]:
            bad = h[:2].copy()
            bad[1][place] = fault
            with pytest.raises(UnusableFrameError, match="NaN or infinity"):
                ue.encode(bad[1])
        with pytest.raises(UnusableFrameError, match="Sample 1"):
            ue.encode_batch(bad)
        assert_matches_reference(ue, h[:2])

    def test_a_blank_frame_has_no_index(self, ue, h):
        with pytest.raises(UnusableFrameError, match="all zeros"):
            ue.encode(0 * h[0])

    def test_threads_may_share_a_ue(self, ue, h):
        expected = to_ints(ue.encode_batch(h))
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(ue.encode, h)) == expected

    def test_two_ues_do_not_disturb_each_other(self, open_ue, kind, ue, h):
        other = open_ue(synthetic_codebook(kind, 48, 8, seed=9))
        for frame in h[:3]:
            assert_matches_reference(ue, frame[None])
            assert_matches_reference(other, frame[None])
        other.close()
        assert_matches_reference(ue, h[:2])
