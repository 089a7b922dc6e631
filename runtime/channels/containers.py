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
        if header.startswith(b"version https://git-lfs"):
            raise CbedgeError(f"{path} is a Git LFS pointer, not the data. Run git lfs pull.")
        if _is_pickle(header):
            raise CbedgeError(
                f"{path} is a torch.save file or another pickle, which cbedge never opens. Load it "
                "yourself, and save the channels with np.save."
            )
        if header.startswith(b"PK"):
            return npz_variables(path)
        if header[HEADER_BYTES - 4 :] in BYTE_ORDERS:
            return mat5_variables(path, header)
        from cbedge.runtime.channels import hdf5  # h5py is slow to import

        if hdf5.is_hdf5(path):
            return hdf5.hdf5_variables(path, matlab=header.startswith(b"MATLAB"))
    if header.startswith(b"MATLAB") or not header:
        raise CbedgeError(f"{path} is empty, cut or damaged. Copy or save it again.")
    kinds = f"{path} is not a .npy, .npz, .mat (v5 to v7.3) or HDF5 file"
    if header.decode("latin-1").translate(dict.fromkeys(b"\t\r\n")).isprintable():
        raise CbedgeError(f"{kinds}, but text. Save the channels as one (Octave: save -v7).")
    raise CbedgeError(
        f"{kinds}. If it holds raw frames, give them on standard input: cbedge run CODEBOOK - < "
        f"{path}. For other commands, save them with np.save."
    )


def _is_pickle(header: bytes) -> bool:
    zipped = header.startswith(b"PK") and b"/data.pkl" in header
    return zipped or header.startswith((b"\x80\x02\x8a", b"\x80\x04\x95", b"\x80\x05\x95"))


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except CbedgeError:
        raise
    except DAMAGE as error:
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise CbedgeError(f"{path} is cut or damaged ({cause}). Copy or save it again.") from error
