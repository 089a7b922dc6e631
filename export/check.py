"""Holds a freshly built back end to the NumPy reference, on the machine that will run it."""

import numpy as np

from cbedge.runtime.backends.backend import OUT_OF_RANGE, Backend
from cbedge.runtime.errors import BackendUnavailableError
from cbedge.runtime.schemes import TIE, Scheme

CHECK_FRAMES = 16


def check_frames(scheme: Scheme) -> np.ndarray:
    """Channels that suit random codewords, at SNRs from 30 to -30 dB and at many scales."""
    rng, widths = np.random.default_rng(0), np.array(scheme.field_widths)
    frames = scheme.precoders(rng.integers(1 << widths, size=(CHECK_FRAMES, len(widths)))).conj()
    noise = rng.standard_normal((*frames.shape, 2), np.float32)
    levels = np.geomspace(0.03, 30, CHECK_FRAMES) / np.sqrt(2 * scheme.antennas)
    scales = 10.0 ** (np.arange(CHECK_FRAMES) % 4 * 3 - 6)
    for frame, part, level, scale in zip(frames, noise, levels, scales, strict=True):
        frame[:] = scale * (frame + level * part.view(np.complex64)[..., 0])
    return frames


def check_backend(backend: Backend, scheme: Scheme) -> None:
    """Raise unless single frames and a batch get the reference's indices, and NaN gets none."""
    frames = check_frames(scheme)
    found = np.array([list(map(backend.search, frames)), backend.search_batch(frames)])
    right = (found >> scheme.field_widths == 0).all((0, 2))
    if right.all():
        for fields in found:
            right &= scheme.regret(frames, fields) <= TIE
    frames[0, -1, -1] = np.nan
    right[0] &= backend.search(frames[0])[0] == OUT_OF_RANGE
    if not right.all():
        raise BackendUnavailableError(
            f"The build disagreed with the reference on {(~right).sum()} of {len(frames)} check "
            "frames, so it was not kept. Report this with the output of 'cbedge doctor'."
        )
