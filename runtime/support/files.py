"""Where cbedge writes, and how it keeps a failure from harming a file."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs

from cbedge.runtime.errors import CbedgeError

PathLike = str | os.PathLike[str]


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
    if any(target == Path(source).resolve() for source in inputs):
        raise CbedgeError(f"{path} is also an input. Give the output another name.")


def check_space(path: PathLike, size: int) -> None:
    check_output(path)
    if size > shutil.disk_usage(Path(path).resolve().parent).free:
        raise CbedgeError(f"{path} needs {size / 1e9:.1f} GB, more than its disk has free.")


@contextmanager
def write_whole(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block ends without an exception."""
    check_output(path)
    target = Path(path).resolve()
    draft = target.with_name(f".cbedge-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb+") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
