"""Users' own spaces and objectives, named as `module:name` or installed as entry points."""

import pkgutil
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError, unknown_name

_trusted: ContextVar[Collection[str] | None] = ContextVar("trusted", default=None)


@contextmanager
def trusting_only(names: Collection[str]) -> Iterator[None]:
    """For names that come from a stored run, which may be anyone's: import none that the user did not repeat."""
    token = _trusted.set(names)
    try:
        yield
    finally:
        _trusted.reset(token)


def find_plugin(kind: str, name: str, built_in: Iterable[str]) -> Any:
    """Load `module:name`, or the entry point `name` of the group `archfront.spaces` or `archfront.objectives`."""
    installed = {entry.name: entry.value for entry in entry_points(group=f"archfront.{kind}s")}
    if (trusted := _trusted.get()) is not None and name not in trusted and name not in installed:
        if ":" not in name:
            raise InputError(f"the run's {kind} {name!r} is not installed; if it was a function, pass it in trust=")
        raise InputError(
            f"the run names code that would be imported and run. If you trust it, add --trust {shlex.quote(name)}"
        )
    if ":" not in name and name not in installed:
        raise unknown_name(kind, name, [*built_in, *installed, "module:name"])
    # An installed command, unlike `python -m`, does not look in the current folder.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return pkgutil.resolve_name(installed.get(name, name))
    except Exception as error:
        raise InputError(f"cannot load the {kind} {name}: {type(error).__name__}: {error}") from error
