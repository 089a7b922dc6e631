"""The one suite that holds every back end to the NumPy reference.

A test module subclasses `BackendSuite` and gives it an `open_ue(codebook)` fixture.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cbedge.runtime import UnusableFrameError
from cbedge.runtime.packing import to_ints
from cbedge.runtime.schemes import KINDS, TIE
from tests.synthetic import (
    OTHER_BITS,
    as_fields,
    multipath,
    noise,
    synthetic_codebook,
)

SHAPES = [(1024, 32), (624, 16), (257, 32), (3276, 64), (52, 4), (130, 48), (13, 5), (2, 1)]


def assert_matches_reference(ue, h, indices=None):
    if indices is None:
        indices = [ue.encode(frame) for frame in h]
        assert all(type(index) is int and 0 <= index < 2**ue.bits for index in indices)
    scheme = ue.codebook.scheme
    assert scheme.regret(h, as_fields(scheme, indices)).max() <= TIE


class BackendSuite:
    frames = 24  # per check; an emulated back end takes fewer

    @pytest.fixture(params=KINDS)
    def kind(self, request):
        return request.param

    @pytest.fixture
    def ue(self, open_ue, kind):
        return open_ue(synthetic_codebook(kind, 48, 8))

    @pytest.fixture
    def h(self):
        return multipath(self.frames, 48, 8, seed=5)

    @pytest.mark.parametrize("shape", SHAPES, ids=str)
    def test_matches_reference(self, open_ue, kind, shape):
        ue = open_ue(synthetic_codebook(kind, *shape))
        h = multipath(self.frames, *shape, seed=1)
        h[::3] += noise(h[::3].shape) * 1e-5
        h[-1] = noise(shape)
        assert_matches_reference(ue, h)

    @pytest.mark.parametrize(("kind", "bits"), [(k, n) for k in KINDS for n in OTHER_BITS[k]])
    def test_any_codebook_size(self, open_ue, kind, bits):
        ue = open_ue(synthetic_codebook(kind, 32, 16, bits))
        assert_matches_reference(ue, multipath(self.frames, 32, 16, seed=2))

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
