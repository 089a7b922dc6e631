"""Records reports that cannot be had again, so that no way of ending loses them."""

import fcntl
import os
import re
from pathlib import Path
from typing import IO

from cbedge.runtime.errors import CbedgeError
from cbedge.runtime.feedback.journal import SUFFIX, Appender, journal_of, read_journal
from cbedge.runtime.feedback.recorder import Recorder
from cbedge.runtime.support.arrays import DAMAGE
from cbedge.runtime.support.progress import log


class LiveRecorder(Recorder):
    """Rows go to the journal r.npz.journal, which becomes r.npz however the `with` block ends.

    An earlier r.npz is kept as r.1.npz, r.2.npz and so on. So is the journal of a killed run.
    """

    def __exit__(self, kind: type | None, *_: object) -> None:
        try:
            self._appender.close()
            self._finish(self._file, self._here(), even_if_empty=kind is None)
            for number in self._numbers():
                self._finish_earlier(self._numbered(number))
        except BaseException as error:
            if journal_of(self._here()).exists():
                log.error("The recording is in %s, which decode reads.", journal_of(self._here()))
            if kind is None or not isinstance(error, OSError):  # or the run's own fault comes first
                raise
        finally:
            self._file.close()
            os.close(self._folder)
        if kind is None and self._appender.lost_bytes and self._appender.failure:
            lost = -(-self._appender.lost_bytes // self._row.itemsize)
            raise CbedgeError(
                f"The recording lacks {lost} rows: {self._appender.failure.strerror}."
            )

    def _open(self, header: bytes) -> IO[bytes]:
        self._folder = os.open(self._path.parent, os.O_RDONLY)
        name = journal_of(self._path)
        file = _claim(name)
        if file and file.seek(0, os.SEEK_END):
            with file:
                self._set_aside(self._path)
                self._set_aside(name)
            file = _claim(name)
        if not file:
            os.close(self._folder)
            raise CbedgeError(f"Another process is recording to {self._path}. Give another name.")
        try:
            os.write(file.fileno(), header)
        except OSError as error:
            name.unlink()
            raise CbedgeError(f"Cannot record to {self._path}: {error.strerror}.") from error
        os.fsync(self._folder)
        self._appender = Appender(file.fileno(), name, lambda: self._set_aside(self._here()))
        self._append = self._appender.append
        return file

    def _finish(self, file: IO[bytes], path: Path, even_if_empty: bool = False) -> None:
        rows = read_journal(file)
        path.parent.mkdir(parents=True, exist_ok=True)  # if it was deleted, the rows still exist
        if len(rows.table):
            self._set_aside(path)
        if len(rows.table) or even_if_empty:
            self._save(rows, path)
        os.fsync(self._folder)
        journal_of(path).unlink(missing_ok=True)

    def _finish_earlier(self, path: Path) -> None:
        if journal_of(path).exists() and (file := _claim(journal_of(path))):
            with file:
                try:
                    self._finish(file, path)
                except DAMAGE as error:
                    log.warning("%s is left as it is: %s.", journal_of(path), error)

    def _set_aside(self, path: Path) -> None:
        if path.exists():
            kept = self._numbered(max(self._numbers(), default=0) + 1)
            kept = journal_of(kept) if path.name.endswith(SUFFIX) else kept
            path.rename(kept)
            os.fsync(self._folder)
            log.info("An earlier recording is kept as %s.", kept)

    def _numbers(self) -> list[int]:
        path = self._here()
        stem, suffix = re.escape(path.stem), re.escape(path.suffix)
        pattern = re.compile(rf"{stem}\.(\d+){suffix}({re.escape(SUFFIX)})?")
        found = (pattern.fullmatch(each.name) for each in path.parent.iterdir())
        return sorted({int(match[1]) for match in found if match})

    def _numbered(self, number: int) -> Path:
        return self._here().with_name(f"{self._path.stem}.{number}{self._path.suffix}")

    def _here(self) -> Path:
        """The output, in its folder wherever that has been moved."""
        folder = Path(f"/proc/self/fd/{self._folder}").resolve()
        return folder / self._path.name if folder.is_dir() else self._path


def _claim(path: Path) -> IO[bytes] | None:
    """Open a journal, or None if its writer is alive."""
    file = path.open("ab+")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
