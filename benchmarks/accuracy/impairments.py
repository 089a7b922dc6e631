"""What comes between a channel and its precoder: a noisy estimate, and flipped bits."""

from dataclasses import dataclass, replace

import numpy as np

from cbedge.runtime.frames import with_rx
from cbedge.runtime.frames.occupancy import occupied
from cbedge.runtime.metrics import noise_power_at
from cbedge.runtime.report import Reports


@dataclass(frozen=True)
class Impairments:
    """Those of one batch. They are drawn afresh for each use, so that company changes no score."""

    estimation_snr_db: float | None
    bit_error_rate: float
    seed: tuple[int, ...]

    def seen(self, h: np.ndarray) -> np.ndarray:
        if self.estimation_snr_db is None:
            return h
        return estimate(h, self.estimation_snr_db, self._generator(0))

    def received(self, reports: Reports) -> Reports:
        if not self.bit_error_rate:
            return reports
        return with_errors(reports, self.bit_error_rate, self._generator(1))

    def _generator(self, use: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[use]))


def estimate(h: np.ndarray, snr_db: float, rng: np.random.Generator) -> np.ndarray:
    """h plus white noise `snr_db` below each sample's mean power. Empty subcarriers stay empty."""
    frames = with_rx(h)
    sizes = np.sqrt(noise_power_at(h, snr_db) / 2)[:, None] * occupied(h)
    noise = rng.standard_normal((*frames.shape, 2), np.float32).view(np.complex64)[..., 0]
    return h + (noise * sizes.astype(np.float32)[:, None, :, None]).reshape(h.shape)


def with_errors(reports: Reports, bit_error_rate: float, rng: np.random.Generator) -> Reports:
    """Flip every bit that is sent, independently."""
    fields = reports.fields.copy()
    for bit in range(np.max(reports.widths)):
        flipped = (rng.random(fields.shape) < bit_error_rate) & (bit < reports.widths)
        fields ^= flipped.astype(fields.dtype) << bit
    return replace(reports, fields=fields)
