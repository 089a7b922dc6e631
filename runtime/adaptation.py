"""The rank and the CQI that a UE reports, from the SINR that its precoder would give.

One codeword spans all layers and subcarriers. Whether it decodes depends almost only on the mean
information that its bits carry, however the SINR is spread, so each CQI has one threshold on that.
"""

from functools import cache

import numpy as np

from cbedge.runtime.frames.occupancy import occupied
from cbedge.runtime.metrics import mmse_sinr

# By CQI, from TS 38.214 Table 5.2.2.1-3. CQI 0 is out of range: nothing is sent.
MODULATION_ORDERS = np.array([0, 2, 2, 2, 4, 4, 4, 6, 6, 6, 6, 6, 8, 8, 8, 8])
CODE_RATES = (
    np.array([0, 78, 193, 449, 378, 490, 616, 466, 567, 666, 772, 873, 711, 797, 885, 948]) / 1024
)
TARGET_BLER = 0.1

# The `bit_information` at which a 5G LDPC block of 624 symbols meets the target, by CQI.
# examples/calibrate_cqi.py prints these. Longer blocks need a little less.
NEEDED_INFORMATION = (
    np.array([0, 127, 260, 534, 437, 553, 676, 518, 616, 714, 806, 893, 742, 824, 902, 953]) / 1000
)

_CQIS = np.arange(len(CODE_RATES))
_TABLE_ROWS = MODULATION_ORDERS // 2
_LOWEST_DB, _HIGHEST_DB, _STEPS_PER_DB = -30, 36, 20
_LOWEST_SINR = 10 ** (_LOWEST_DB / 10)


def adapt(h: np.ndarray, w: np.ndarray, noise_power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's candidate with the greatest Shannon rate after an MMSE receiver, and its CQI.

    h: (sample, rx, subcarrier, antenna). noise_power: (sample,).
    w: (sample, candidate, layer, subcarrier, antenna), with zeros for unused layers.
    """
    band = occupied(h)[:, None]
    sinr = mmse_sinr(h[:, None], w, noise_power[:, None]) * band[:, None]
    return best_candidate(sinr, w[..., 0, :].any(3).sum(2) * band.sum(2))


def best_candidate(sinr: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `adapt`, from (sample, candidate, layer, subcarrier), which is 0 where nothing is sent.

    counts: (sample, candidate), the layers times the occupied subcarriers.
    """
    chosen = np.arange(len(sinr)), np.log1p(sinr).sum((2, 3)).argmax(1)
    return chosen[1], _highest_cqi(_information(sinr[chosen], counts[chosen]))


def choose_cqi(sinr: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The highest wideband CQI, 0 to 15, whose block error rate is at most 0.1: int (sample,).

    sinr: linear (sample, layer, subcarrier), as `metrics.mmse_sinr` gives it.
    used: bool of that shape, true for the report's layers on occupied subcarriers.
    """
    return _highest_cqi(bit_information(sinr, used))


def bit_information(sinr: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The mean information in a coded bit, 0 to 1, under each CQI's modulation: (sample, 16)."""
    return _information(sinr * used, used.sum((1, 2)))


def _highest_cqi(information: np.ndarray) -> np.ndarray:
    return ((information >= NEEDED_INFORMATION) * _CQIS).max(1)


def _information(sinr: np.ndarray, counts: np.ndarray) -> np.ndarray:
    steps = np.log10(np.fmax(sinr / _LOWEST_SINR, 1)) * (10 * _STEPS_PER_DB)
    total = _information_table().take(steps.astype(np.intp), axis=1, mode="clip").sum((2, 3))
    return (total / np.maximum(counts, 1))[_TABLE_ROWS].T


@cache
def _information_table() -> np.ndarray:
    """(modulation order / 2, step of SINR). The lowest step, where unused places fall, holds 0."""
    decibels = np.arange(_LOWEST_DB, _HIGHEST_DB + 1)
    middles = np.arange(_LOWEST_DB * _STEPS_PER_DB + 0.5, _HIGHEST_DB * _STEPS_PER_DB)
    table = np.zeros((_TABLE_ROWS.max() + 1, len(middles)))
    for row in range(1, len(table)):
        exact = _qam_information(2 * row, 10 ** (decibels / 10))
        table[row, 1:] = np.interp(middles[1:] / _STEPS_PER_DB, decibels, exact)
    return table


def _qam_information(order: int, snr: np.ndarray) -> np.ndarray:
    """Mutual information between a bit of Gray-coded QAM and its LLR, mean over the bits: (snr,).

    The real and imaginary parts are alike and independent, so this integrates over one.
    """
    points = np.arange(1 << order // 2)
    labels = (points ^ points >> 1)[:, None] >> np.arange(order // 2) & 1
    levels = (points - points.mean()) / (points.std() * np.sqrt(2))
    noise, weights = np.polynomial.hermite.hermgauss(12)
    # (snr, noise, sent, guessed)
    gaps = np.sqrt(snr)[:, None, None, None] * (levels[:, None] - levels) + noise[:, None, None]
    likelihood = np.exp(-np.minimum(gaps**2, 100))
    right = np.where(labels, likelihood @ labels, likelihood @ (1 - labels))
    doubt = np.log2(likelihood.sum(3, keepdims=True) / right).mean((2, 3))
    return 1 - doubt @ weights / weights.sum()
