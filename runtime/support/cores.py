"""Spreading a batch over the processor's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# A share this large makes Python's part small, and still fits in the last cache.
SHARE_BYTES = 6 << 20
_MOST_FRAMES = 1024  # the search takes its time however small the frame
_MOST_THREADS = 8  # by then memory is the limit


def usable_cores() -> int:
    """Those that this process may run on, which `taskset` narrows."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def frames_per_share(frame_bytes: int) -> int:
    return min(max(1, SHARE_BYTES // frame_bytes), _MOST_FRAMES)


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, in order, taking items only a little ahead so that memory stays flat."""
    threads = min(usable_cores(), _MOST_THREADS)
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
