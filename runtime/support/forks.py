"""A lock that a forked child can take, whichever of its parent's threads held it."""

import os
import threading
import weakref
from typing import Protocol


class HasLock(Protocol):
    _lock: threading.Lock


_owners: "weakref.WeakSet[HasLock]" = weakref.WeakSet()


def new_lock(owner: HasLock) -> threading.Lock:
    """For `owner._lock`, which a child gets anew. What it guards must bear an abandoned call."""
    _owners.add(owner)
    return threading.Lock()


def _renew_locks() -> None:
    for owner in _owners:
        owner._lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_locks)
