"""The UE side: a channel frame in, a report out."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
from numpy.typing import ArrayLike

from cbedge.runtime.adaptation import adapt, choose_cqi
from cbedge.runtime.backends import open_backend
from cbedge.runtime.backends.backend import OUT_OF_RANGE, Step
from cbedge.runtime.codebook import Codebook, as_codebook
from cbedge.runtime.errors import CbedgeError, UnusableFrameError
from cbedge.runtime.frames import as_array, at_unit_scale, with_rx
from cbedge.runtime.frames.occupancy import without_filler
from cbedge.runtime.limits import MAX_RX
from cbedge.runtime.packing import to_rows
from cbedge.runtime.report import Report, Reports, join
from cbedge.runtime.support.closing import Closing
from cbedge.runtime.support.cores import frames_per_share, in_parallel
from cbedge.runtime.support.files import PathLike
from cbedge.runtime.support.forks import new_lock

_COMPLEX64 = np.dtype(np.complex64)


class UE(Closing):
    """Encodes channel frames with one codebook. Threads may share it.

    It can be sent to another process, which opens the same back end for itself.

    subcarriers: the UE's own grid over the codebook's band. The BS's may differ.

    >>> ue = UE("site.cbk", backend="cpu")
    >>> report = ue.report(h[0], noise_power=n0)
    """

    def __init__(
        self, codebook: Codebook | PathLike, backend: str = "auto", subcarriers: int | None = None
    ) -> None:
        self.codebook = as_codebook(codebook).on_grid(subcarriers)
        self.bits, self.rank = self.codebook.bits, self.codebook.rank
        self.frame_shape = self.codebook.frame_shape
        self.backend, self._backend = open_backend(self.codebook, backend)
        self._scheme = self.codebook.scheme
        self._last_antenna = self.frame_shape.antennas - 1
        self._widths = self._scheme.field_widths
        self._requests: dict[tuple[range, int], np.ndarray] = {}
        self._lock = new_lock(self)
        self._warm_up()

    def encode(self, frame: ArrayLike) -> int:
        """The rank-1 report of all the codebook's bits, as its bare index."""
        frame = frame if type(frame) is np.ndarray else as_array(frame)
        if frame.shape == self.frame_shape and frame.dtype.kind == "c":  # the quickest way
            clean = _as_complex64(frame)
            if clean.item(0) == clean.item(self._last_antenna) != 0:
                clean = without_filler(clean[None])[0]
            with self._lock:
                fields = self._backend.search(clean)
            if fields[0] != OUT_OF_RANGE:
                return fields[0] if len(fields) == 1 else join(fields, self._widths)
        return self.report(frame, rank=1).index

    def encode_batch(self, frames: ArrayLike) -> np.ndarray:
        """`encode` for each: int64 (sample,), or beyond 53 bits big-endian uint8 (sample, byte)."""
        return to_rows(self.report_batch(frames).index, self.bits)

    def report(
        self,
        frame: ArrayLike,
        *,
        rank: int | None = None,
        bits: int | None = None,
        noise_power: float | None = None,
    ) -> Report:
        """The report for one complex (subcarrier, antenna) or (rx, subcarrier, antenna) frame.

        rank: by default the one with the greatest rate at `noise_power`, or without that 1.
        bits: for all layers together. By default the codebook's.
        noise_power: at each UE antenna and subcarrier, on the frame's scale, when the BS sends a
            total power of 1. With it the report has a CQI.

        Raises `UnusableFrameError` if the frame is blank or not finite.
        """
        if rank is None and bits is None and noise_power is None:
            return Report(self.encode(frame), self.bits)
        h = self._checked(as_array(frame), ())
        noise = None if noise_power is None else _checked_noise(noise_power, 1)
        request = self._request(h.shape[1], rank, bits, noise is not None)
        fields = self._search(h, request, None, self._lock)
        best, cqi = 0, None
        if noise is not None:
            (best,), (cqi,) = (each.tolist() for each in self._adapt(h, fields, request, noise))
        widths = request[best].ravel().tolist()
        rank = int(np.count_nonzero(request[best, :, 0]))
        return Report(join(fields[0, best].tolist(), widths), sum(widths), rank, cqi)

    def report_batch(
        self,
        frames: ArrayLike,
        *,
        rank: int | None = None,
        bits: int | None = None,
        noise_power: ArrayLike | None = None,
    ) -> Reports:
        """`report` for each frame along the first axis. `noise_power` is for all, or for each."""
        h = self._checked(as_array(frames), ("sample",))
        noise = None if noise_power is None else _checked_noise(noise_power, len(h))
        request = self._request(h.shape[1], rank, bits, noise is not None)
        fields = np.empty((len(h), request[0].size), np.int64)
        best, cqi = np.zeros((2, len(h)), np.int64)
        # Longer shares mean fewer hand-overs between threads, but each core needs several.
        weight = h.shape[1] * (1 if noise is None else 4 * len(request) * request.shape[1])
        shortest = frames_per_share(weight * self.frame_shape.nbytes)
        step = min(max(shortest, len(h) // 16), 4 * shortest)
        parallel = self._backend.parallel_batches

        def report_share(start: int) -> None:
            share = slice(start, start + step)
            found = self._search(
                h[share], request, start, nullcontext() if parallel else self._lock
            )
            if noise is not None:
                best[share], cqi[share] = self._adapt(h[share], found, request, noise[share])
            fields[share] = found[np.arange(len(found)), best[share]]

        starts = range(0, len(h), step)
        list((in_parallel if parallel and len(starts) > 1 else map)(report_share, starts))
        widths, ranks = request.reshape(len(request), -1), np.count_nonzero(request[..., 0], axis=1)
        if noise is None:
            return Reports(fields, widths[0], ranks[0])
        return Reports(fields, widths[best], ranks[best], cqi)

    def steps(self) -> dict[str, Step]:
        """The back end's steps by name, for benchmarks. They take clean frames and no lock."""
        return self._backend.steps()

    def close(self) -> None:
        """Free the back end's resources now."""
        with self._lock:
            self._backend.close()

    def __reduce__(self) -> tuple[type["UE"], tuple[Codebook, str]]:
        return type(self), (self.codebook, self.backend)

    def _checked(self, frames: np.ndarray, leading_axes: tuple[str, ...]) -> np.ndarray:
        """As (sample, rx, subcarrier, antenna)."""
        if frames.dtype.kind != "c":
            raise CbedgeError(
                f"Channels must be complex numbers, not {frames.dtype}. Join real and imaginary "
                "parts as re + 1j * im, or load a file with read_channels."
            )
        h = with_rx(frames if leading_axes else frames[None])
        if h.shape[2:] != self.frame_shape or not 1 <= h.shape[1] <= MAX_RX:
            axes = ", ".join([*leading_axes, "[rx,] subcarrier", "antenna"])
            raise CbedgeError(
                f"Got shape {frames.shape}, but the codebook is for {self.frame_shape}. Order the "
                f"axes as ({axes}), with at most {MAX_RX} for rx, or design one for this shape."
            )
        return without_filler(h)

    def _request(self, rx: int, rank: int | None, bits: int | None, adapts: bool) -> np.ndarray:
        """The field widths of each report to try: (candidate, layer, field)."""
        self._scheme.check_request(rank, bits)
        bits = self.bits if bits is None else int(bits)
        if rank is None:
            most = min(self.rank, rx, bits // self._scheme.fewest_bits) if adapts else 1
        elif rank > rx:
            raise CbedgeError(f"Rank {rank} needs as many UE antennas, and the frame has {rx}.")
        ranks = range(1, most + 1) if rank is None else range(rank, rank + 1)
        if (ranks, bits) not in self._requests:
            request = np.zeros((len(ranks), ranks[-1], len(self._widths)), np.int64)
            for widths, each in zip(request, ranks, strict=True):
                widths[:each] = self._scheme.report_widths(each, bits)
            self._requests[ranks, bits] = request
        return self._requests[ranks, bits]

    def _search(
        self, h: np.ndarray, request: np.ndarray, first: int | None, lock: AbstractContextManager
    ) -> np.ndarray:
        """Each candidate's fields. `first` is the first frame's number, for messages."""
        clean = _as_complex64(h)
        with lock:
            fields = self._backend.search_request(clean, request)
        for row in np.flatnonzero(fields[:, 0, 0] == OUT_OF_RANGE):
            name = "The frame" if first is None else f"Sample {first + row}"
            fields[row] = self._search_rescaled(h[row], request, name)
        return fields

    def _search_rescaled(self, frame: np.ndarray, request: np.ndarray, name: str) -> np.ndarray:
        """The slow path, for a frame that float32 cannot handle at its own scale."""
        if not np.isfinite(frame).all():
            raise UnusableFrameError(f"{name} holds NaN or infinity, so it has no index. Skip it.")
        if not frame.any():
            raise UnusableFrameError(f"{name} is all zeros, so it has no index. Skip it.")
        scaled = at_unit_scale(frame[None])
        with self._lock:
            (fields,) = self._backend.search_request(scaled, request)
        # If it still fails, all of its energy is outside the delay window.
        return self._scheme.encode(scaled) if fields[0, 0] == OUT_OF_RANGE else fields

    def _adapt(
        self, h: np.ndarray, fields: np.ndarray, request: np.ndarray, noise_power: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's best candidate and its CQI, from the precoders that the BS would decode."""
        widths = np.tile(request.reshape(len(request), -1), (len(h), 1))
        w = self._scheme.decode(Reports(fields.reshape(widths.shape), widths))
        return adapt(h, w.reshape(len(h), len(request), *w.shape[1:]), noise_power)

    def _warm_up(self) -> None:
        """Pay for first calls and page faults now, not on the user's first frame."""
        noise = np.random.default_rng(0).standard_normal((*self.frame_shape, 2), np.float32)
        self.encode(noise.view(np.complex64)[..., 0])
        choose_cqi(np.ones((1, 1, 1)), np.ones((1, 1, 1), bool))  # it makes its table


def _checked_noise(noise_power: ArrayLike, count: int) -> np.ndarray:
    noise = np.asarray(noise_power)
    if noise.dtype.kind not in "fiu" or noise.shape not in ((), (count,)):
        raise CbedgeError("The noise power must be one real number, or one for each frame.")
    if not (usable := (noise > 0) & (noise < np.inf)).all():
        raise CbedgeError(
            f"The noise power must be positive and finite, not {noise[~usable][0]}. It is linear, "
            "not in dB."
        )
    return np.broadcast_to(noise.astype(float), count)


def _as_complex64(frames: np.ndarray) -> np.ndarray:
    if frames.dtype is _COMPLEX64 and frames.flags.c_contiguous and frames.flags.aligned:
        return frames
    with np.errstate(over="ignore", invalid="ignore"):  # such a frame takes the slow path
        return np.require(frames, _COMPLEX64, ["C_CONTIGUOUS", "ALIGNED"])
