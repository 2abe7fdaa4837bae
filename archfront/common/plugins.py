"""Load users' spaces, objectives and selectors, given as `module:name` or installed as entry points."""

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
    """Return the name of a function, or the class name of a callable object."""
    return getattr(function, "__name__", type(function).__name__)


def full_name(plugin: Any) -> str:
    """Return `module:name` for a class or a function, and `module:Class()` for an instance, which is not importable."""
    if hasattr(plugin, "__qualname__"):
        return f"{plugin.__module__}:{plugin.__qualname__}"
    return f"{full_name(type(plugin))}()"


@contextmanager
def using(plugins: Iterable[Any]) -> Iterator[None]:
    """Let `find_plugin` find the objects among `plugins` by name, even if they are in no importable module."""
    objects = [plugin for plugin in plugins if not isinstance(plugin, str)]
    token = _objects.set({name(plugin): plugin for name in (short_name, full_name) for plugin in objects})
    try:
        yield
    finally:
        _objects.reset(token)


@contextmanager
def trusting_only(plugins: Collection[Any]) -> Iterator[None]:
    """Let `find_plugin` load only `plugins` and installed entry points.

    A stored run may come from anyone, so the code that it names is imported only if the user names it too.
    """
    token = _trusted.set([plugin for plugin in plugins if isinstance(plugin, str)])
    try:
        with using(plugins):
            yield
    finally:
        _trusted.reset(token)


def find_plugin(kind: str, name: str, built_in: Iterable[str]) -> Any:
    """Return the plugin `name`: an object passed to `using`, a `module:name`, or an entry point.

    Entry points are looked up in the group `archfront.{kind}s`. The `built_in` names are only listed in the error.
    """
    objects, trusted = _objects.get() or {}, _trusted.get()
    if name in objects:
        return objects[name]
    installed = {entry.name: entry.value for entry in entry_points(group=f"archfront.{kind}s")}
    if trusted is not None and name not in trusted and name not in installed:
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
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.append(here)
    try:
        return pkgutil.resolve_name(installed.get(name, name))
    except Exception as error:
        raise InputError(f"cannot load the {kind} {name}: {type(error).__name__}: {error}") from error
