"""Keeps a scenario's own code out of this process: while it is only being checked, or while it is being graded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

_skipped: ContextVar[dict[str, None] | None] = ContextVar("skipped", default=None)


class Withheld(Exception):
    """The check can't go on without code that `skips` has just withheld."""


@contextmanager
def withholding() -> Iterator[dict[str, None]]:
    """Inside, none of a user's code is loaded. The dictionary's keys come to describe what was skipped."""
    skipped: dict[str, None] = {}
    token = _skipped.set(skipped)
    try:
        yield skipped
    finally:
        _skipped.reset(token)


def is_withheld() -> bool:
    """Whether a user's code must not be loaded now."""
    return _skipped.get() is not None


def skips(description: str) -> bool:
    """Whether the caller must do without the code that it describes. If so, the description is recorded."""
    if (skipped := _skipped.get()) is not None:
        skipped[description] = None
    return skipped is not None


class Delegate(Protocol):
    """Another process, which compiles and runs some of a scenario's files in place of this one."""

    def holds(self, path: Path) -> bool:
        """Whether this is one of those files."""

    def program(self, path: Path) -> Any:
        """Returns a P4 program, compiled."""

    def app(self, name: Any) -> type | None:
        """Returns a class that describes the app with this `PythonName`, or None if that is not an app."""

    def controller(self, blueprint: Any) -> Callable[..., Any] | None:
        """Returns what to call in place of `Controller`, or None if the delegate has none of the blueprint's apps."""


delegate: Delegate | None = None  # set for the life of a process that grades a submission
