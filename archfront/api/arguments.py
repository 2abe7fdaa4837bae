"""What the public functions take, and how it becomes settings."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from archfront.common.cache import cache_folder
from archfront.common.deferred import deferred
from archfront.common.errors import InputError
from archfront.common.files import digest, write_file
from archfront.common.folders import user_path
from archfront.common.plugins import full_name, short_name
from archfront.objectives.catalogue import BUILT_IN
from archfront.spaces.space import Space
from archfront.tables.architectures import ArchitectureTable, read_architectures
from archfront.tables.published import table_path

if TYPE_CHECKING:
    import pandas
else:
    pandas = deferred("pandas")

AnyPath: TypeAlias = str | Path
AnySpace: TypeAlias = str | type[Space] | Space | Callable[[], type[Space] | Space]
AnyTable: TypeAlias = "str | Path | pandas.DataFrame"
Tables: TypeAlias = "AnyTable | Sequence[AnyTable]"
Paths: TypeAlias = AnyPath | Sequence[AnyPath]
Names: TypeAlias = str | Sequence[str]
Objectives: TypeAlias = str | Callable[..., Any] | Sequence[str | Callable[..., Any]]
AnySelector: TypeAlias = Any
"""A name, a class with `select(objectives, keep)`, an instance of one, or a function of those two arguments."""
Numbers: TypeAlias = float | str | Sequence[float]
ByName: TypeAlias = Mapping[str, Any] | Names
"""`{"macs": "300M"}`, or `"macs=300M"`."""
Trust: TypeAlias = AnySpace | Callable[..., Any] | Collection[Any]
"""A run's own space, selector and functions, or their `module:name`."""


class Options(NamedTuple):
    named: dict[str, Any]
    """With a name in place of each function, space and frame."""
    objects: list[Any]
    """The user's code that the call itself names, which is therefore trusted."""


def options_of(arguments: Mapping[str, Any], *others: str) -> Options:
    """From a function's arguments, but for `others`."""
    named = {name: value for name, value in arguments.items() if name not in others and value is not None}
    functions: dict[str, Any] = {}
    for option in ("objectives", "maximize", "minimize"):
        if not isinstance(named.get(option, ""), str):
            given = several(named[option])
            for function in filter(callable, given):
                name = short_name(function)
                if name in BUILT_IN or functions.setdefault(name, function) is not function:
                    raise InputError(f"the function {name} has the name of another objective; rename it")
            named[option] = [short_name(each) if callable(each) else each for each in given]
    objects = list(functions.values())
    if not isinstance(named.get("space", ""), str):
        objects.append(named["space"])
        named["space"] = full_name(named["space"])
    if not isinstance(named.get("selector", ""), str):
        objects.append(named["selector"])
        named["selector"] = full_name(named["selector"])
    elif ":" in named.get("selector", ""):
        objects.append(named["selector"])
    if "table" in named:
        named["table"] = [_saved(each) if is_frame(each) else each for each in several(named["table"])]
    return Options(named, objects)


def several(given: Any) -> list[Any]:
    """One thing, or a collection of them, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not (isinstance(given, str) or is_frame(given)) else [given]


def is_frame(thing: object) -> bool:
    return hasattr(thing, "iloc") and hasattr(thing, "columns")


def optional_path(path: AnyPath | None) -> Path | None:
    return None if path is None else user_path(path)


def measured_table(table: AnyTable) -> ArchitectureTable:
    """From a frame, a file or a published table's name."""
    return read_architectures(table_path(table) if isinstance(table, str | Path) else table)


def _saved(frame: "pandas.DataFrame") -> Path:
    """Settings name files, so that a run can be resumed."""
    text = frame.to_csv(index=False)
    write_file(path := cache_folder() / "tables" / f"frame-{digest(text)}.csv", text)
    return path
