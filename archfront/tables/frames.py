"""Convert pandas frames and numpy arrays to tables. Floats are written in full, so they are read back exactly."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from archfront.common.errors import InputError
from archfront.tables.table import Table, numbered_header

if TYPE_CHECKING:
    from pandas import DataFrame


def is_frame(source: object) -> TypeGuard["DataFrame"]:
    """Return whether `source` is a data frame, without importing pandas, which takes longer than most commands."""
    return hasattr(source, "iloc") and hasattr(source, "columns")


def frame_table(frame: "DataFrame") -> Table:
    """Convert a pandas data frame to a table of text."""
    values = frame.astype(object).where(frame.notna(), "nan").to_numpy().tolist()
    return _table("the frame", [str(name) for name in frame.columns], values)


def array_table(source: ArrayLike) -> Table:
    """Convert an array of numbers to a table of text."""
    try:
        array = np.asarray(source, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"give the points as a file, a frame or an array of numbers: {error}") from error
    if array.ndim != 2:
        raise InputError(f"the array has the shape {array.shape}; give a row for each point")
    return _table("the array", numbered_header(array.shape[1]), array.tolist())


def _table(name: str, header: list[str], values: list[list[Any]]) -> Table:
    if not values or not header:
        raise InputError(f"{name} is empty")
    rows = [[str(value).strip() for value in row] for row in values]
    return Table(Path(name), header, rows, list(range(len(rows))), separator=None)
