"""UEs with several antennas, and a codebook of rank 3 for them."""

from functools import cache

import numpy as np

from cbedge.codebooks import design
from cbedge.runtime import UE
from tests.synthetic import noise

SUBCARRIERS, ANTENNAS, BITS = 24, 8, 60


def ues(count, rx=4, seed=0, slots=1):
    """(count * slots, rx, subcarrier, antenna). A UE's antennas share paths, which turn slowly."""
    rng = np.random.default_rng(seed)
    delays, directions, dopplers = rng.uniform(size=(3, count, 3, 1))
    band = np.exp(-2j * np.pi * 4 * delays * np.arange(SUBCARRIERS) / SUBCARRIERS)
    array = np.exp(2j * np.pi * 0.5 * directions * np.arange(ANTENNAS))
    turns = np.exp(0.02j * dopplers * np.arange(slots))
    gains = noise((count, 3, rx), seed + 1) * [[1], [0.5], [0.25]]
    h = np.einsum("nps,npr,npf,npa->nsrfa", turns, gains, band, array)
    return (1e-5 * h).reshape(-1, *h.shape[2:]).astype(np.complex64, order="C")


@cache
def layered_codebook():
    return design(ues(500, seed=7), BITS, rank=3)


@cache
def mixed_reports():
    """Bare, short, layered and with a CQI."""
    ue, (frame,) = UE(layered_codebook(), "reference"), ues(1)
    asked = [{}, {"bits": 30}, {"rank": 3}, {"rank": 2, "bits": 50, "noise_power": 1e-10}]
    return [ue.report(frame, **keywords) for keywords in asked]
