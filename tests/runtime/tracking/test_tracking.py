from dataclasses import replace

import numpy as np
import pytest

from cbedge.runtime import (
    BS,
    UE,
    CbedgeError,
    Predictor,
    Report,
    UnusableFrameError,
    layer_sgcs,
    mmse_rate,
)
from cbedge.runtime.adaptation import adapt
from cbedge.runtime.backends.cpu.refine import best_words
from cbedge.runtime.metrics import noise_power_at, orthonormal, outside
from cbedge.runtime.report import SEQUENCES
from cbedge.runtime.schemes.refine import further_words
from cbedge.runtime.tracking.chain import MOST_UNCONFIRMED
from cbedge.runtime.tracking.payload import Coder
from cbedge.runtime.tracking.steps import step_scheme
from tests.in_step import check, record
from tests.moving import BITS, DRIVING, follow, late_sgcs, moving, moving_codebook, with_jumps
from tests.synthetic import noise, synthetic_codebook


@pytest.fixture(scope="module")
def ue():
    return UE(moving_codebook(), "cpu")


@pytest.fixture(scope="module")
def bs():
    return BS(moving_codebook())


def fresh_sgcs(ue, bs, h, **asked):
    predictor = Predictor(1)
    return late_sgcs(h, [bs.precoder(ue.report(predictor.predict(f), **asked)) for f in h])


def assert_orthonormal(w):
    gram = np.einsum("lfa,mfa->flm", w.conj(), w)
    np.testing.assert_allclose(gram, np.broadcast_to(np.eye(len(w)), gram.shape), atol=1e-4)


@pytest.mark.parametrize("earlier", [0, 2])
@pytest.mark.parametrize("bits", [9, 40])
def test_the_search_from_a_sum_matches_reference(earlier, bits):
    scheme = step_scheme(synthetic_codebook("stages", 26, 8).scheme)
    coder, shape = Coder(scheme, unsent=1), (30, scheme.subbands, 8)
    w = orthonormal(noise((30, earlier, *shape[1:]), 1))
    x, first = 2 * noise(shape, 2), np.arange(30)
    e = outside(w, x + noise(shape, 3)) / 100
    expected = further_words(scheme, e.astype(complex), w, coder.widths(bits), first, x)
    aims = np.concatenate([e[:, None], w, x[:, None]], 1)
    found = [best_words(aim, n, coder.widths(bits), coder.tables) for n, aim in enumerate(aims)]
    assert expected[:, 1].all()
    assert (np.array(found) == expected).all(1).sum() >= 29  # a tie may part them


@pytest.mark.parametrize(("rank", "bits"), [(1, 20), (1, 31), (2, 62)])
def test_a_walking_ue_gains_much_and_a_driving_one_loses_nothing(ue, bs, rank, bits):
    for doppler, least_gain in ((0.02, 0.04), (DRIVING, -0.01), (1.7, -0.01)):
        runs = [with_jumps(moving(40, doppler, seed)) for seed in range(4)]
        tracked = [late_sgcs(h, follow(ue, bs, h, rank=rank, bits=bits)[0]) for h in runs]
        fresh = [fresh_sgcs(ue, bs, h, rank=rank, bits=bits) for h in runs]
        assert np.mean(tracked) > np.mean(fresh) + least_gain


@pytest.mark.parametrize(("bits", "rank"), [(13, 1), (13, 2), (17, 1)])
def test_the_smallest_codebooks_track(bits, rank):
    ue, bs, h = (
        UE(moving_codebook(bits, rank), "cpu"),
        BS(moving_codebook(bits, rank)),
        moving(40, 0.005),
    )
    precoders, in_step = follow(ue, bs, h, rank=rank)
    assert in_step.all()
    assert late_sgcs(h, precoders) > fresh_sgcs(ue, bs, h, rank=rank) + (
        0.03 if rank == 1 else -0.01
    )


