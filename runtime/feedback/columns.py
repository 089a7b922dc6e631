"""What travels beside an index, as the columns of a file: rank, CQI and the report's size."""

from collections.abc import Iterable

import numpy as np

from cbedge.runtime.report import Report

DETAILS = ("rank", "cqi", "report_bits")
DETAIL_TYPE = np.int32
NO_CQI = -1


def is_bare(report: Report, codebook_bits: int) -> bool:
    """Whether the index says it all: rank 1, the codebook's length, and no CQI."""
    return report.rank == 1 and report.bits == codebook_bits and report.cqi is None


def details(report: Report | None) -> tuple[int, int, int]:
    """A row of DETAILS. None stands for a frame that has no report."""
    if report is None:
        return 0, NO_CQI, 0
    return report.rank, NO_CQI if report.cqi is None else report.cqi, report.bits


def detail_columns(reports: Iterable[Report | None]) -> dict[str, np.ndarray]:
    rows = np.fromiter(map(details, reports), (DETAIL_TYPE, len(DETAILS)))
    return dict(zip(DETAILS, rows.T, strict=True))
