"""Reads feedback files, and refuses one that another codebook made."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cbedge.runtime.channels.containers import list_variables
from cbedge.runtime.codebook import Codebook, as_codebook
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.feedback.csv_format import FINGERPRINT_DIGITS, read_csv
from cbedge.runtime.packing import MAX_INTEGER_BITS, checked_indices, to_rows
from cbedge.runtime.support.arrays import DAMAGE, parse_npy, read_members
from cbedge.runtime.support.files import PathLike

MAX_FEEDBACK_BYTES = 2 << 30


@dataclass(frozen=True)
class Feedback:
    """One row per frame, in order. `index` is as `UE.encode_batch` gives it, and 0 if not valid."""

    index: np.ndarray
    valid: np.ndarray


def read_feedback(path: PathLike, codebook: Codebook | PathLike) -> Feedback:
    """Read the .npz, .mat or .csv that `run` or `serve` wrote with this codebook."""
    path, codebook = Path(path), as_codebook(codebook)
    path.open("rb").close()  # a missing file is not a damaged one
    try:
        indices, valid, fingerprints = _READERS.get(path.suffix.lower(), _read_npz)(path)
        valid = np.asarray(valid, bool).reshape(len(indices))
    except CbedgeError:
        raise
    except (*DAMAGE, csv.Error) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise CbedgeError(
            f"{path} is not a feedback file, or was cut or altered ({cause}). "
            "Give the file that 'cbedge run -o' wrote."
        ) from error

    ours = codebook.fingerprint[:FINGERPRINT_DIGITS]
    if others := {each[:FINGERPRINT_DIGITS] for each in fingerprints} - {ours}:
        raise CbedgeError(
            f"{path} was made with another codebook ({min(others)!r}, and this one is {ours!r}). "
            "Decode it with the codebook that encoded it."
        )
    usable = (index if good else 0 for index, good in zip(indices, valid, strict=True))
    return Feedback(to_rows(checked_indices(usable, codebook.bits), codebook.bits), valid)


def _read_npz(path: Path) -> tuple[np.ndarray, np.ndarray, set[str]]:
    with path.open("rb") as file:
        members = read_members(file, MAX_FEEDBACK_BYTES)
    index, valid, fingerprint = (
        parse_npy(members[f"{name}.npy"]) for name in ("index", "valid", "fingerprint")
    )
    return index, valid, {str(fingerprint)}


def _read_mat(path: Path) -> tuple[np.ndarray, np.ndarray, set[str]]:
    openers = {each.name: each.open for each in list_variables(path) if each.open}
    stored = (openers[name]() for name in ("index", "valid", "bits", "fingerprint"))
    index, valid, bits, fingerprint = (
        array.read(tuple(slice(0, size) for size in array.shape)) for array in stored
    )
    if bits.item() <= MAX_INTEGER_BITS:
        whole = (index == np.floor(index)).all()  # MATLAB makes doubles of what it touches
        index = index.reshape(-1).astype(np.int64 if whole else float)
    return index, valid, {fingerprint.astype(np.uint8).tobytes().hex()}


_READERS: dict[str, Callable[[Path], tuple[Any, Any, set[str]]]] = {
    ".mat": _read_mat,
    ".csv": read_csv,
}
