"""The values that `--label-column` takes, and how a refusal offers them."""

import re
import shlex
from collections.abc import Collection, Mapping
from typing import Literal

from archfront.datasets.notes import first_few

BY_NAME = "name"
FOLDER_LEVEL = re.compile(r"folder:([1-9][0-9]*|last|all)")

Cells = Literal["whole", "split"]
"""Whether a cell is one class whatever it holds, or may list several."""


def column_and_cells(choice: str) -> tuple[str, Cells | None]:
    """Divide a value such as `tags:whole` into a column's title and how its cells are read."""
    title, _, ending = choice.rpartition(":")
    if title and ending == "whole":
        return title, "whole"
    return (title, "split") if title and ending == "split" else (choice, None)


def column_number(title: str) -> int | None:
    """Return the number, counted from 1, of a column given as `column_3` or `3`."""
    return int(found[1]) if (found := re.fullmatch(r"(?:column_)?([1-9][0-9]{0,3})", title)) else None


def offer(choices: Mapping[str, Collection[str]]) -> str:
    """List values of `--label-column`, each with the classes that it gives."""
    lines = [
        f"  --label-column {shlex.quote(choice)}  for {counted(len(names), 'class', 'classes')}: "
        + first_few(sorted(names))
        for choice, names in choices.items()
    ]
    return "\n".join(["Give one of:" if len(lines) > 1 else "Give:", *lines])


def counted(count: int, one: str, many: str) -> str:
    """Return a count with its noun."""
    return f"{count:,} {one if count == 1 else many}"
