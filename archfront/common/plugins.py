"""Users' own spaces and objectives, named as `module:name` or installed as entry points."""

import pkgutil
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError, unknown_name


def find_plugin(kind: str, name: str, built_in: Iterable[str]) -> Any:
    """Load `module:name`, or the entry point `name` of the group `archfront.spaces` or `archfront.objectives`."""
    installed = {entry.name: entry.value for entry in entry_points(group=f"archfront.{kind}s")}
    if ":" not in name and name not in installed:
        raise unknown_name(kind, name, [*built_in, *installed, "module:name"])
    # An installed command, unlike `python -m`, does not look in the current folder.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return pkgutil.resolve_name(installed.get(name, name))
    except Exception as error:
        raise InputError(f"cannot load the {kind} {name}: {type(error).__name__}: {error}") from error
