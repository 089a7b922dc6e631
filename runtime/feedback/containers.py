"""Named arrays as a .npz or .mat file, for Python, MATLAB and Octave."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.support.files import PathLike, write_whole


def checked_suffix(path: PathLike, suffixes: Sequence[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise CbedgeError(f"Cannot tell the format of {path}. End it in {' or '.join(suffixes)}.")
    return suffix


def save_tables(path: PathLike, tables: Mapping[str, Any], fingerprint: str) -> None:
    """Write the tables and the codebook's fingerprint, whole or not at all."""
    matlab = checked_suffix(path, (".npz", ".mat")) == ".mat"
    with write_whole(path) as file:
        if matlab:
            write_mat(file, tables, fingerprint)
        else:
            with zipfile.ZipFile(file, "w") as archive:
                write_npz(archive, tables, fingerprint)


def write_mat(file: IO[bytes], tables: Mapping[str, Any], fingerprint: str) -> None:
    """Vectors become columns, so that row i of every table belongs together."""
    from scipy.io import savemat

    # MATLAB's arithmetic on an integer scalar rounds the result, so sizes go as doubles.
    values = {name: float(each) if type(each) is int else each for name, each in tables.items()}
    values["fingerprint"] = np.frombuffer(bytes.fromhex(fingerprint), np.uint8)
    savemat(file, values, oned_as="column")


def write_npz(archive: zipfile.ZipFile, tables: Mapping[str, Any], fingerprint: str) -> None:
    for name, values in {**tables, "fingerprint": fingerprint}.items():
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            npy.write_array(member, np.asarray(values), allow_pickle=False)
