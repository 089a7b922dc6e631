import numpy as np
import pytest

from cbedge.runtime import CbedgeError, Predictor, UnusableFrameError
from tests.moving import DRIVING, WALKING, moving, with_jumps
from tests.synthetic import noise

SHAPE = (2, 48, 16)


def predicted(h, ahead, array=None, reference=False, noise_power=None):
    predictor = Predictor(ahead, array, reference)
    return np.array([predictor.predict(frame, noise_power) for frame in h])


def likeness(guesses, h, ahead, first=10):
    """The mean squared cosine on each subcarrier, which no common phase or timing changes."""
    a, b = guesses[first : len(h) - ahead].astype(complex), h[first + ahead :].astype(complex)
    products = np.abs((a.conj() * b).sum((1, 3))) ** 2
    powers = (np.abs(a) ** 2).sum((1, 3)) * (np.abs(b) ** 2).sum((1, 3))
    return (products / (powers + 1e-300)).sum() / b.any((1, 3)).sum()


@pytest.mark.parametrize(
    ("shape", "array", "ahead"),
    [
        ((4, 52, 32), "2p,8h,2v", 1),
        ((3, 47, 32), "8h,2v,2p", 3),
        ((1, 130, 20), None, 0),
        ((2, 17, 5), None, 2),
        ((1, 1, 4), None, 1),
    ],
    ids=str,
)
def test_the_kernel_matches_reference(shape, array, ahead):
    h = 1e-5 * with_jumps(moving(24, 0.1, 3, shape) + 0.1 * noise((24, *shape)))
    h[:, :, 2:3] = 0
    h[15] = 0
    predictors = Predictor(ahead, array), Predictor(ahead, array, reference=True)
    for frame in h:
        if not frame.any():
            for predictor in predictors:
                predictor.skip()
            continue
        ours, expected = (predictor.predict(frame) for predictor in predictors)
        assert np.linalg.norm(ours - expected) < 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("jumps", [False, True])
def test_it_foretells_a_driving_ue(jumps):
    h = moving(40, DRIVING, shape=SHAPE)
    seen = h + 0.2 * noise(h.shape)
    seen = with_jumps(seen) if jumps else seen
    assert likeness(seen, h, 1) < 0.7 < 0.9 < likeness(predicted(seen, 1), h, 1)


@pytest.mark.parametrize("noise_power", [None, 1.0])
def test_it_cleans_a_noisy_estimate_and_keeps_its_scale(noise_power):
    h = moving(30, shape=SHAPE)
    seen = h + noise(h.shape) / np.float32(np.sqrt(2))
    cleaned = predicted(seen, 0, noise_power=noise_power)
    assert likeness(seen, h, 0) < 0.6 < 0.8 < likeness(cleaned, h, 0)
    assert np.linalg.norm(cleaned[10:]) == pytest.approx(np.linalg.norm(h[10:]), rel=0.15)


def test_a_noise_power_that_the_frames_do_not_have_takes_nothing_away():
    h = moving(20, shape=SHAPE)
    assert likeness(predicted(h, 0, noise_power=100.0), h, 0, first=0) > 0.99


def awkward_runs(seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 4), rng.choice([1, 3, 12, 52, 100]), rng.choice([2, 4, 8, 32]))
    still = np.repeat(noise((1, *shape), seed), 30, 0)
    hopping = moving(30, seed=seed, shape=shape)
    hopping[::2, :, : shape[1] // 2] = 0
    return {
        "any speed": moving(30, rng.choice([0, WALKING, DRIVING, 2.3]), seed, shape),
        "noisy": moving(30, 0.1, seed, shape) + 0.3 * noise((30, *shape), seed),
        "paths everywhere": still,
        "a random walk": still + 0.3 * noise(still.shape, seed + 1).cumsum(0),
        "unrelated": np.concatenate([moving(1, seed=seed + n, shape=shape) for n in range(30)]),
        "steps": np.concatenate([moving(6, seed=seed + n, shape=shape) for n in range(5)]),
        "hopping": hopping,
    }


@pytest.mark.parametrize("seed", range(12))
def test_it_is_never_clearly_worse_than_the_last_frame(seed):
    for name, h in awkward_runs(seed).items():
        for ahead in (0, 1, 4):
            ours, kept = (likeness(g, h, ahead, 0) for g in (predicted(with_jumps(h), ahead), h))
            # What it takes out of a noisy frame is no loss, though the frame here is the truth.
            assert ours > kept - (0.2 if name == "noisy" and not ahead else 0.04), (name, ahead)


def test_unused_subcarriers_stay_empty():
    h = moving(15, DRIVING, shape=SHAPE)
    h[:, :, :6] = 1e-3 * noise(h[:, :, :6].shape)
    assert not predicted(h, 1)[:, :, :6].any()


def test_a_blank_frame_lets_its_time_pass():
    h, predictor = moving(30, DRIVING, shape=SHAPE), Predictor(1)
    for frame in h[:27]:
        predictor.predict(frame)
    with pytest.raises(UnusableFrameError):
        predictor.predict(np.full_like(h[27], np.nan))
    assert likeness(predictor.predict(h[28])[None], h[29:], 0, 0) > 0.9


@pytest.mark.parametrize("scale", [1e-150, 1e-20, 1e20, 1e150])
def test_any_scale_gives_the_same_prediction(scale):
    h = moving(12, DRIVING, shape=SHAPE).astype(complex)
    np.testing.assert_allclose(predicted(h * scale, 1) / scale, predicted(h, 1), atol=0.02)


@pytest.mark.parametrize("ahead", [-1, 17, 1.5, None])
def test_a_bad_horizon_is_refused(ahead):
    with pytest.raises(CbedgeError, match="ahead must be from 0 to 16"):
        Predictor(ahead)
