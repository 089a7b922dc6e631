"""An LDPC-coded MIMO downlink in Sionna, for sionna_link.py and calibrate_cqi.py.

A block is 624 QAM symbols, as many as 52 resource blocks have subcarriers. They are dealt out to
the layers and spread evenly over the band. The UE knows the precoded channel, equalises it with an
LMMSE filter, and decodes with 20 iterations of belief propagation. Nothing is sent twice.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from sionna.phy import config, mapping, mimo, utils
from sionna.phy.fec import ldpc

from cbedge.runtime.adaptation import CODE_RATES, MODULATION_ORDERS
from cbedge.runtime.frames.occupancy import occupied
from cbedge.runtime.metrics import mmse_sinr

BLOCK_SYMBOLS = 624
MESSAGE_BITS = (BLOCK_SYMBOLS * MODULATION_ORDERS * CODE_RATES).astype(int)  # by CQI
LONGEST_CODE = 5  # times its message: Sionna's LDPC code stops at rate 1/5
BATCH = 32


@dataclass(frozen=True)
class Links:
    """UEs, each with the precoder that the BS uses for it."""

    h: np.ndarray  # (ue, rx, subcarrier, antenna)
    w: np.ndarray  # (ue, layer, subcarrier, antenna), with zeros for unused layers
    noise_power: np.ndarray  # (ue,)

    def __getitem__(self, ues: np.ndarray) -> "Links":
        return Links(self.h[ues], self.w[ues], self.noise_power[ues])

    @property
    def rank(self) -> np.ndarray:
        return self.w.any((2, 3)).sum(1)

    @property
    def band(self) -> np.ndarray:
        """Which subcarriers carry a channel: (ue, subcarrier)."""
        return occupied(self.h)

    def sinr(self) -> tuple[np.ndarray, np.ndarray]:
        """What a UE predicts its CQI from: each layer's SINR, and where that counts."""
        return mmse_sinr(self.h, self.w, self.noise_power), self.w.any(3) & self.band[:, None]

    def send(self, cqi: np.ndarray) -> np.ndarray:
        """Send each UE one block at its CQI, or none at CQI 0. Returns which UEs decoded one."""
        decoded, ranks = np.zeros(len(cqi), bool), self.rank
        for level, rank in np.unique(np.stack([cqi, ranks], 1)[cqi > 0], axis=0).tolist():
            alike = np.flatnonzero((cqi == level) & (ranks == rank))
            for ues in np.split(alike, range(BATCH, len(alike), BATCH)):
                decoded[ues] = _modem(level).carry(self[ues]._precoded(rank))
        return decoded

    def _precoded(self, rank: int) -> torch.Tensor:
        """The channel that a block meets, for a noise power of 1: (ue, element, rx, layer)."""
        g = np.einsum("nrfa,nlfa->nfrl", self.h, self.w[:, :rank])
        g = g / np.sqrt(rank * self.noise_power)[:, None, None, None]
        places = (np.arange(BLOCK_SYMBOLS // rank) + 0.5) / (BLOCK_SYMBOLS // rank)
        spread = [
            each[band][(places * band.sum()).astype(int)]
            for each, band in zip(g, self.band, strict=True)
        ]
        return torch.tensor(np.array(spread, np.complex64), device=config.device)


class Modem:
    """The coding and modulation of one CQI, at both ends."""

    def __init__(self, cqi: int) -> None:
        order, message_bits = int(MODULATION_ORDERS[cqi]), int(MESSAGE_BITS[cqi])
        sent_bits = BLOCK_SYMBOLS * order
        code_bits = min(sent_bits, LONGEST_CODE * message_bits // order * order)
        self.repetition = torch.arange(sent_bits, device=config.device) % code_bits
        self.encode = ldpc.LDPC5GEncoder(message_bits, code_bits, num_bits_per_symbol=order)
        self.decode = ldpc.LDPC5GDecoder(self.encode, num_iter=20)
        self.modulate = mapping.Mapper("qam", order)
        self.demodulate = mapping.Demapper("app", "qam", order)

    def carry(self, g: torch.Tensor) -> np.ndarray:
        """Whether a random message gets through each channel, (ue, element, rx, layer)."""
        ues, elements, rx, rank = g.shape
        message = mapping.BinarySource()([ues, self.encode.k])
        code = self.encode(message)
        x = self.modulate(code[:, self.repetition]).reshape(ues, elements, rank, 1)
        y = (g @ x)[..., 0] + utils.complex_normal([ues, elements, rx])
        white = torch.eye(rx, dtype=g.dtype, device=g.device)
        estimates, errors = mimo.lmmse_equalizer(y, g, white, whiten_interference=False)
        llrs = self.demodulate(estimates.flatten(1), errors.flatten(1))
        combined = torch.zeros_like(code).index_add(1, self.repetition, llrs)
        return (self.decode(combined) == message).all(1).numpy(force=True)


_modem = cache(Modem)
