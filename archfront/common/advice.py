"""Hints that name a flag, for code that several commands share. A hint is shown only if the command has its flag."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_flags: ContextVar[Collection[str] | None] = ContextVar("flags", default=None)


@contextmanager
def command_with(flags: Collection[str]) -> Iterator[None]:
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
