"""Lists what a channel file holds, whatever its container."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cbedge.runtime.channels.mat5 import BYTE_ORDERS, HEADER_BYTES, mat5_variables
from cbedge.runtime.channels.numpy_files import npy_variables, npz_variables
from cbedge.runtime.channels.variables import Variable
from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.support.arrays import DAMAGE


def list_variables(path: Path) -> list[Variable]:
    """The first bytes tell the container, so a file's suffix does not matter."""
    if path.exists() and not path.is_file():
        raise CbedgeError(f"{path} is not a regular file. Name the channel files themselves.")
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    with reporting_damage(path):
        if header.startswith(b"\x93NUMPY"):
            return npy_variables(path)
        if header.startswith(b"PK"):
            return npz_variables(path)
        if header[HEADER_BYTES - 4 :] in BYTE_ORDERS:
            return mat5_variables(path, header)
        from cbedge.runtime.channels.hdf5 import hdf5_variables  # h5py is slow to import

        return hdf5_variables(path, matlab=header.startswith(b"MATLAB"))


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except CbedgeError:
        raise
    except DAMAGE as error:
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise CbedgeError(f"{path} is cut or damaged ({cause}). Copy or save it again.") from error
