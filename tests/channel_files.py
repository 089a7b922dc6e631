"""Writes arrays in each container, the way that NumPy, MATLAB and h5py store them."""

from functools import partial

import h5py
import numpy as np
import scipy.io

from cbedge.runtime.frames import with_rx


def write_npy(path, convert=np.ascontiguousarray, **arrays):
    (array,) = arrays.values()
    with path.open("wb") as file:
        np.save(file, convert(array))


def write_npz(path, save=np.savez, **arrays):
    with path.open("wb") as file:
        save(file, **arrays)


def write_mat5(path, compress=False, **arrays):
    scipy.io.savemat(path, arrays, appendmat=False, do_compression=compress)


def write_mat73(path, storage=None, **arrays):
    """HDF5 after a 512-byte header, with the axes reversed and complex numbers as records."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            values = np.ascontiguousarray(array.T)
            if array.dtype.kind == "c":
                values = values.view([("real", array.real.dtype), ("imag", array.real.dtype)])
            file.create_dataset(name, data=values, **(storage or {}))
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_hdf5(path, storage=None, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(f"site/{name}", data=array, **(storage or {}))


def big_endian(array):
    return array.astype(array.dtype.newbyteorder(">"))


WRITERS = {
    "plain.npy": write_npy,
    "fortran.npy": partial(write_npy, convert=np.asfortranarray),
    "big-endian.npy": partial(write_npy, convert=big_endian),
    "stored.npz": write_npz,
    "compressed.npz": partial(write_npz, save=np.savez_compressed),
    "v6.mat": write_mat5,
    "v7.mat": partial(write_mat5, compress=True),
    "v73.mat": write_mat73,
    "v73-compressed.mat": partial(write_mat73, storage={"compression": "gzip"}),
    "plain.h5": write_hdf5,
    "big-endian.h5": lambda path, **arrays: write_hdf5(
        path, **{name: big_endian(array) for name, array in arrays.items()}
    ),
    "compressed.h5": partial(write_hdf5, storage={"compression": "gzip", "shuffle": True}),
}


def save(folder, container, **arrays):
    WRITERS[container](folder / container, **arrays)
    return folder / container


# From (sample, [rx,] subcarrier, antenna) to each tool's layout.
TOOL_LAYOUTS = {
    "cbedge": lambda h: h,
    "complex128": lambda h: h.astype(np.complex128),
    "reim-last": lambda h: np.stack([h.real, h.imag], -1),
    "reim-second": lambda h: np.stack([h.real, h.imag], 1),
    "sionna": lambda h: with_rx(h).swapaxes(2, 3)[:, None, :, None, :, None],
    "sionna-uplink": lambda h: with_rx(h).transpose(0, 3, 1, 2)[:, None, :, None, :, None],
    "deepmimo": lambda h: with_rx(h).swapaxes(2, 3),
    "cost2100": lambda h: with_rx(h).swapaxes(1, 2),
    "quadriga": lambda h: with_rx(h).transpose(1, 3, 2, 0),
    "matlab5g": lambda h: with_rx(h).transpose(2, 1, 3, 0)[:, None],
}


def csinet_ht(h):
    """The first 32 taps of 32-antenna channels, as (N, 2048) between 0 and 1."""
    x = np.fft.fft(np.fft.ifft(h, axis=1)[:, :32], axis=2).transpose(0, 2, 1)
    x = x / (2 * np.abs(x).max())
    return 0.5 + np.stack([x.real, x.imag], 1).reshape(len(h), -1).astype(np.float64)
