"""Where cbedge writes, and how it keeps a failure from harming a file."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from cbedge.runtime.errors import CbedgeError

PathLike = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder() -> Path:
    """The folder that holds builds: $CBEDGE_CACHE, or else the user's cache folder."""
    return Path(os.environ.get("CBEDGE_CACHE") or platformdirs.user_cache_dir("cbedge"))


def check_output(path: PathLike, *inputs: PathLike) -> None:
    """Refuse, before any slow work, an output that cannot be written or would replace an input."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise CbedgeError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if not os.access(target.parent, os.W_OK):
        raise CbedgeError(f"Cannot write {path}: its folder is read-only. Choose another.")
    if target.exists() and not target.is_file():
        raise CbedgeError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    # The system lets root write anything, and anyone replace it.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise CbedgeError(f"Cannot write {path}: it is write-protected. Give another name.")
    if any(target == Path(source).resolve() for source in inputs):
        raise CbedgeError(f"{path} is also an input. Give the output another name.")


def check_space(path: PathLike, size: int) -> None:
    check_output(path)
    if size > (free := shutil.disk_usage(Path(path).resolve().parent).free):
        raise CbedgeError(f"{path} needs {_amount(size)}, and its disk has {_amount(free)} free.")


def _amount(size: int) -> str:
    for unit, name in [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")]:
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size} bytes"


@contextmanager
def write_whole(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block ends without an exception.

    It has no name until then, so not even SIGKILL leaves a part behind. On a file system that
    cannot do that, the part is in plain sight.
    """
    check_output(path)
    target = Path(path).resolve()
    draft = f"cbedge-{secrets.token_hex(8)}.part"
    folder = os.open(target.parent, getattr(os, "O_PATH", os.O_RDONLY))  # it may be renamed
    try:
        nameless = _open_nameless(folder)
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
        descriptor = os.open(draft, flags, 0o666, dir_fd=folder) if nameless is None else nameless
        with os.fdopen(descriptor, "rb+") as file:
            yield file
            file.flush()
            with suppress(FileNotFoundError):
                os.fchmod(descriptor, os.stat(target.name, dir_fd=folder).st_mode & 0o7777)
            os.fsync(descriptor)
            if nameless is not None:
                os.link(f"/proc/self/fd/{descriptor}", draft, dst_dir_fd=folder)
        os.replace(draft, target.name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError as error:
        if error.errno in _NO_ROOM and not error.filename:
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
        os.close(folder)


def _open_nameless(folder: int) -> int | None:
    if Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.open(".", os.O_TMPFILE | os.O_RDWR, 0o666, dir_fd=folder)
    return None