def test_a_ue_with_one_antenna_on_a_grid_of_its_own(bs):
    h = moving(30, shape=(1, 48, 16))
    ue = UE(moving_codebook(), "cpu", subcarriers=48)
    fine, coarse = (follow(ue, each, h[:, 0])[0] for each in (BS(bs.codebook, 48), bs))
    assert late_sgcs(h, fine) > 0.93
    np.testing.assert_array_equal(np.array(fine)[:, :, ::6], np.array(coarse)[:, :, ::3])


@pytest.mark.parametrize("seed", range(12))
def test_no_mishap_ever_gives_a_wrong_precoder(ue, bs, seed):
    """Reports and acknowledgements are lost, late and repeated, and both ends restart."""
    rng = np.random.default_rng(seed)
    tracker, follower, witness = ue.track(1), bs.track(), bs.track()
    truth, to_bs, to_ue, last, in_step = {}, [], [], None, []
    for slot, frame in enumerate(moving(150, rng.choice([0.01, 0.1]), seed)):
        if rng.random() < 0.02:
            tracker = ue.track(1)
        if rng.random() < 0.02:
            follower, last = bs.track(), None
        if rng.random() < 0.05:
            with pytest.raises(UnusableFrameError):
                tracker.report(0 * frame)
        report = tracker.report(
            frame, rank=1 + (slot // 7 % 3 == 0), bits=int(rng.integers(21, 63))
        )
        assert report.index >> report.bits == 0
        truth[report.sequence] = witness.precoder(report)
        assert witness.in_step
        assert_orthonormal(truth[report.sequence])
        to_bs += [
            (slot + rng.choice([0, 0, 0, 0, 0, 2]), report)
            for _ in range(rng.choice(3, p=[0.1, 0.8, 0.1]))
        ]
        for report in [each for due, each in to_bs if due == slot]:
            w = follower.precoder(report)
            heard, held = follower.acknowledgement
            last = truth[held] if held is not None else w if last is None else last
            np.testing.assert_array_equal(w, last)
            assert follower.in_step == (heard == held)
            in_step.append(follower.in_step)
        if seed % 3 and rng.random() < 0.8:
            to_ue.append((slot + rng.integers(1, 4), follower.acknowledgement))
        for acknowledgement in [each for due, each in to_ue if due == slot]:
            tracker.acknowledge(acknowledgement)
    assert np.mean(in_step) > (0.45 if seed % 3 else 0.15)


@pytest.mark.parametrize(
    ("ack_delay", "most"),
    [(0, 1), (2, 3), (30, MOST_UNCONFIRMED + 2), (None, MOST_UNCONFIRMED + 2)],
)
def test_a_loss_heals_in_time_and_meanwhile_the_last_precoder_stays(ue, bs, ack_delay, most):
    precoders, in_step = follow(
        ue, bs, moving(50), arrives=np.arange(50) != 22, ack_delay=ack_delay, bits=31
    )
    stale = np.flatnonzero(~in_step)
    assert stale[0] == 22
    assert len(stale) == stale[-1] - 21 <= most
    for slot in stale:
        np.testing.assert_array_equal(precoders[slot], precoders[21])


def test_with_no_acknowledgements_the_routine_fresh_starts_hardly_show(ue, bs):
    h = moving(60, 0.005)
    precoders, in_step = follow(ue, bs, h, ack_delay=None, bits=31)
    scores = layer_sgcs(h[11:], np.array(precoders[10:-1]))
    fresh = fresh_sgcs(ue, bs, h, bits=31)
    assert in_step.all()
    assert scores.min() > (fresh + scores.max()) / 2


def test_a_report_that_overtook_its_base_is_decoded_when_that_comes(ue, bs):
    tracker, follower, witness = ue.track(), bs.track(), bs.track()
    reports = [tracker.report(frame, bits=31) for frame in moving(6)]
    expected = [witness.precoder(report) for report in reports]
    steps = []
    for number in (0, 1, 3, 4, 2, 2, 0):
        w = follower.precoder(reports[number])
        steps.append(follower.in_step)
    assert steps == [True, True, False, False, True, True, True]
    np.testing.assert_array_equal(w, expected[4])


def test_a_restart_whose_first_reports_are_lost_is_not_taken_for_the_run_before(ue, bs):
    follower, h = bs.track(), moving(6)
    before, after = (
        [tracker.report(f, bits=31) for f in h] for tracker in (ue.track(), ue.track())
    )
    kept = [follower.precoder(report) for report in before[:3]][-1]
    np.testing.assert_array_equal(follower.precoder(after[3]), kept)
    assert not follower.in_step


def test_sequence_numbers_count_and_wrap_round(ue, bs, monkeypatch):
    monkeypatch.setattr("secrets.randbelow", lambda limit: limit - 12)
    tracker = ue.track()
    assert [tracker.report(f).sequence for f in moving(14)] == [
        *range(SEQUENCES - 12, SEQUENCES),
        0,
        1,
    ]
    in_step = follow(ue, bs, moving(30), arrives=np.arange(30) != 10, bits=31)[1]
    assert in_step.sum() >= 26


def test_the_rank_and_cqi_are_for_what_the_bs_decodes(ue, bs):
    h, ranks = moving(30), set()
    for snr in (-15, 15):
        tracker, follower, noise_power = ue.track(), bs.track(), noise_power_at(h, snr).mean()
        for frame in h:
            report = tracker.report(frame, noise_power=noise_power)
            w = follower.precoder(report)
            cqi = adapt(frame[None], w[None, None], np.array([noise_power]))[1]
            assert len(w) == report.rank
            assert abs(report.cqi - cqi.item()) <= 1  # the UE has taken noise out of the frame
        ranks.add(report.rank)
        fresh = bs.precoder(ue.report(frame, noise_power=noise_power))
        assert mmse_rate(frame[None], w[None], snr) > mmse_rate(frame[None], fresh[None], snr)
    assert ranks == {1, 2}


def test_degenerate_frames_keep_the_layers_finite_and_orthonormal(ue, bs):
    h = moving(60, 0)
    h[:20, 1] = h[:20, 0]
    h[20:40] = 1
    h[40:, :, 3:] = 0
    for w in follow(ue, bs, h, rank=2)[0]:
        assert_orthonormal(w)


@pytest.mark.parametrize("seed", range(3))
def test_any_bits_leave_a_sound_precoder(bs, seed):
    rng, follower, decoded = np.random.default_rng(seed), bs.track(), 0
    for sequence in range(400):
        bits = int(rng.integers(21, BITS + 1))
        report = Report(int(rng.integers(1 << bits)), bits, int(rng.integers(1, 3)), None, sequence)
        assert_orthonormal(follower.precoder(report))
        decoded += follower.in_step
    assert decoded > 200


def test_bad_requests_are_refused(ue, bs):
    (frame,), small = moving(1), synthetic_codebook("gain", 24, 16)
    report, fewest = ue.track().report(frame), ue.codebook.scheme.fewest_bits
    refusals = {
        "beyond 12 bits": lambda: UE(small, "reference").track(),
        "Tracking needs": lambda: BS(small).track(),
        "when it tracks": lambda: ue.track().report(frame, rank=2, bits=2 * fewest),
        "as many UE antennas": lambda: ue.track().report(frame[0], rank=2),
        "must be positive": lambda: ue.track().report(frame, noise_power=0.0),
        "Got shape": lambda: ue.track().report(frame[:, 1:]),
        "acknowledgement, not": lambda: ue.track().acknowledge(7),
        r"BS\.track": lambda: bs.precoder(report),
        r"BS\.precoder": lambda: bs.track().precoder(ue.report(frame)),
        "A sequence is": lambda: bs.track().precoder(replace(report, sequence=-1)),
        "out of range": lambda: bs.track().precoder(replace(report, index=1 << BITS)),
    }
    for words, call in refusals.items():
        with pytest.raises(CbedgeError, match=words):
            call()


def test_both_ends_agree_bit_for_bit_over_a_long_run(tmp_path):
    record(2000, tmp_path / "run.npz")
    check(tmp_path / "run.npz")
