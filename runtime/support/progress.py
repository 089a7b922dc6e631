"""Progress of long work: lines on the `cbedge` logger, and bars on a terminal."""

import logging
import sys
from collections.abc import Iterable
from typing import TypeVar

log = logging.getLogger("cbedge")

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar while `items` is consumed, if the logger is at INFO and stderr is a terminal."""
    if not (log.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    return tqdm(items, desc=description, total=total, leave=False, delay=0.5)
