"""Feedback from UEs with several antennas: each scheme at every rank, and at the one it picks."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from cbedge.benchmarks.accuracy.impairments import Impairments
from cbedge.benchmarks.accuracy.scoring import PERFECT_CSI
from cbedge.benchmarks.rivals import Subbands, TypeOne
from cbedge.benchmarks.rivals.contender import CodebookContender, StandardRival
from cbedge.runtime.frames import at_unit_scale
from cbedge.runtime.frames.occupancy import occupied
from cbedge.runtime.frames.subbands import eigenvectors
from cbedge.runtime.limits import MAX_RANK
from cbedge.runtime.metrics import mmse_rate, noise_power_at, orthonormal, received_power
from cbedge.runtime.report import Reports


def most_layers(rx: int, antennas: int) -> int:
    return min(rx, antennas, MAX_RANK)


class Batch:
    """Some frames, and all that the schemes would otherwise each work out from them."""

    def __init__(
        self, h: np.ndarray, subbands: Subbands, pair_snr_db: np.ndarray, impairments: Impairments
    ) -> None:
        self.h = at_unit_scale(h)  # (sample, rx, subcarrier, antenna)
        self.seen = impairments.seen(self.h)
        self.pair_snr_db, self.impairments = pair_snr_db, impairments
        self.noise_power = np.outer(noise_power_at(self.h, 0), 10 ** (-pair_snr_db / 10))
        used = occupied(self.h)
        self._weights = used / used.sum(1, keepdims=True)
        layers = most_layers(h.shape[1], h.shape[3])
        vectors, _ = eigenvectors(self.h, subbands.edges, layers)
        self.best = subbands.spread(orthonormal(vectors))  # (sample, layer, subcarrier, antenna)
        self.targets = subbands.targets(self.seen, layers)
        self.modes = subbands.strongest_modes(self.seen)

    def layer_sgcs(self, w: np.ndarray) -> np.ndarray:
        """`metrics.layer_sgcs`, with the eigenvectors found once: (sample, layer)."""
        gains = received_power(self.best[:, : w.shape[1]].conj(), w)
        return np.einsum("nlf,nf->nl", gains, self._weights)

    def rates(self, h: np.ndarray, w: np.ndarray) -> np.ndarray:
        """`metrics.mmse_rate` at every SNR from one decomposition: (sample, snr).

        h: the true frames or the seen. w: with no unused layer.
        """
        g = (h.swapaxes(1, 2) @ w.transpose(0, 2, 3, 1)).astype(np.complex128)
        values, vectors = np.linalg.eigh(g.conj().swapaxes(2, 3) @ g / w.shape[1])
        snr = np.maximum(values, 0)[..., None] / self.noise_power[:, None, None]
        errors = np.abs(vectors) ** 2 @ (1 / (1 + snr))
        return np.einsum("nfls,nf->ns", -np.log2(errors), self._weights)


class Delivered(NamedTuple):
    w: np.ndarray  # (sample, layer, subcarrier, antenna)
    bits: np.ndarray  # (sample,)


class Adapted(NamedTuple):
    """What the UE's own rank gives. Each is (sample, snr)."""

    rate: np.ndarray
    rank: np.ndarray
    bits: np.ndarray


class LayeredFeedback(ABC):
    name: str
    family: str
    bits: dict[int, int]  # the longest report at each rank that it has

    @abstractmethod
    def run(self, batch: Batch, ranks: set[int]) -> tuple[dict[int, Delivered], Adapted]:
        """At least these fixed ranks, and its own choice among all that it has."""


class CodebookFeedback(LayeredFeedback):
    def __init__(self, contender: CodebookContender, ranks: list[int]) -> None:
        self.name, self.family = contender.name, contender.family
        widths = contender.ue.codebook.scheme.report_widths
        self.bits = {rank: int(widths(rank, contender.bits).sum()) for rank in ranks}
        self._contender = contender

    def run(self, batch: Batch, ranks: set[int]) -> tuple[dict[int, Delivered], Adapted]:
        ue, bs, bits = self._contender.ue, self._contender.bs, self._contender.bits
        fixed, columns = {}, []
        for rank in ranks:
            sent = ue.report_batch(batch.seen, rank=rank, bits=bits)
            w = bs.precoder_batch(batch.impairments.received(sent))
            fixed[rank] = Delivered(w[:, :rank], sent.bits)
        for snr_db, noise_power in zip(batch.pair_snr_db, batch.noise_power.T, strict=True):
            sent = ue.report_batch(batch.seen, bits=bits, noise_power=noise_power)
            w = bs.precoder_batch(batch.impairments.received(sent))
            columns.append((mmse_rate(batch.h, w, snr_db), sent.rank, sent.bits))
        return fixed, Adapted(*np.stack(columns, axis=2))


class StandardFeedback(LayeredFeedback):
    """Its UE picks a rank as cbedge's does: by its estimate, and what the BS should decode."""

    def __init__(self, by_rank: list[StandardRival]) -> None:
        self.name, self.family = by_rank[0].name, by_rank[0].family
        self.bits = {rival.rank: rival.bits for rival in by_rank}
        self._rivals = by_rank

    def run(self, batch: Batch, ranks: set[int]) -> tuple[dict[int, Delivered], Adapted]:
        fixed, expected, rates, bits = {}, [], [], []
        for rival in self._rivals:
            sent = rival.search(batch.targets[:, : rival.rank])
            w = _decoded(rival, batch.impairments.received(sent))
            fixed[rival.rank] = Delivered(w, sent.bits)
            if isinstance(rival, TypeOne):
                sent = rival.search_by_rate(batch.modes)
                w = _decoded(rival, batch.impairments.received(sent))
            rates.append(batch.rates(batch.h, w))
            exact = batch.seen is batch.h and not batch.impairments.bit_error_rate
            expected.append(rates[-1] if exact else batch.rates(batch.seen, _decoded(rival, sent)))
            bits.append(sent.bits)
        return fixed, _at_best_rank(expected, rates, bits)


class PerfectFeedback(LayeredFeedback):
    """The true subband eigenvectors, at equal power."""

    name, family = "perfect feedback", PERFECT_CSI

    def __init__(self, most_rank: int) -> None:
        self.bits = dict.fromkeys(range(1, most_rank + 1), 0)

    def run(self, batch: Batch, ranks: set[int]) -> tuple[dict[int, Delivered], Adapted]:
        no_bits = np.zeros(len(batch.h), int)
        fixed = {rank: Delivered(batch.best[:, :rank], no_bits) for rank in self.bits}
        rates = [batch.rates(batch.h, each.w) for each in fixed.values()]
        return fixed, _at_best_rank(rates, rates, [no_bits] * len(rates))


def _decoded(rival: StandardRival, reports: Reports) -> np.ndarray:
    return rival.subbands.spread(rival.layers(reports))


def _at_best_rank(
    expected: list[np.ndarray], rates: list[np.ndarray], bits: list[np.ndarray]
) -> Adapted:
    """Each list runs from rank 1 up. The UE goes by the rates that it expects."""
    choice = np.argmax(expected, axis=0)
    return Adapted(
        choice.choose(rates), choice + 1, choice.choose([each[:, None] for each in bits])
    )
