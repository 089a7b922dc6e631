"""UEs that move, and a tracker and a follower that run in step."""

from collections import deque
from functools import cache

import numpy as np

from cbedge.codebooks import design
from cbedge.runtime import layer_sgcs
from tests.synthetic import noise

SUBCARRIERS, ANTENNAS, BITS = 24, 16, 62
WALKING, DRIVING = 0.02, 0.25  # the greatest Doppler shift, in turns a frame


def moving(slots, doppler=WALKING, seed=0, shape=(2, SUBCARRIERS, ANTENNAS), paths=8):
    """One UE's (slot, rx, subcarrier, antenna), at a mean power near 1."""
    rng, (rx, subcarriers, antennas) = np.random.default_rng(seed), shape
    delays, directions, arrivals = rng.uniform(size=(3, paths, 1))
    band = np.exp(-2j * np.pi * 5 * delays * np.arange(subcarriers) / subcarriers)
    array = np.exp(1j * np.pi * directions * np.arange(antennas))
    turns = np.exp(2j * np.pi * doppler * np.cos(np.pi * arrivals) * np.arange(slots))
    gains = noise((paths, rx), seed + 1) * 0.8 ** np.arange(paths)[:, None] / 2.3
    each = np.einsum("pr,pf,pa->prfa", gains, band, array)
    return np.tensordot(turns.T, each, 1).astype(np.complex64)


def with_jumps(h, seed=0):
    """A random common gain, phase and timing on each frame."""
    gain, phase, delay = np.random.default_rng(seed).uniform(-1, 1, (3, len(h), 1, 1, 1))
    band = np.arange(h.shape[2])[:, None] / h.shape[2]
    return (h * 2**gain * np.exp(2j * np.pi * (phase + 2 * delay * band))).astype(np.complex64)


@cache
def moving_codebook(bits=BITS, rank=2):
    return design(np.concatenate([moving(1, seed=1000 + n) for n in range(600)]), bits, rank=rank)


def follow(ue, bs, h, ahead=1, arrives=None, ack_delay=2, **asked):
    """Each frame's precoder at the BS, and whether that was in step."""
    tracker, follower, acknowledgements = ue.track(ahead), bs.track(), deque()
    w, precoders, in_step = follower.current(), [], []
    for slot, frame in enumerate(h):
        report = tracker.report(frame, **asked)
        arrived = arrives is None or arrives[slot]
        w = follower.precoder(report) if arrived else w
        precoders.append(w)
        in_step.append(arrived and follower.in_step)
        acknowledgements.append(follower.acknowledgement)
        if ack_delay is not None and len(acknowledgements) > ack_delay:
            tracker.acknowledge(acknowledgements.popleft())
    return precoders, np.array(in_step)


def late_sgcs(h, precoders, ahead=1):
    """The mean over the layers and frames, once ten reports have passed."""
    return layer_sgcs(h[10 + ahead :], np.array(precoders[10 : len(h) - ahead])).mean()
