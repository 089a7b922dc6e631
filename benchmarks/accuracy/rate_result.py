"""What `bench rate` found, as JSON figures, tables and plots."""

from dataclasses import asdict, dataclass
from typing import Any

from cbedge.benchmarks.accuracy.layer_scoring import AdaptedScore, LayerPlan, RankScore
from cbedge.benchmarks.accuracy.learned_rival import describe_csinet
from cbedge.benchmarks.accuracy.plots import PlotFolder, plot_rate, plot_sgcs, plot_sgcs_by_rank
from cbedge.benchmarks.accuracy.score_tables import (
    LEGEND,
    adapted_tables,
    rank_table,
    score_table,
    snr_table,
)
from cbedge.benchmarks.accuracy.scoring import Conditions, Score

PLOTS = SGCS_PLOT, RATE_PLOT, SUM_RATE_PLOT = "sgcs-bits", "rate-snr", "sum-rate-snr"


@dataclass(frozen=True)
class RateResult:
    samples: int
    positions: int  # independent ones, which the intervals rest on
    blank_samples: int
    conditions: Conditions
    users: int | None
    array: str
    array_source: str  # how it is known
    mapping: str | None  # how the standard codebooks see the array
    subbands: int
    left_out: dict[str, str]  # rival: reason
    trained_on_these_channels: list[str]
    csinet: list[dict[str, Any]]
    scores: list[Score]

    def figures(self) -> dict[str, Any]:
        return {"snr_db": self.conditions.snr_grid_db.tolist(), **asdict(self)}

    def text(self) -> str:
        return "\n\n".join([*self._tables(), "\n".join(self._notes())])

    def plot(self, folder: PlotFolder) -> None:
        scores, snr_db = self.scores, self.conditions.snr_grid_db
        plot_sgcs(scores, folder.paths(SGCS_PLOT))
        plot_rate(scores, [each.rate_by_snr for each in scores], snr_db, folder.paths(RATE_PLOT))
        if self.users:
            curves, paths = [each.sum_rate_by_snr for each in scores], folder.paths(SUM_RATE_PLOT)
            title = f"Zero-forcing to {self.users} users"
            plot_rate(scores, curves, snr_db, paths, title, measure="Sum rate")

    def _tables(self) -> list[str]:
        tables = [
            score_table(self.scores, self.conditions),
            snr_table(self.scores, self.conditions),
        ]
        if self.users:
            tables.append(snr_table(self.scores, self.conditions, sum_rate=True))
        return tables

    def _notes(self) -> list[str]:
        conditions = self.conditions
        notes = [
            f"Scored {self.samples} samples, and left out {self.blank_samples} blank ones.",
            f"The intervals rest on {self.positions} independent positions.",
            *LEGEND,
            f"Array: {self.array}, {self.array_source} (--array changes it).",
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


@dataclass(frozen=True)
class LayeredResult(RateResult):
    """For UEs with several antennas. `scores` are those of rank 1."""

    rx: int
    plan: LayerPlan
    fixed_rank: list[RankScore]
    own_rank: list[AdaptedScore]

    def figures(self) -> dict[str, Any]:
        return {"pair_snr_db": self.plan.grid_db.tolist(), **super().figures()}

    def plot(self, folder: PlotFolder) -> None:
        plot_sgcs_by_rank(self.fixed_rank, folder.paths(SGCS_PLOT))
        curves, paths = [each.rate_by_snr for each in self.own_rank], folder.paths(RATE_PLOT)
        plot_rate(
            self.own_rank, curves, self.plan.grid_db, paths, snr_name="SNR for each antenna pair"
        )

    def _tables(self) -> list[str]:
        tables = [
            rank_table([each for each in self.fixed_rank if each.rank == rank])
            if rank > 1
            else score_table(self.scores, self.conditions, "Rank 1")
            for rank in self.plan.ranks
        ]
        return tables + adapted_tables(self.own_rank, self.plan)

    def _notes(self) -> list[str]:
        return [
            *super()._notes(),
            f"The UE has {self.rx} antennas. SGCS is against each subband's eigenvectors.",
            "Own rank: each UE picks the rank with the highest rate after an MMSE receiver.",
            "Pair SNR is for each antenna pair (--pair-snr). Rank 1's table takes its SNR after "
            "beamforming (--snr).",
        ]
