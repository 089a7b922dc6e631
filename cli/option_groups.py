"""Several click options as one decorator."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Command = TypeVar("Command", bound=Callable[..., Any])


def with_options(command: Command, options: Sequence[Callable[[Command], Command]]) -> Command:
    """They appear in --help in this order."""
    for option in reversed(options):
        command = option(command)
    return command
