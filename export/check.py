"""Holds a freshly built back end to the NumPy reference, on the machine that will run it."""

import numpy as np

from cbedge.runtime.backends.backend import OUT_OF_RANGE, Backend
from cbedge.runtime.errors import BackendUnavailableError
from cbedge.runtime.frames import at_unit_scale
from cbedge.runtime.limits import MAX_RANK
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
    """Raise unless frames get the reference's reports, and NaN gets none.

    They go singly, as a batch, and in fours as the antennas of one UE at the highest rank.
    """
    frames = check_frames(scheme)
    plain = scheme.report_widths(1, scheme.bits)
    right = _agrees(scheme, frames, np.array(list(map(backend.search, frames))), plain)
    right &= _agrees(scheme, frames, backend.search_request(frames[:, None], plain[None]), plain)

    count = max(1, len(frames) // MAX_RANK)
    antennas = at_unit_scale(np.resize(frames, (MAX_RANK * count, *scheme.frame_shape)))
    ues = antennas.reshape(count, MAX_RANK, *scheme.frame_shape)
    widths = scheme.report_widths(scheme.rank, scheme.bits)
    right[:count] &= _agrees(scheme, ues, backend.search_request(ues, widths[None]), widths)

    frames[0, -1, -1] = np.nan
    right[0] &= backend.search(frames[0])[0] == OUT_OF_RANGE
    if not right.all():
        raise BackendUnavailableError(
            f"The build disagreed with the reference on {(~right).sum()} of {len(frames)} check "
            "frames, so it was not kept. Report this with the output of 'cbedge doctor'."
        )


def _agrees(scheme: Scheme, h: np.ndarray, fields: np.ndarray, widths: np.ndarray) -> np.ndarray:
    fields = fields.reshape(len(h), -1)
    fits = np.asarray((fields >> widths.ravel() == 0).all(1))
    return scheme.regret(h, fields, widths) <= TIE if fits.all() else fits
