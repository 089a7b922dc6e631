"""Feedback as CSV: a header, then one row per frame, each with its bits and codebook."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.feedback.columns import DETAILS, NO_CQI, SEQUENCE
from cbedge.runtime.packing import index_text, to_ints
from cbedge.runtime.support.files import PathLike, write_whole

FINGERPRINT_DIGITS = 16
_ROWS_AT_ONCE = 10_000
_TRUTH = {"0": False, "false": False, "1": True, "true": True}


def write_csv(
    path: PathLike, columns: Mapping[str, np.ndarray], bits: int, fingerprint: str
) -> None:
    # The 0x keeps a spreadsheet from reading hex digits as a number.
    ending = (bits, f"0x{fingerprint[:FINGERPRINT_DIGITS]}")
    with write_whole(path) as file:
        file.write(f"{','.join(columns)},bits,fingerprint\n".encode())
        for start in range(0, len(columns["valid"]), _ROWS_AT_ONCE):
            index, valid, *more = (each[start : start + _ROWS_AT_ONCE] for each in columns.values())
            texts = (index_text(each, bits) for each in to_ints(index))
            cells = (each.tolist() for each in (valid.astype(int), *more))
            lines = (",".join(map(str, row + ending)) for row in zip(texts, *cells, strict=True))
            file.write("".join(f"{line}\n" for line in lines).encode())


def read_csv(path: Path) -> tuple[dict[str, list[int]], set[str]]:
    """The columns that make up reports, and the fingerprints that the rows name."""
    text = path.read_text("utf-8-sig")
    header = re.search(r"(?im)^.*\bindex\b.*\bfingerprint\b|^.*\bfingerprint\b.*\bindex\b", text)
    separator = header and re.search(r"[,;\t|]", header[0])
    if not header or not separator:
        raise ValueError("it has no header with index, valid and fingerprint")
    rows = csv.reader(
        io.StringIO(text[header.start() :]), delimiter=separator[0], skipinitialspace=True
    )
    names = [re.sub(r"[\s-]+", "_", name.strip().lower()) for name in next(rows)]
    lines_above = text.count("\n", 0, header.start())
    details = [name for name in (*DETAILS, SEQUENCE, "ue") if name in names]
    columns: dict[str, list[int]] = {name: [] for name in ("index", "valid", *details)}
    fingerprints = set()
    for row in rows:
        if not "".join(row).strip():
            continue
        cells = dict(zip(names, (cell.strip().lower() for cell in row), strict=False))
        try:
            columns["index"].append(_whole_number(cells["index"]))
            columns["valid"].append(_TRUTH[cells["valid"].removesuffix(".0")])
            for name in details:
                no_cqi = name == "cqi" and not cells[name]
                columns[name].append(NO_CQI if no_cqi else _whole_number(cells[name]))
            fingerprints.add(f"{int(cells['fingerprint'], 16):0{FINGERPRINT_DIGITS}x}")
        except (KeyError, ValueError):
            raise CbedgeError(
                f"Line {lines_above + rows.line_num} of {path} is {separator[0].join(row)[:80]!r}. "
                "It needs an index with all its digits, 0 or 1 for valid, "
                f"{''.join(f'a whole {name}, ' for name in details)}and a fingerprint."
            ) from None
    return columns, fingerprints


def _whole_number(text: str) -> int:
    """Not one with an exponent: a spreadsheet that writes one has dropped the low digits."""
    return int(text, 16) if text.startswith("0x") else int(text.removesuffix(".0"))
