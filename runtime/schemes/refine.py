"""The staged search, as every back end is held to it: a first beam, then a term for each stage."""

from typing import TYPE_CHECKING

import numpy as np

from cbedge.runtime.metrics import outside

if TYPE_CHECKING:
    from cbedge.runtime.schemes.stages import StagesScheme

GROUPS = 16  # a path offers its best word from each group of shapes: shape j is in group j % 16
LEAST_POWER = 1e-3  # the search takes a subband's sum of terms to have at least this
QUARTER_TURNS = np.array([1, 1j, -1, -1j], np.complex64)
_BLOCK_VALUES = 1 << 17


def best_words(
    scheme: "StagesScheme", e: np.ndarray, earlier: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """Seek the sum x with the greatest gain, sum_t |e_t^H x_t|^2 / |x_t|^2, in e's precision.

    The BS takes out of x what lies within the earlier layers, so the search does too.

    e: (sample, subband, antenna). earlier: orthonormal (sample, layer, subband, antenna).
    widths: the bits of each field, (field,). Returns full-width words, (sample, field).
    """
    widest = max(scheme.subbands, scheme.amplitudes.shape[1]) * max(scheme.shapes.shape)
    step = max(1, _BLOCK_VALUES // (scheme.paths * widest))
    blocks = (slice(start, start + step) for start in range(0, len(e), step))
    amplitudes = scheme.amplitudes_within(widths)
    words = np.concatenate([_search(scheme, e[b], earlier[b], amplitudes) for b in blocks])
    return np.pad(words, [(0, 0), (0, len(widths) - words.shape[1])])


def further_words(
    scheme: "StagesScheme",
    e: np.ndarray,
    earlier: np.ndarray,
    widths: np.ndarray,
    first: np.ndarray,
    x: np.ndarray,
) -> np.ndarray:
    """`best_words` from a sum x, shaped as e, whose terms turn with the beams `first`."""
    unturned = (x * scheme.carriers[first, None].conj())[:, None]
    words = _refine(scheme, e, earlier, scheme.amplitudes_within(widths), first[:, None], unturned)
    return np.pad(words, [(0, 0), (0, len(widths) - words.shape[1])])


def _search(
    scheme: "StagesScheme", e: np.ndarray, earlier: np.ndarray, amplitudes: np.ndarray
) -> np.ndarray:
    gains = (np.abs(outside(earlier, e).conj() @ scheme.beams.T) ** 2).sum(1)
    first = _greatest(gains, scheme.start_count)
    return _refine(scheme, e, earlier, amplitudes, first, scheme.unturned_beams[first, None])


def _refine(
    scheme: "StagesScheme",
    e: np.ndarray,
    earlier: np.ndarray,
    amplitudes: np.ndarray,
    first: np.ndarray,
    x: np.ndarray,
) -> np.ndarray:
    """From `first` and x on, arrays begin (sample, path)."""
    sample, shapes = np.arange(len(e))[:, None], scheme.shapes
    words, unturn = first[..., None], scheme.carriers[first, None].conj()
    e, earlier = outside(earlier, e)[:, None] * unturn, earlier[:, None] * unturn[:, :, None]
    x = outside(earlier, x + np.zeros_like(e))
    for ramps, sizes in zip(scheme.ramps.astype(e.dtype), amplitudes, strict=False):
        slopes, curvature = _derivatives(e, x, earlier, ramps, shapes)
        along = np.maximum(np.abs(slopes.real), np.abs(slopes.imag))
        by_group = (sizes * (2 * along - sizes * curvature)).reshape(*x.shape[:2], -1, GROUPS)
        # A term also lengthens x, by which the rise is divided.
        squares = sizes.reshape(-1, GROUPS)[by_group.argmax(2), np.arange(GROUPS)] ** 2
        growth = 1 + scheme.damping * squares / best_fit(e, x)[1].mean(2)
        promises = _gain(e, x)[..., None] + np.maximum(by_group.max(2), 0) / growth
        parent, group = np.divmod(_greatest(promises.reshape(len(e), -1), scheme.paths), GROUPS)
        offers = by_group[sample, parent, :, group]
        place = np.where(offers.max(2) > 0, offers.argmax(2) * GROUPS + group, 0)
        d, j = np.divmod(place, len(shapes))
        turn = (slopes[sample, parent, d, j, None] * QUARTER_TURNS.conj()).real.argmax(2)
        profile = (sizes[d, j] * QUARTER_TURNS[turn])[..., None] * ramps[d]
        e, earlier = e[sample, parent], earlier[sample, parent]
        x = outside(earlier, x[sample, parent] + profile[..., None] * shapes[j, None])
        word = np.where(place > 0, 4 * place + turn, 0)
        words = np.concatenate([words[sample, parent], word[..., None]], axis=2)
    return words[sample[:, 0], _gain(e, x).argmax(1)]


def _derivatives(
    e: np.ndarray, x: np.ndarray, earlier: np.ndarray, ramps: np.ndarray, shapes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each term's slope, (sample, path, d, shape), and its curvature, the same for every d.

    Adding a * ramp * shape raises the gain by about 2 Re(conj(a) slope) - |a|^2 curvature.
    """
    fit, power = best_fit(e, x)
    on_shapes = shapes.conj().T
    slopes = ramps.conj() @ ((fit.conj() * (e - fit * x)) @ on_shapes)
    free = 1 - (np.abs(earlier @ on_shapes) ** 2).sum(2) if earlier.size else 1
    curvature = np.abs(fit) ** 2 * free - np.abs(e @ on_shapes) ** 2 / power
    return slopes, curvature.sum(2, keepdims=True)


def best_fit(e: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per subband, the c that brings c * x nearest to e, and |x|^2. Both keep the last axis."""
    power = np.maximum((x.conj() * x).real.sum(-1, keepdims=True), LEAST_POWER)
    return (x.conj() * e).sum(-1, keepdims=True) / power, power


def _gain(e: np.ndarray, x: np.ndarray) -> np.ndarray:
    fit, power = best_fit(e, x)
    return (np.abs(fit) ** 2 * power).sum((-2, -1))


def _greatest(values: np.ndarray, count: int) -> np.ndarray:
    """Where each row's greatest values are, the earlier first among equals."""
    return np.argsort(-values, axis=1, kind="stable")[:, :count]
