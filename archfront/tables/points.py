"""Read any table of numbers as points in objective space."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from archfront.common.errors import InputError, excerpt
from archfront.common.folders import user_path
from archfront.common.messages import log, notice
from archfront.tables.cell_numbers import INFINITE, MISSING, starts_with_number
from archfront.tables.directions import maximised_by_run
from archfront.tables.footers import rows_without_footers
from archfront.tables.frames import array_table, frame_table, is_frame
from archfront.tables.reader import MAX_OBJECTIVES, read_table, split_names
from archfront.tables.table import Table

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Points:
    """The rows of a table as points in objective space."""

    table: Table
    """The table, with exactly one row for each point."""
    rows: NDArray[np.intp]
    """Each point's index in the frame or array, or among the file's rows."""
    columns: list[int]
    """The indexes of the table's objective columns."""
    signs: NDArray[np.int64]
    """-1 for each maximised objective, and 1 for each minimised one."""
    costs: NDArray[np.float64]
    """The [points, objectives] values, with maximised objectives negated."""

    @property
    def names(self) -> list[str]:
        """The names of the objective columns."""
        return [self.table.header[column] for column in self.columns]

    def cells(self, point: int) -> list[str]:
        """Return a point's row as the file has it, but with decimal points and no thousands separators."""
        return [column[point] for column in self._plain_columns]

    @cached_property
    def _plain_columns(self) -> list[list[str]]:
        return [self.table.plain_cells(column) for column in range(len(self.table.header))]


def read_points(
    source: "str | Path | DataFrame | ArrayLike", objectives: Sequence[str] = (), maximized: Sequence[str] = ()
) -> Points:
    """Read points from a file, a frame or an array. By default every numeric column is a minimised objective.

    Summary rows and failed trials are left out, with a warning.
    """
    full_table = _read_source(source)
    body = rows_without_footers(full_table)
    if not body:
        raise InputError(f"{full_table.path} has only rows that sum up others")
    table = full_table.take(body)
    columns = _named_columns(table, objectives) or _default_columns(table)
    maximised_columns = _named_columns(table, maximized)
    if len(columns) > MAX_OBJECTIVES:
        raise InputError(
            f"{table.path} has {len(columns)} columns of numbers, and the limit is {MAX_OBJECTIVES} objectives"
        )
    if unused := [column for column in maximised_columns if column not in columns]:
        # If the column is not numeric, that is the more useful error.
        table.numbers(unused[0], allow_missing=True)
        raise InputError(f"--maximize names {table.header[unused[0]]!r}, which is not among the objectives")
    for column in sorted(maximised_by_run(table).intersection(columns).difference(maximised_columns)):
        notice(f"the column {table.header[column]} is maximised, as in the run that wrote it")
        maximised_columns.append(column)
    finished = _rows_without_failures(table, columns)
    table = table.take(finished)
    signs = np.array([-1 if column in maximised_columns else 1 for column in columns])
    costs = np.column_stack([table.numbers(column, keep_unit=True) for column in columns]) * signs
    return Points(table, np.array(body)[finished], columns, signs, costs)


def _read_source(source: "str | Path | DataFrame | ArrayLike") -> Table:
    if isinstance(source, str | Path):
        return read_table(user_path(source))
    return frame_table(source) if is_frame(source) else array_table(source)


def _named_columns(table: Table, texts: Sequence[str]) -> list[int]:
    """Return the indexes of the named columns. Each text is one name, or else a comma-separated list."""
    return [
        table.column(name) for text in texts for name in ([text] if table.find(text) is not None else split_names(text))
    ]


def _default_columns(table: Table) -> list[int]:
    """Return the numeric columns, and warn of any text column that seems to hold numbers."""
    columns = table.numeric_columns()
    for column in range(len(table.header)):
        if column in columns or table.is_index(column):
            continue
        row = next((row for row, cells in enumerate(table.rows) if starts_with_number(cells[column])), None)
        if row is not None:
            place, cell = table.location(row, column), excerpt(table.rows[row][column])
            log.warning("%s: despite %s the column is taken as text, and is no objective", place, cell)
    if not columns:
        raise InputError(f"{table.path} has no column of numbers")
    return columns


def _rows_without_failures(table: Table, columns: list[int]) -> list[int]:
    """Return the rows that are not failed trials, which have an infinite objective or only missing ones."""
    objectives = [{cells[column].casefold() for column in columns} for cells in table.rows]
    failed = [row for row, cells in enumerate(objectives) if cells & INFINITE or cells <= MISSING]
    if len(failed) == len(table.rows):
        raise InputError(
            f"{table.location(0, columns[0])}: every row is infinite or missing (NaN), so there is no point"
        )
    if failed:
        cells = table.rows[failed[0]]
        column = next((column for column in columns if cells[column].casefold() in INFINITE), columns[0])
        others = f", as are {len(failed) - 1} more" if len(failed) > 1 else ""
        log.warning("%s%s", table.error(failed[0], column, "marks a failed trial, so the row is left out"), others)
    return sorted(set(range(len(table.rows))) - set(failed))
