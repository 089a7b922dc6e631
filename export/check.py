"""Holds a freshly built back end to the NumPy reference, on the machine that will run it."""

import numpy as np

from cbedge.runtime.backends.backend import OUT_OF_RANGE, Backend
from cbedge.runtime.codebook import Codebook
from cbedge.runtime.errors import BackendUnavailableError, CbedgeError
from cbedge.runtime.frames import at_unit_scale, with_rx
from cbedge.runtime.limits import MAX_RANK
from cbedge.runtime.metrics import layer_sgcs, sgcs
from cbedge.runtime.report import Reports
from cbedge.runtime.schemes import TIE, Scheme

CHECK_FRAMES = 16
MOST_FP16_LOSS = 0.005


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


def check_fp16(backend: Backend, codebook: Codebook) -> float:
    """The SGCS that a build loses on the validation frames, at its worst rank. Raises if too much.

    FP16 changes indices, so they cannot be held to the reference's.
    """
    scheme, h = codebook.scheme, with_rx(validation_frames(codebook))
    losses = []
    for rank in range(1, min(scheme.rank, h.shape[1]) + 1):
        widths = scheme.report_widths(rank, scheme.bits)
        scores = []
        for fields in (scheme.encode(h, widths), backend.search_request(h, widths[None])[:, 0]):
            w = scheme.decode(Reports(fields.clip(0), widths.ravel()))
            w[fields[:, 0] == OUT_OF_RANGE] = 0  # it overflowed
            found = layer_sgcs(h, w, scheme.subband_edges) if h.shape[1] > 1 else sgcs(h, w)
            scores.append(found.mean())
        losses.append(float(scores[0] - scores[1]))
    if not max(losses) <= MOST_FP16_LOSS:
        raise CbedgeError(
            f"FP16 loses {max(losses):.4f} of SGCS on {len(h)} validation frames, and the limit is "
            f"{MOST_FP16_LOSS}, so the build was not kept. Build it without FP16."
        )
    return max(losses)


def validation_frames(codebook: Codebook) -> np.ndarray:
    h = codebook.validation_frames
    if h is None:
        raise CbedgeError("FP16 is for imported networks, which keep frames to judge it on.")
    shaped = h.ndim in (3, 4) and h.shape[-2:] == codebook.frame_shape and h.size
    if not shaped or h.dtype != np.complex64 or not np.isfinite(h).all():
        raise CbedgeError("FP16 is judged on the codebook's own grid. Import it on this one.")
    return h
