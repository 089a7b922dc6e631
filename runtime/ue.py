"""The UE side: a channel frame in, a B-bit index out."""

import threading
from contextlib import nullcontext

import numpy as np
from numpy.typing import ArrayLike

from cbedge.runtime.backends import open_backend
from cbedge.runtime.backends.backend import OUT_OF_RANGE, Step
from cbedge.runtime.codebook import Codebook, as_codebook
from cbedge.runtime.errors import CbedgeError, UnusableFrameError
from cbedge.runtime.frames import at_unit_scale
from cbedge.runtime.packing import to_rows
from cbedge.runtime.report import Report, Reports, join
from cbedge.runtime.support.closing import Closing
from cbedge.runtime.support.cores import frames_per_share, in_parallel
from cbedge.runtime.support.files import PathLike

_COMPLEX64 = np.dtype(np.complex64)


class UE(Closing):
    """Encodes channel frames with one codebook. Threads may share it.

    >>> ue = UE("site.cbk", backend="cpu")
    >>> index = ue.encode(h[0])
    """

    def __init__(self, codebook: Codebook | PathLike, backend: str = "auto") -> None:
        self.codebook = as_codebook(codebook)
        self.bits = self.codebook.bits
        self.frame_shape = self.codebook.frame_shape
        self.backend, self._backend = open_backend(self.codebook, backend)
        self._widths = self.codebook.scheme.field_widths
        self._lock = threading.Lock()
        self._warm_up()

    def encode(self, frame: ArrayLike) -> int:
        """The index, 0 <= index < 2**bits, of one complex (subcarrier, antenna) frame.

        Raises `UnusableFrameError` if the frame is blank or not finite.
        """
        frame = np.asarray(frame)
        if frame.shape != self.frame_shape or frame.dtype.kind != "c":
            self._check(frame, ())
        clean = _as_complex64(frame)
        with self._lock:
            fields = self._backend.search(clean)
        if fields[0] == OUT_OF_RANGE:
            fields = self._search_rescaled(frame, "The frame")
        return fields[0] if len(fields) == 1 else join(fields, self._widths)

    def report(self, frame: ArrayLike) -> Report:
        return Report(self.encode(frame), self.bits)

    def encode_batch(self, frames: ArrayLike) -> np.ndarray:
        """The indices of complex (sample, subcarrier, antenna) frames, one row per sample.

        Returns int64 (sample,), or beyond 53 bits uint8 (sample, byte), big-endian.
        """
        return to_rows(self.report_batch(frames).index, self.bits)

    def report_batch(self, frames: ArrayLike) -> Reports:
        frames = np.asarray(frames)
        self._check(frames, ("sample",))
        # Longer shares mean fewer hand-overs between threads, but each core needs several.
        shortest = frames_per_share(self.frame_shape.nbytes)
        step = min(max(shortest, len(frames) // 16), 4 * shortest)
        parallel = self._backend.parallel_batches

        def search_share(start: int) -> np.ndarray:
            clean = _as_complex64(frames[start : start + step])
            with nullcontext() if parallel else self._lock:
                fields = self._backend.search_batch(clean)
            for row in np.flatnonzero(fields[:, 0] == OUT_OF_RANGE):
                fields[row] = self._search_rescaled(frames[start + row], f"Sample {start + row}")
            return fields

        starts = range(0, len(frames), step)
        shares = (in_parallel if parallel and len(starts) > 1 else map)(search_share, starts)
        none = np.empty((0, len(self._widths)), int)
        return Reports(np.concatenate([none, *shares]), np.array(self._widths))

    def steps(self) -> dict[str, Step]:
        """The back end's steps by name, for benchmarks. They take clean frames and no lock."""
        return self._backend.steps()

    def close(self) -> None:
        """Free the back end's resources now."""
        with self._lock:
            self._backend.close()

    def _check(self, frames: np.ndarray, leading_axes: tuple[str, ...]) -> None:
        if frames.dtype.kind != "c":
            raise CbedgeError(
                f"Channels must be complex numbers, not {frames.dtype}. Join real and imaginary "
                "parts as re + 1j * im, or load a file with read_channels."
            )
        if frames.shape[len(leading_axes) :] != self.frame_shape:
            axes = ", ".join([*leading_axes, "subcarrier", "antenna"])
            raise CbedgeError(
                f"Got shape {frames.shape}, but the codebook is for {self.frame_shape}. Order the "
                f"axes as ({axes}), or design a codebook for this shape."
            )

    def _search_rescaled(self, frame: np.ndarray, name: str) -> list[int]:
        """The slow path, for a frame that float32 cannot handle at its own scale."""
        if not np.isfinite(frame).all():
            raise UnusableFrameError(f"{name} holds NaN or infinity, so it has no index. Skip it.")
        if not frame.any():
            raise UnusableFrameError(f"{name} is all zeros, so it has no index. Skip it.")
        scaled = at_unit_scale(frame[None])
        with self._lock:
            fields = self._backend.search(scaled[0])
        if fields[0] == OUT_OF_RANGE:  # all of its energy is outside the delay window
            return self.codebook.scheme.encode(scaled)[0].tolist()
        return fields

    def _warm_up(self) -> None:
        """Pay for first calls and page faults now, not on the user's first frame."""
        noise = np.random.default_rng(0).standard_normal((*self.frame_shape, 2), np.float32)
        self.encode(noise.view(np.complex64)[..., 0])


def _as_complex64(frames: np.ndarray) -> np.ndarray:
    if frames.dtype is _COMPLEX64 and frames.flags.c_contiguous and frames.flags.aligned:
        return frames
    with np.errstate(over="ignore", invalid="ignore"):  # such a frame takes the slow path
        return np.require(frames, _COMPLEX64, ["C_CONTIGUOUS", "ALIGNED"])
