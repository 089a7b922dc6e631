"""Writes feedback files. Rows wait in a scratch file, so a long recording takes no memory."""

import struct
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np

from cbedge.runtime.codebook import Codebook
from cbedge.runtime.errors import MisreadError
from cbedge.runtime.feedback.columns import DETAIL_TYPE, DETAILS, NO_CQI, details
from cbedge.runtime.feedback.containers import checked_suffix, save_tables
from cbedge.runtime.feedback.csv_format import write_csv
from cbedge.runtime.packing import MAX_INTEGER_BITS, payload_bytes
from cbedge.runtime.report import Report
from cbedge.runtime.support.files import PathLike, check_output
from cbedge.runtime.support.progress import log

SUFFIXES = (".npz", ".mat", ".csv")


class Recorder:
    """Collects a row for each report, with any `more_columns` (name to dtype).

    Rank, CQI and size are left out of a file in which every report is bare.

    The file appears when the `with` block ends without an exception. `live` rows cannot be had
    again, so they are written after one too, unless it says that they were misread.
    """

    def __init__(
        self,
        path: PathLike,
        codebook: Codebook,
        more_columns: Mapping[str, Any] | None = None,
        live: bool = False,
    ) -> None:
        self._csv = checked_suffix(path, SUFFIXES) == ".csv"
        check_output(path)
        self._path, self._codebook, self._live = path, codebook, live
        self._width = payload_bytes(codebook.bits) if codebook.bits > MAX_INTEGER_BITS else 0
        kinds = {**dict.fromkeys(DETAILS, DETAIL_TYPE), **(more_columns or {})}
        more = {name: np.dtype(kind) for name, kind in kinds.items()}
        index = ("index", np.uint8, self._width) if self._width else ("index", np.int64)
        self._row = np.dtype([index, ("valid", bool), *more.items()])
        codes = [f"{self._width}s" if self._width else "q", "?", *(d.char for d in more.values())]
        self._pack = struct.Struct(f"={''.join(codes)}").pack
        # Beside the output, since the usual temporary folder may be in memory.
        self._spool = tempfile.TemporaryFile(dir=Path(path).resolve().parent)  # noqa: SIM115

    def add(self, report: Report | None, *more: float) -> None:
        """One row. None marks a frame that has no report."""
        index = report.index if report else 0
        value = index.to_bytes(self._width, "big") if self._width else index
        self._spool.write(self._pack(value, report is not None, *details(report), *more))

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._spool:
            count = self._spool.tell() // self._row.itemsize
            worth_keeping = self._live and count and not isinstance(error, MisreadError)
            if error is None and not count and Path(self._path).exists():
                log.warning("Nothing was recorded, so %s is left as it was.", self._path)
            elif error is None or worth_keeping:
                self._write(count)

    def _write(self, count: int) -> None:
        self._spool.flush()
        rows = (
            np.memmap(self._spool, self._row, "r", shape=count) if count else np.empty(0, self._row)
        )
        columns = {name: rows[name] for name in self._row.names or ()}
        bits, fingerprint = self._codebook.bits, self._codebook.fingerprint
        full_first_layer = (rows["rank"] == 1) & (rows["report_bits"] == bits)
        if (full_first_layer == rows["valid"]).all() and (rows["cqi"] == NO_CQI).all():
            columns = {name: each for name, each in columns.items() if name not in DETAILS}
        if self._csv:
            write_csv(self._path, columns, bits, fingerprint)
        else:
            save_tables(self._path, {**columns, "bits": bits}, fingerprint)
