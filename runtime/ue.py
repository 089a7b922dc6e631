"""The UE side: a channel frame in, a report out."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cbedge.runtime.adaptation import adapt, best_candidate, choose_cqi
from cbedge.runtime.backends import open_backend
from cbedge.runtime.backends.backend import OUT_OF_RANGE, Step
from cbedge.runtime.codebook import Codebook, as_codebook
from cbedge.runtime.errors import UnusableFrameError
from cbedge.runtime.frames import as_array, at_unit_scale
from cbedge.runtime.frames.occupancy import without_filler
from cbedge.runtime.packing import to_rows
from cbedge.runtime.report import Report, Reports, join
from cbedge.runtime.requests import Requests, checked_noise
from cbedge.runtime.support.closing import Closing
from cbedge.runtime.support.cores import frames_per_share, in_parallel
from cbedge.runtime.support.files import PathLike
from cbedge.runtime.support.forks import new_lock

if TYPE_CHECKING:
    from cbedge.runtime.tracking.state import Rules
    from cbedge.runtime.tracking.tracker import Tracker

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
        self._plain_bits = sum(self._widths)
        self.requests = Requests(self._scheme)
        self._rules: Rules | None = None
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
        elif frame.ndim == 3:
            clean = _as_complex64(self.requests.frames(frame, batch=False))[0]
            with self._lock:
                found = self._backend.search_antennas(clean)
            if found and found[0] != OUT_OF_RANGE:
                return join(found, self._widths)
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
            return Report(self.encode(frame), self._plain_bits)
        h = self.requests.frames(frame, batch=False)
        noise = None if noise_power is None else checked_noise(noise_power, 1)
        ranks, bits = self.requests.ranks(h.shape[1], rank, bits, noise is not None)
        request = self.requests.widths(ranks, bits)
        fields = self._search(h, request, None, self._lock)
        best, cqi = 0, None
        if noise is not None:
            (best,), (cqi,) = (each.tolist() for each in self._adapt(h, fields, request, noise))
        widths = request[best].ravel().tolist()
        return Report(join(fields[0, best].tolist(), widths), sum(widths), ranks[best], cqi)

    def report_batch(
        self,
        frames: ArrayLike,
        *,
        rank: int | None = None,
        bits: int | None = None,
        noise_power: ArrayLike | None = None,
    ) -> Reports:
        """`report` for each frame along the first axis. `noise_power` is for all, or for each."""
        h = self.requests.frames(frames, batch=True)
        noise = None if noise_power is None else checked_noise(noise_power, len(h))
        request = self.requests.widths(
            *self.requests.ranks(h.shape[1], rank, bits, noise is not None)
        )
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

    def track(self, ahead: int = 0, first_sequence: int | None = None) -> "Tracker":
        """A new tracker for one moving UE, whose reports are for `ahead` frames after their own.

        The BS decodes them with `BS.track`. A tracker is for one thread at a time.
        first_sequence: by default random, so that a restart is never taken for the run before.
        """
        self._scheme.check_request(None, None, tracked=True)
        from cbedge.runtime.tracking.state import Rules  # imports Numba
        from cbedge.runtime.tracking.tracker import Tracker

        if not self._rules:
            self._rules = Rules(self._scheme)
            Tracker(self, self._rules, 2, 0).warm_up()
        return Tracker(self, self._rules, ahead, first_sequence)

    def steps(self) -> dict[str, Step]:
        """The back end's steps by name, for benchmarks. They take clean frames and no lock."""
        return self._backend.steps()

    def close(self) -> None:
        """Free the back end's resources now."""
        with self._lock:
            self._backend.close()

    def __reduce__(self) -> tuple[type["UE"], tuple[Codebook, str]]:
        return type(self), (self.codebook, self.backend)

    def _search(
        self, h: np.ndarray, request: np.ndarray, first: int | None, lock: AbstractContextManager
    ) -> np.ndarray:
        """Each candidate's fields. `first` is the first frame's number, for messages."""
        clean = _as_complex64(h)
        with lock:
            fields = self._backend.search_request(clean, request)
        for row in (fields[:, 0, 0] == OUT_OF_RANGE).nonzero()[0].tolist():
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
        if found := self._backend.candidate_sinr(h, fields, request, noise_power):
            return best_candidate(*found)
        widths = np.tile(request.reshape(len(request), -1), (len(h), 1))
        w = self._scheme.decode(Reports(fields.reshape(widths.shape), widths))
        return adapt(h, w.reshape(len(h), len(request), *w.shape[1:]), noise_power)

    def _warm_up(self) -> None:
        """Pay for first calls and page faults now, not on the user's first frame."""
        noise = np.random.default_rng(0).standard_normal((*self.frame_shape, 2), np.float32)
        frame = noise.view(np.complex64)[..., 0]
        self.encode(frame)
        if self.rank > 1:
            self.report(frame, noise_power=1.0)
        choose_cqi(np.ones((1, 1, 1)), np.ones((1, 1, 1), bool))  # it makes its table


def _as_complex64(frames: np.ndarray) -> np.ndarray:
    if frames.dtype is _COMPLEX64 and frames.flags.c_contiguous and frames.flags.aligned:
        return frames
    with np.errstate(over="ignore", invalid="ignore"):  # such a frame takes the slow path
        return np.require(frames, _COMPLEX64, ["C_CONTIGUOUS", "ALIGNED"])
