"""Long payloads: a `gain` beam, then one more term per stage, each chosen on the residual."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.frames.subbands import from_middle, leading_directions, subband_rows
from cbedge.runtime.limits import MAX_BITS, MAX_SEARCH_BITS, MAX_SUBBANDS, check_range
from cbedge.runtime.metrics import row_power, sgcs
from cbedge.runtime.schemes.gain import covariance_graph, packed_covariance, scaled_subcarriers
from cbedge.runtime.schemes.scheme import TIE, Graph, Scheme, split_planes

MAX_PATHS, MAX_SHAPES, MAX_DELAYS, MAX_AMPLITUDE = 16, 128, 32, 100
STARTS = 4  # first beams that the search begins from
GROUPS = 16  # a path offers its best word from each group of shapes: shape j is in group j % 16
LEAST_POWER = 1e-3  # the search takes a subband's sum of terms to have at least this

QUARTER_TURNS = np.array([1, 1j, -1, -1j], np.complex64)
_BLOCK_VALUES = 1 << 17
_TIE_TRIALS = 32
_TIE_LOSS, _MEAN_TIE_LOSS = 0.02, 5e-4  # the SGCS that ties may cost: once, and for each sample


class Terms(NamedTuple):
    """What reports add to their first beams: (sample, stage, ...)."""

    delay: np.ndarray
    shape: np.ndarray
    profiles: np.ndarray  # (sample, stage, subband): amplitude * quarter turn * ramp


def term_places(widths: np.ndarray, places: int) -> np.ndarray:
    """Which places d * shapes + j may hold a term: bool (stage, place).

    Place 0 adds nothing, and a stage of w bits reaches only the first 2**w / 4.
    """
    place = np.arange(places)
    return (place > 0) & (place < (1 << widths[1:, None]) // 4)


@dataclass(frozen=True, eq=False)
class StagesScheme(Scheme):
    """The payload is the first beam's number k, then one word per stage, high bits first.

    Stage s's word is 4 * (d * shapes + j) + q. The precoder in subband t is, at unit norm,

        beams[k] + carriers[k] * sum_s amplitudes[s, d, j] * 1j**q * ramps[s, d, t] * shapes[j]

    A carrier with the phases of a steering vector turns every term along with the first beam, so
    that all directions share one table. Carriers of ones leave the terms where they are.
    """

    kind, method = "stages", "gain"

    paths: int  # partial payloads that the search keeps after each stage
    edges: np.ndarray  # int32 (subband + 1,)
    widths: np.ndarray  # int32 (1 + stage,): the bits of each field
    beams: np.ndarray  # complex64 (2**widths[0], antenna), unit-norm rows
    carriers: np.ndarray  # complex64, the same shape, every entry of magnitude 1
    shapes: np.ndarray  # complex64 (shape, antenna), unit-norm rows; 16, 32, 64 or 128 of them
    delays: np.ndarray  # float32 (stage, pair) in turns per subband: d = 2m is +, 2m + 1 is -
    phases: np.ndarray  # float32 (stage,) in turns
    amplitudes: np.ndarray  # float32 (stage, 2 * pair, shape), zero outside `term_places`

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("The number of search paths", self.paths, MAX_PATHS)
        self._check_layout()
        stages, shapes = self.phases.size, self.shapes.size // self.antennas
        for name in ("beams", "carriers"):
            self._check_table(name, np.complex64, (1 << int(self.widths[0]), self.antennas))
        self._check_table("shapes", np.complex64, (shapes, self.antennas))
        self._check_table("phases", np.float32, (stages,))
        pairs = self.delays.size // stages
        self._check_table("delays", np.float32, (stages, pairs))
        self._check_table("amplitudes", np.float32, (stages, 2 * pairs, shapes))
        check_range("The number of delays", 2 * pairs, MAX_DELAYS)
        if shapes & (shapes - 1) or not GROUPS <= shapes <= MAX_SHAPES:
            raise CbedgeError(f"Table 'shapes' has {shapes} rows.")
        if self.widths[1:].max() > np.log2(8 * pairs * shapes):
            raise CbedgeError("A stage has more bits than its tables have words.")
        if self.amplitudes.reshape(stages, -1)[~term_places(self.widths, 2 * pairs * shapes)].any():
            raise CbedgeError("Table 'amplitudes' has entries that no word may use.")
        if not 0 <= self.amplitudes.min() <= self.amplitudes.max() <= MAX_AMPLITUDE:
            raise CbedgeError("Table 'amplitudes' is out of range.")
        for norms in (row_power(self.beams), row_power(self.shapes), np.abs(self.carriers)):
            if not np.allclose(norms, 1, atol=1e-5):
                raise CbedgeError("A table of beams is not of unit norm.")

    def _check_layout(self) -> None:
        check_range("The number of subbands", self.subbands, MAX_SUBBANDS)
        check_range("The number of stages", self.phases.size, MAX_BITS)
        self._check_table("edges", np.int32, (self.subbands + 1,))
        self._check_table("widths", np.int32, (self.phases.size + 1,))
        if self.edges[0] or self.edges[-1] != self.subcarriers or self._sizes.min() < 1:
            raise CbedgeError("Table 'edges' does not divide the band.")
        if self.widths.min() < 1 or self.widths.sum() != self.bits:
            raise CbedgeError("Table 'widths' does not divide the payload.")
        check_range("The number of bits in one search", self.widths[0], MAX_SEARCH_BITS)

    @property
    def subbands(self) -> int:
        return self.edges.size - 1

    @property
    def field_widths(self) -> list[int]:
        return self.widths.tolist()

    @property
    def starts(self) -> int:
        return min(STARTS, self.paths, len(self.beams))

    @cached_property
    def phasors(self) -> np.ndarray:
        return np.exp(2j * np.pi * self.phases.astype(float))

    @cached_property
    def ramps(self) -> np.ndarray:
        """exp(2j pi (phase +- delay * t)), t counted from mid-band: (stage, d, subband)."""
        signed = (self.delays[:, :, None] * [1.0, -1.0]).reshape(len(self.delays), -1, 1)
        turns = self.phases[:, None, None] + signed * from_middle(self.subbands)
        return np.exp(2j * np.pi * turns).astype(np.complex64)

    @cached_property
    def unturned_beams(self) -> np.ndarray:
        """beams / carriers: the first term of the sum that the carrier then turns."""
        return self.beams * self.carriers.conj()

    @cached_property
    def overlaps(self) -> np.ndarray:
        """shape^H v, for v each shape and then each unturned beam: (v, shape)."""
        return np.vstack([self.shapes, self.unturned_beams], dtype=complex) @ self.shapes.conj().T

    @cached_property
    def used_pairs(self) -> np.ndarray:
        """How many of each stage's pairs of delays its words reach."""
        return np.maximum(2 ** self.widths[1:] // (8 * len(self.shapes)), 1)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.diff(self.edges.astype(np.intp))

    @property
    def feature_count(self) -> int:
        return self.subbands * self.antennas**2

    def front_end(self, h: np.ndarray) -> np.ndarray:
        return split_planes(scaled_subcarriers(h))

    def encoder(self, planes: np.ndarray) -> np.ndarray:
        """Each subband's packed covariance: (sample, subband * antenna**2)."""
        rows, inside = subband_rows(self.edges)
        by_subband = (planes[:, :, rows] * inside[..., None]).swapaxes(1, 2)
        packed = packed_covariance(by_subband.reshape(-1, *by_subband.shape[2:]))
        return packed.reshape(len(planes), -1)

    def encoder_graph(self) -> Graph:
        return covariance_graph(self.edges, self.antennas)

    def search(self, features: np.ndarray) -> np.ndarray:
        """Runs in the precision of `features`."""
        packed = features.reshape(len(features), self.subbands, self.antennas, self.antennas)
        widest = max(self.subbands, self.amplitudes.shape[1]) * max(self.shapes.shape)
        step = max(1, _BLOCK_VALUES // (self.paths * widest))
        blocks = (packed[start : start + step] for start in range(0, len(packed), step))
        return np.concatenate([self._best_fields(leading_directions(block)) for block in blocks])

    def _best_fields(self, e: np.ndarray) -> np.ndarray:
        """Seek the sum x with the greatest gain, sum_t |e_t^H x_t|^2 / |x_t|^2.

        e: (sample, subband, antenna). From here on arrays begin (sample, path).
        """
        sample = np.arange(len(e))[:, None]
        first = _greatest((np.abs(e.conj() @ self.beams.T) ** 2).sum(1), self.starts)
        fields = first[..., None]
        e = e[:, None] * self.carriers[first, None].conj()
        x = np.broadcast_to(self.unturned_beams[first, None].astype(e.dtype), e.shape)
        for stage, ramps in enumerate(self.ramps.astype(e.dtype)):
            slopes, rises = self._rises(stage, e, x)
            by_group = rises.reshape(*rises.shape[:2], -1, GROUPS)
            promises = _gain(e, x)[..., None] + np.maximum(by_group.max(2), 0)
            parent, group = np.divmod(_greatest(promises.reshape(len(e), -1), self.paths), GROUPS)
            offers = by_group[sample, parent, :, group]
            place = np.where(offers.max(2) > 0, offers.argmax(2) * GROUPS + group, 0)
            d, j = np.divmod(place, len(self.shapes))
            turn = (slopes[sample, parent, d, j, None] * QUARTER_TURNS.conj()).real.argmax(2)
            weight = self.amplitudes[stage, d, j] * QUARTER_TURNS[turn]
            term = (weight[..., None] * ramps[d])[..., None] * self.shapes[j, None]
            e, x = e[sample, parent], x[sample, parent] + term
            word = np.where(place > 0, 4 * place + turn, 0)
            fields = np.concatenate([fields[sample, parent], word[..., None]], axis=2)
        return fields[sample[:, 0], _gain(e, x).argmax(1)]

    def _rises(self, stage: int, e: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each term's slope, and how much it would add to the gain: both (sample, path, d, shape).

        Adding a * ramp * shape raises the gain by about 2 Re(conj(a) slope) - |a|^2 curvature.
        """
        fit, power = best_fit(e, x)
        on_shapes = self.shapes.conj().T
        ramps = self.ramps[stage].astype(e.dtype)
        slopes = ramps.conj() @ ((fit.conj() * (e - fit * x)) @ on_shapes)
        curvature = (np.abs(fit) ** 2 - np.abs(e @ on_shapes) ** 2 / power).sum(2, keepdims=True)
        along = np.maximum(np.abs(slopes.real), np.abs(slopes.imag))
        amplitudes = self.amplitudes[stage]
        return slopes, amplitudes * (2 * along - amplitudes * curvature)

    def regret(self, h: np.ndarray, fields: np.ndarray) -> np.ndarray:
        """The shortfall in SGCS from the reference's payload.

        A tie at one stage sends all later ones another way. So a payload that falls short is held
        instead to the worst that the reference sends when its input is disturbed by a relative TIE.
        Ties cut both ways, so that excuse fails where the payloads fall short on average.
        """
        achieved = sgcs(h, self.precoders(fields))
        expected = sgcs(h, self.precoders(self.encode(h)))
        rng = np.random.default_rng(0)
        even = (expected - achieved).sum() <= _TIE_LOSS + _MEAN_TIE_LOSS * len(h)
        for row in np.flatnonzero(even & (achieved < (1 - TIE) * expected)):
            features = self.features(h[row, None])
            for _ in range(_TIE_TRIALS):
                disturbed = features * rng.normal(1, TIE, features.shape)
                other = sgcs(h[row, None], self.precoders(self.search(disturbed)))[0]
                expected[row] = min(expected[row], other)
                if achieved[row] >= (1 - TIE) * other:
                    break
        return np.maximum(expected - achieved, 0) / np.maximum(expected, 1e-12)

    def terms(self, fields: np.ndarray) -> Terms:
        place, turn = np.divmod(fields[:, 1:], 4)
        delay, shape = np.divmod(place, len(self.shapes))
        stage = np.arange(len(self.phases))
        sizes = self.amplitudes[stage, delay, shape] * QUARTER_TURNS.take(turn)
        return Terms(delay, shape, sizes[..., None] * self.ramps[stage, delay])

    def unturned_sums(self, first: np.ndarray, terms: Terms) -> np.ndarray:
        """The first beams plus their terms, before the carriers: (sample, subband, antenna)."""
        x = terms.profiles.swapaxes(1, 2) @ self.shapes.take(terms.shape, 0)
        x += self.unturned_beams.take(first, 0)[:, None]
        return x

    def precoders(self, fields: np.ndarray) -> np.ndarray:
        first = fields[:, 0]
        x = self.unturned_sums(first, self.terms(fields))
        parts = x.view(np.float32)
        power = np.einsum("nta,nta->nt", parts, parts)
        if power.min(initial=1) < 1e-12:  # the terms cancel: the first beam stands alone
            samples, subbands = np.nonzero(power < 1e-12)
            x[samples, subbands], power[samples, subbands] = self.unturned_beams[first[samples]], 1
        parts /= np.sqrt(power)[..., None]
        x *= self.carriers.take(fields[:, :1], 0)
        return x.repeat(self._sizes, axis=1)

    def on_grid(self, subcarriers: int) -> "StagesScheme":
        edges = -(-self.edges * subcarriers // self.subcarriers)
        return replace(self, subcarriers=subcarriers, edges=edges)

    def decoder_tables(self) -> dict[str, Any]:
        return {name: table for name, table in self.stored().items() if name != "paths"}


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
