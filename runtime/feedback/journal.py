"""A live recording while it is being made: a header, then rows that are only ever appended.

However its writer ends, the rows that reached the disk can be read. docs/formats.md has the bytes.
"""

import json
import os
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from cbedge.runtime.support.progress import log

SUFFIX = ".journal"
MAGIC = b"cbedge journal 1\n"
END, END_MARK = "end", 0xCB5A  # the last field of a row. A power cut can leave zeros.
_WRITE_SECONDS, _SYNC_SECONDS = 0.1, 0.3
_MOST_HELD_BYTES = 64 << 20  # while the disk is full


@dataclass(frozen=True)
class Rows:
    table: np.ndarray  # with named fields
    bits: int
    fingerprint: str


def journal_of(path: Path) -> Path:
    return path.with_name(path.name + SUFFIX)


def header(row: np.dtype, bits: int, fingerprint: str) -> bytes:
    text = json.dumps({"bits": bits, "fingerprint": fingerprint, "fields": row.descr})
    return MAGIC + text.encode() + b"\n"


def read_journal(file: IO[bytes]) -> Rows:
    """Its whole rows, mapped and not read."""
    file.seek(0)
    if file.read(len(MAGIC)) != MAGIC:
        raise ValueError("it has no header")
    described = json.loads(file.readline(4096))
    row = np.dtype([tuple(field) for field in described["fields"]])
    if row.hasobject or not row.itemsize:
        raise ValueError("its rows are not numbers")
    start = file.tell()
    count = (file.seek(0, os.SEEK_END) - start) // row.itemsize
    table = np.memmap(file, row, "r", start, count) if count else np.empty(0, row)
    whole = table[END] == END_MARK
    table = table if whole.all() else table[: whole.argmin()]
    return Rows(table, int(described["bits"]), str(described["fingerprint"]))


class Appender:
    """Takes rows at no cost to the caller. Threads write them, and push them to the disk.

    before_rows: called once, before the first row is written.
    """

    def __init__(self, descriptor: int, name: Path, before_rows: Callable[[], None]) -> None:
        self._descriptor, self._name = descriptor, name
        self._before_rows: Callable[[], None] | None = before_rows
        self._queue: deque[bytes] = deque()
        self.append = self._queue.append
        self._held = bytearray()
        self._unsynced = self._failing = False
        self.failure: OSError | None = None  # the last one
        self.lost_bytes = 0
        self._closing = threading.Event()
        # Apart, so that a disk that is slow to sync keeps no rows from the kernel.
        jobs = [(self._write, _WRITE_SECONDS), (self._sync, _SYNC_SECONDS)]
        self._threads = [threading.Thread(target=self._repeat, args=j, daemon=True) for j in jobs]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join()
        self._attempt(self._write)
        self._attempt(self._sync)
        self.lost_bytes += len(self._held)

    def _repeat(self, job: Callable[[], None], seconds: float) -> None:
        while not self._closing.wait(seconds):
            self._attempt(job)

    def _attempt(self, job: Callable[[], None]) -> None:
        try:
            job()
        except OSError as error:
            if not self._failing:
                log.error(
                    "The recording cannot be written to %s: %s. What was written is safe, and new "
                    "reports wait in memory for a while. The link goes on.",
                    self._name,
                    error.strerror,
                )
            self.failure, self._failing = error, True

    def _write(self) -> None:
        rows = b"".join([self._queue.popleft() for _ in range(len(self._queue))])
        if len(self._held) < _MOST_HELD_BYTES:
            self._held += rows
        else:
            self.lost_bytes += len(rows)
        if self._held and self._before_rows:
            self._before_rows()
            self._before_rows = None
        while self._held:
            del self._held[: os.write(self._descriptor, self._held)]
            self._unsynced = True
        if self._failing and self._unsynced:
            log.warning("The recording is being written again.")
            self._failing = False

    def _sync(self) -> None:
        if self._unsynced:
            self._unsynced = False
            os.fsync(self._descriptor)
