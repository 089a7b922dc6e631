"""eType II's coefficients, and how they are rounded.

A row is one of the 2L (polarisation, beam) pairs, and leading axes are free.
"""

from typing import NamedTuple

import numpy as np

REFERENCE_LEVELS = (2 ** ((np.arange(16) - 15) / 4)).astype(np.float32)  # by k1; 0 is reserved
DIFFERENTIAL_LEVELS = (2 ** ((np.arange(8) - 7) / 2)).astype(np.float32)  # by k2
PHASES = np.exp(2j * np.pi * np.arange(16) / 16).astype(np.complex64)


class Codes(NamedTuple):
    """Rounded coefficients. All are (..., row, tap) but k1, which is (...)."""

    nonzero: np.ndarray
    strongest: np.ndarray  # true for the coefficient that is exactly 1
    k1: np.ndarray  # reference amplitude of the other polarisation
    k2: np.ndarray
    phase: np.ndarray

    def values(self) -> np.ndarray:
        references = _references(self.strongest, self.k1)
        others = self.nonzero * references * DIFFERENTIAL_LEVELS[self.k2] * PHASES[self.phase]
        return np.where(self.strongest, np.complex64(1), others)


def tap_basis(subbands: int) -> np.ndarray:
    """exp(j 2 pi t d / N3): complex64 (tap d, subband t)."""
    turns = np.outer(np.arange(subbands), np.arange(subbands)) / subbands
    return np.exp(2j * np.pi * turns).astype(np.complex64)


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """A mask of exactly `count` of the largest along the last axis."""
    mask = np.zeros(values.shape, bool)
    np.put_along_axis(mask, values.argsort(-1)[..., -count:], True, -1)
    return mask


def quantise(coefficients: np.ndarray) -> Codes:
    strongest = largest(flat(np.abs(coefficients)), 1).reshape(coefficients.shape)
    peak = (coefficients * strongest).sum((-2, -1), keepdims=True)
    relative = coefficients / np.where(peak == 0, np.complex64(1), peak)
    size = np.abs(relative)
    other_peak = (size * ~_stronger_rows(strongest)).max((-2, -1))
    k1 = 1 + _nearest(other_peak, REFERENCE_LEVELS[1:])
    # Level 0 is zero: rounding a faint coefficient up would only add noise.
    level = _nearest(size / _references(strongest, k1), np.append(0, DIFFERENTIAL_LEVELS))
    phase = np.rint(np.angle(relative) * (len(PHASES) / (2 * np.pi))).astype(int) % len(PHASES)
    return Codes((level > 0) | strongest, strongest, k1, np.maximum(level - 1, 0), phase)


def _stronger_rows(strongest: np.ndarray) -> np.ndarray:
    """Which rows share the strongest coefficient's polarisation: (..., row, 1)."""
    by_polarisation = strongest.reshape(*strongest.shape[:-2], 2, -1).any(-1)
    return by_polarisation.repeat(strongest.shape[-2] // 2, -1)[..., None]


def _references(strongest: np.ndarray, k1: np.ndarray) -> np.ndarray:
    return np.where(_stronger_rows(strongest), 1, REFERENCE_LEVELS[k1][..., None, None])


def _nearest(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return np.searchsorted((levels[:-1] + levels[1:]) / 2, values)


def flat(x: np.ndarray) -> np.ndarray:
    """With the last two axes as one."""
    return x.reshape(*x.shape[:-2], -1)
