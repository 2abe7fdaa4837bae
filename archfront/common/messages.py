"""Logging and progress bars. Both go to standard error, so that standard output holds only results."""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("archfront")

# Markup and emoji codes are off because messages quote users' text.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

NOTICE = 25
"""The log level for a choice made on the user's behalf. Reports repeat these messages and the warnings."""


class _ConsoleHandler(logging.Handler):
    """Prints log records, with a prefix on notices and warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        label = {NOTICE: "note: ", logging.WARNING: "warning: "}.get(record.levelno, "")
        console.print(label + printable(record.getMessage()))


log.addHandler(_ConsoleHandler())
log.setLevel(logging.INFO)
log.propagate = False


def printable(text: str) -> str:
    """Escape control characters, so that a user's text cannot send commands to the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def notice(message: str) -> None:
    """Log a choice that was made on the user's behalf."""
    log.log(NOTICE, message)


@contextmanager
def collected_notices() -> Iterator[list[str]]:
    """Yield a list that collects the notices and warnings logged inside the block."""
    notices: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= NOTICE:
            notices.append(record.getMessage())
        return True

    log.addFilter(collect)
    try:
        yield notices
    finally:
        log.removeFilter(collect)


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a progress bar on a terminal or in a notebook, and yield the function that advances it."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not total or not (console.is_terminal or console.is_jupyter),
    )
    with bar:
        task = bar.add_task(label, total=total, completed=done)
        yield lambda steps: bar.advance(task, steps)


_flags: ContextVar[Collection[str] | None] = ContextVar("flags", default=None)


@contextmanager
def offering_flags(flags: Collection[str]) -> Iterator[None]:
    """Declare the flags of the running command, so that `advice` omits hints about any others."""
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def advice(flag: str, text: str) -> str:
    """Return `text` with `flag` in place of its first `{}`, or nothing if the running command lacks that flag."""
    flags = _flags.get()
    return text.replace("{}", flag, 1) if flags is None or flag in flags else ""
