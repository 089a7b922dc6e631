"""What a run asks of each report."""

from dataclasses import dataclass

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.link.frame_format import Frame
from cbedge.runtime.metrics import noise_power_at

MAX_SNR_DB = 200


@dataclass(frozen=True)
class ReportOptions:
    """The keywords of `UE.report`. `pair_snr_db` gives each frame a noise power of its own.

    track, ahead: use `UE.track`, or with `ahead` alone only a `Predictor`.
    """

    rank: int | None = None
    bits: int | None = None
    noise_power: float | None = None
    pair_snr_db: float | None = None
    track: bool = False
    ahead: int | None = None

    def __post_init__(self) -> None:
        if self.pair_snr_db is None:
            return
        if self.noise_power is not None:
            raise CbedgeError("--noise-power and --pair-snr both set the noise. Give one of them.")
        if not abs(self.pair_snr_db) <= MAX_SNR_DB:
            raise CbedgeError(
                f"--pair-snr must be from -{MAX_SNR_DB} to {MAX_SNR_DB} dB, not {self.pair_snr_db}."
            )

    @property
    def gives_cqi(self) -> bool:
        return self.noise_power is not None or self.pair_snr_db is not None

    @property
    def is_over_time(self) -> bool:
        return self.track or self.ahead is not None

    def is_first_layer(self, codebook_bits: int) -> bool:
        """Whether every report is sure to be rank 1 at full length, as in validation."""
        single = self.rank == 1 or (self.rank is None and not self.gives_cqi)
        return single and self.bits in (None, codebook_bits) and not self.track

    def is_bare(self, codebook_bits: int) -> bool:
        return self.is_first_layer(codebook_bits) and not self.gives_cqi

    def noise_powers(self, frames: np.ndarray) -> np.ndarray | float | None:
        """For `UE.report_batch`. frames: complex64 (sample, [rx,] subcarrier, antenna)."""
        if self.pair_snr_db is None:
            return self.noise_power
        powers = noise_power_at(frames, self.pair_snr_db)
        # Any power serves a blank or broken frame, which the UE then refuses for what it is.
        return np.where(np.isfinite(powers) & (powers > 0), powers, 1)

    def noise_power_of(self, frame: np.ndarray) -> float | None:
        if self.pair_snr_db is None:
            return self.noise_power
        return np.asarray(self.noise_powers(frame[None])).item()

    def of(self, frame: Frame) -> tuple[int | None, int | None, float | None]:
        """A live frame's rank, bits and noise power. What its radio asks for comes first."""
        noise_power = frame.noise_power or self.noise_power_of(frame.h)
        return frame.rank or self.rank, frame.bits or self.bits, noise_power
