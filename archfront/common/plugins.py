"""Users' own spaces, objectives and selectors, named as `module:name` or installed as entry points."""

import pkgutil
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError, unknown_name

_objects: ContextVar[Mapping[str, Any] | None] = ContextVar("objects", default=None)
_trusted: ContextVar[Collection[str] | None] = ContextVar("trusted", default=None)


def short_name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def full_name(thing: Any) -> str:
    """`module:name` of a class or a function. An instance's ends in brackets, since no import gives it back."""
    if hasattr(thing, "__qualname__"):
        return f"{thing.__module__}:{thing.__qualname__}"
    return f"{full_name(type(thing))}()"


@contextmanager
def using(things: Iterable[Any]) -> Iterator[None]:
    """Let the objects among `things` be found by their names, though they may be in no importable module."""
    objects = [thing for thing in things if not isinstance(thing, str)]
    token = _objects.set({name(thing): thing for name in (short_name, full_name) for thing in objects})
    try:
        yield
    finally:
        _objects.reset(token)


@contextmanager
def trusting_only(things: Collection[Any]) -> Iterator[None]:
    """For names that come from a stored run, which may be anyone's: import none that the user did not repeat."""
    token = _trusted.set([thing for thing in things if isinstance(thing, str)])
    try:
        with using(things):
            yield
    finally:
        _trusted.reset(token)


def find_plugin(kind: str, name: str, built_in: Iterable[str]) -> Any:
    """An object in use, `module:name`, or the entry point `name` in a group like `archfront.selectors`."""
    if name in (objects := _objects.get() or {}):
        return objects[name]
    installed = {entry.name: entry.value for entry in entry_points(group=f"archfront.{kind}s")}
    if (trusted := _trusted.get()) is not None and name not in trusted and name not in installed:
        if ":" not in name:
            raise InputError(f"the run's {kind} {name!r} is not installed; if it was a function, pass it in trust=")
        if name.endswith("()") or "<" in name or name.startswith("__main__:"):
            raise InputError(f"the run's {kind} {name} was made in Python, and cannot be imported; pass it in trust=")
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
