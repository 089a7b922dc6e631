"""`bench rate`: codebooks beside the rivals, on channels that none of them has seen."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cbedge.benchmarks.accuracy.learned_rival import CsiNetPlan, describe_csinet
from cbedge.benchmarks.accuracy.multiuser import draw_users
from cbedge.benchmarks.accuracy.plots import plot_rate, plot_sgcs
from cbedge.benchmarks.accuracy.score_tables import LEGEND, score_table, snr_table
from cbedge.benchmarks.accuracy.scoring import Conditions, Score, score, with_sum_rates
from cbedge.benchmarks.accuracy.survey import check_same_frames, survey
from cbedge.benchmarks.rivals import Geometry, Subbands, SubcarrierDft, WidebandDft
from cbedge.benchmarks.rivals.contender import CodebookContender, Contender
from cbedge.benchmarks.rivals.standard import standard_rivals
from cbedge.codebooks.samples import split_samples
from cbedge.runtime.channels import Channels
from cbedge.runtime.channels.marks import kept_marks
from cbedge.runtime.limits import MAX_SEARCH_BITS, check_range
from cbedge.runtime.schemes.stages import StagesScheme

PLOTS = SGCS_PLOT, RATE_PLOT, SUM_RATE_PLOT = "sgcs-bits.png", "rate-snr.png", "sum-rate-snr.png"


@dataclass(frozen=True)
class RateResult:
    samples: int
    blank_samples: int
    conditions: Conditions
    users: int | None
    array: str
    mapping: str | None  # how the standard codebooks see the array
    subbands: int
    left_out: dict[str, str]  # rival: reason
    trained_on_these_channels: list[str]
    csinet: list[dict[str, Any]]
    scores: list[Score]

    def figures(self) -> dict[str, Any]:
        return {"snr_db": self.conditions.snr_grid_db.tolist(), **asdict(self)}

    def text(self) -> str:
        tables = [table(self.scores, self.conditions) for table in (score_table, snr_table)]
        if self.users:
            tables.append(snr_table(self.scores, self.conditions, sum_rate=True))
        return "\n\n".join([*tables, "\n".join(self._notes())])

    def plot(self, folder: Path) -> None:
        plot_sgcs(self.scores, folder / SGCS_PLOT)
        plot_rate(self.scores, self.conditions, folder / RATE_PLOT)
        if self.users:
            title = f"Zero-forcing to {self.users} users"
            plot_rate(self.scores, self.conditions, folder / SUM_RATE_PLOT, title, sum_rate=True)

    def _notes(self) -> list[str]:
        conditions = self.conditions
        notes = [
            f"Scored {self.samples} samples, and left out {self.blank_samples} blank ones.",
            *LEGEND,
            f"Array: {self.array} (--array changes it).",
        ]
        if self.mapping:
            notes.append(f"Type I and eType II: {self.mapping}; {self.subbands} subbands.")
        notes += [f"Left out {name}: {reason}." for name, reason in self.left_out.items()]
        notes += map(describe_csinet, self.csinet)
        if conditions.estimation_snr_db is not None:
            notes.append(f"The UE's channel estimate has {conditions.estimation_snr_db:g} dB SNR.")
        if conditions.bit_error_rate:
            notes.append(f"Each feedback bit flips with probability {conditions.bit_error_rate:g}.")
        if self.users:
            notes.append(f"Sum rate: zero-forcing to {self.users} random users at equal power.")
        notes += [
            f"{name} was trained on these channels, so its score is too high."
            for name in self.trained_on_these_channels
        ]
        return notes


def measure_rate(
    channels: Channels,
    codebooks: Sequence[CodebookContender],
    conditions: Conditions,
    *,
    array: str | None = None,
    subband_size: int | None = None,
    users: int | None = None,
    csinet: tuple[Channels, CsiNetPlan] | None = None,
    allow_training: bool = False,
) -> RateResult:
    """Score the codebooks, the rivals and perfect CSI. `csinet` gives its training channels."""
    shape = channels.frame_shape
    for each in codebooks:
        check_same_frames(channels, each.ue.frame_shape, each.name)
    geometry = Geometry.parse(array, shape[1])
    subbands = _subbands(codebooks, subband_size)
    standard = standard_rivals(geometry, subbands)
    if users is not None:
        check_range(f"With {shape[1]} antennas, the number of users", users, shape[1])

    marks = {each.name: each.ue.codebook.training_marks for each in codebooks}
    if csinet:
        check_same_frames(channels, csinet[0].frame_shape, "The training set")
        split = split_samples(csinet[0], 1, np.random.default_rng(conditions.seed))
        marks["CsiNet"] = kept_marks(split.marks)
    found = survey(channels, marks, allow_training)
    if users:
        rng = np.random.default_rng(conditions.seed)
        draws = found.usable[draw_users(channels.groups[found.usable], users, rng)]
    learned, records = csinet[1].train(split, conditions.seed) if csinet else ([], [])

    sizes = sorted({min(each.bits, MAX_SEARCH_BITS) for each in codebooks})
    contenders: list[Contender] = [
        *codebooks,
        *(WidebandDft(shape, bits, geometry) for bits in sizes),
        *standard.rivals,
        *learned,
        SubcarrierDft(shape, sizes[-1], geometry),
    ]
    scores = score(channels, contenders, conditions)
    if users:
        scores = with_sum_rates(scores, channels, draws, contenders, conditions)
    return RateResult(
        len(found.usable),
        len(channels) - len(found.usable),
        conditions,
        users,
        str(geometry),
        standard.mapping,
        len(subbands),
        standard.left_out,
        found.trained_on,
        records,
        scores,
    )


def _subbands(codebooks: Sequence[CodebookContender], size: int | None) -> Subbands:
    """Like for like: unless told otherwise, the rivals get the finest that a codebook has."""
    schemes = [each.ue.codebook.scheme for each in codebooks]
    edges = [scheme.edges for scheme in schemes if isinstance(scheme, StagesScheme)]
    if edges and size is None:
        return Subbands(max(edges, key=len))
    return Subbands.of(schemes[0].subcarriers, size)
