"""How often the stream check is wrong: false alarms on correct streams, and slips that it misses.

    python -m tests.trials.alarms site.cbk test.npy --streams 250

A stream's UE stands, or moves, or is a new one in each frame. With a file of (sample, slot, rx,
subcarrier, antenna) it moves as the file has it, and otherwise each delay-angle cell gets a Doppler
shift. Half of the streams have noise, and half a random phase and gain on each frame.
"""

import argparse
import logging
from collections import Counter

import numpy as np
from scipy.fft import fft2, ifft2

from cbedge.runtime import BS, UE, layer_sgcs
from cbedge.runtime.errors import MisreadError
from cbedge.runtime.frames import with_rx
from cbedge.runtime.link.raw_frames import PLAIN, raw_format
from cbedge.runtime.link.stream_check import StreamCheck
from cbedge.runtime.link.watcher import BURST_FRAMES, OPENING_FRAMES, RAW_PERIOD

KINDS = ("standing", "moving", "changing")
FRAMES, DEADLINE, COSTLY = 280, 200, 0.8


def stream(channels, kind, rng):
    """complex64 (frame, rx, subcarrier, antenna)."""
    slots = channels if channels.ndim == 5 else with_rx(channels)[:, None]
    own = np.array(slots[rng.integers(len(slots))])
    if kind == "changing":
        h = slots[rng.integers(len(slots), size=FRAMES), 0]
    elif kind == "standing" or len(own) > 1:
        there_and_back = np.concatenate([own, own[::-1]]) if kind == "moving" else own[:1]
        h = there_and_back[np.arange(FRAMES) % len(there_and_back)]
    else:
        # On a finer grid than the DFT's, which would make the channel periodic in band and array.
        grid = 2 * np.array(own.shape[-2:])
        radians = rng.choice([0.03, 0.3, 2]) * np.cos(rng.uniform(0, np.pi, grid))
        turns = np.exp(1j * radians).astype(np.complex64) * np.ones((FRAMES, 1, 1, 1), np.float32)
        h = ifft2(fft2(own, grid) * turns.cumprod(0))[..., : own.shape[-2], : own.shape[-1]]
    h = h.astype(np.complex64, order="C")
    if rng.random() < 0.5:
        level = np.sqrt(np.mean(np.abs(h) ** 2, (1, 2, 3), keepdims=True) / 2)
        parts = rng.standard_normal((*h.shape, 2), np.float32)
        h += level * 10 ** (-rng.uniform(10, 30) / 20) * parts.view(np.complex64)[..., 0]
    if rng.random() < 0.5:
        h *= np.exp(rng.normal(size=(FRAMES, 1, 1, 1, 2)) @ [0.2, 3j]).astype(np.complex64)
    return h


def first_alarm(ue, stored, form):
    """(frame, message) or None, from the bursts that a `Watcher` takes of a fast stream."""
    check, frames = StreamCheck(ue, raw=True), len(stored) // form.nbytes
    last_opening = OPENING_FRAMES - BURST_FRAMES
    starts = [*range(0, last_opening, BURST_FRAMES), *range(last_opening, frames, RAW_PERIOD)]
    said = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: said.append(record.getMessage())
    logging.getLogger("cbedge").addHandler(handler)
    try:
        for first in starts:
            end = min(first + BURST_FRAMES, frames)
            try:
                check.look(stored[first * form.nbytes : end * form.nbytes], form, first)
            except MisreadError as error:
                said.append(str(error))
            if said:
                return end, said[0]
        return None
    finally:
        logging.getLogger("cbedge").removeHandler(handler)


def kept_share(ue, h, slipped, form):
    """Of the SGCS, for the last frames, each against the nearer of the two that it came from."""
    read = form.frames(slipped[: len(slipped) // form.nbytes * form.nbytes])[-16:]
    if not np.isfinite(read).all():
        return 0
    bs, edges = BS(ue.codebook), getattr(ue.codebook.scheme, "subband_edges", None)
    true = h[-17:]

    def score(frames, basis):
        return layer_sgcs(frames, bs.precoder_batch(ue.encode_batch(basis)), edges).mean()

    return max(score(true[:-1], read), score(true[1:], read)) / score(true, true)


def trial(ue, channels, streams, seed=0, say=print):
    counts, delays = Counter(), []
    for number in range(streams):
        rng, kind = np.random.default_rng([seed, number]), KINDS[number % len(KINDS)]
        h = stream(channels, kind, rng)
        form, stored = raw_format(ue.frame_shape, PLAIN, h.shape[1]), h.ravel().view(np.uint8)
        counts[f"correct {kind}"] += 1
        if alarm := first_alarm(ue, stored, form):
            counts["false alarms"] += 1
            say(f"False alarm in stream {number}, {kind}: {alarm[1]}")

        # Bytes are lost in the middle of the stream, or before its first frame.
        at, unit = rng.choice([0, 40, 60, 70]), rng.choice([8, 8, 8, 4, 1, 4096])
        lost = unit * rng.integers(1, max(2, form.nbytes // unit))
        slipped = np.delete(stored, slice(at * form.nbytes, at * form.nbytes + lost))
        if (kept := kept_share(ue, h, slipped, form)) < COSTLY:
            counts["costly slips"] += 1
            alarm = first_alarm(ue, slipped, form)
            if alarm and alarm[0] - at <= DEADLINE and "slipped" in alarm[1]:
                delays.append(int(alarm[0] - at))
            else:
                counts["missed slips"] += 1
                say(
                    f"Missed in stream {number}, {kind}: {lost} bytes at {at}, {kept=:.2f}, {alarm}"
                )
    return counts, delays


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("codebook")
    parser.add_argument("channels", help="a .npy file in cbedge's order")
    parser.add_argument("--streams", type=int, default=250)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    loaded = np.load(given.channels, mmap_mode="r")
    counts, delays = trial(UE(given.codebook), loaded, given.streams, given.seed)
    print(dict(counts), f"Told after {np.median(delays):.0f} frames, and at most {max(delays)}.")
