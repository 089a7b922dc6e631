"""Oversampled DFT beams: the baseline that needs no training."""

import numpy as np

from cbedge.runtime.limits import MAX_SEARCH_BITS
from cbedge.runtime.schemes import GainScheme


def dft_beams(antennas: int, count: int) -> np.ndarray:
    """w[k, a] = exp(j 2 pi k a / count) / sqrt(antennas): complex64 (count, antenna)."""
    turns = np.outer(np.arange(count), np.arange(antennas)) / count
    return (np.exp(2j * np.pi * turns) / np.sqrt(antennas)).astype(np.complex64)


def wideband_dft(subcarriers: int, antennas: int, bits: int) -> GainScheme:
    """The best of 2**bits DFT beams for the band. Past 12 bits a finer grid is no better."""
    bits = min(bits, MAX_SEARCH_BITS)
    return GainScheme(subcarriers, antennas, bits, dft_beams(antennas, 1 << bits))
