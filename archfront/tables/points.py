"""Any table of numbers, as points in objective space."""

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
from archfront.tables.directions import declared_maxima
from archfront.tables.figures import INFINITE, MISSING, opens_with_number
from archfront.tables.footers import rows_without_footers
from archfront.tables.frames import array_table, frame_table, is_frame
from archfront.tables.reader import MAX_OBJECTIVES, read_table, split_names
from archfront.tables.table import Table

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Points:
    table: Table
    """Has a row for each point, and no other."""
    rows: NDArray[np.intp]
    """Each point's position in the frame or array, or among the file's rows."""
    columns: list[int]
    signs: NDArray[np.int64]
    costs: NDArray[np.float64]
    """With maximised columns negated."""

    @property
    def names(self) -> list[str]:
        return [self.table.header[column] for column in self.columns]

    def cells(self, point: int) -> list[str]:
        """As the file has them, but with decimal points and no thousands separators."""
        return [column[point] for column in self._plain_columns]

    @cached_property
    def _plain_columns(self) -> list[list[str]]:
        return [self.table.plain_cells(column) for column in range(len(self.table.header))]


def read_points(
    source: "str | Path | DataFrame | ArrayLike", objectives: Sequence[str] = (), maximized: Sequence[str] = ()
) -> Points:
    """Footers and failed trials are left out, with a warning."""
    whole = _table_of(source)
    body = rows_without_footers(whole)
    if not body:
        raise InputError(f"{whole.path} has only rows that sum up others")
    table = whole.only(body)
    columns, larger = _named(table, objectives) or _default_columns(table), _named(table, maximized)
    if len(columns) > MAX_OBJECTIVES:
        raise InputError(
            f"{table.path} has {len(columns)} columns of numbers, and the limit is {MAX_OBJECTIVES} objectives"
        )
    if unused := [column for column in larger if column not in columns]:
        table.numbers(unused[0], allow_missing=True)
        raise InputError(f"--maximize names {table.header[unused[0]]!r}, which is not among the objectives")
    for column in sorted(declared_maxima(table).intersection(columns).difference(larger)):
        notice(f"the column {table.header[column]} is maximised, as in the run that wrote it")
        larger.append(column)
    finished = _rows_without_failures(table, columns)
    table = table.only(finished)
    signs = np.array([-1 if column in larger else 1 for column in columns])
    costs = np.column_stack([table.numbers(column, keep_unit=True) for column in columns]) * signs
    return Points(table, np.array(body)[finished], columns, signs, costs)


def _table_of(source: "str | Path | DataFrame | ArrayLike") -> Table:
    if isinstance(source, str | Path):
        return read_table(user_path(source))
    return frame_table(source) if is_frame(source) else array_table(source)


def _named(table: Table, texts: Sequence[str]) -> list[int]:
    return [
        table.column(name) for text in texts for name in ([text] if table.find(text) is not None else split_names(text))
    ]


def _default_columns(table: Table) -> list[int]:
    columns = table.numeric_columns()
    for column in range(len(table.header)):
        if column in columns or table.is_index(column):
            continue
        row = next((row for row, cells in enumerate(table.rows) if opens_with_number(cells[column])), None)
        if row is not None:
            place, cell = table.place(row, column), excerpt(table.rows[row][column])
            log.warning("%s: despite %s the column is taken as text, and is no objective", place, cell)
    if not columns:
        raise InputError(f"{table.path} has no column of numbers")
    return columns


def _rows_without_failures(table: Table, columns: list[int]) -> list[int]:
    """A trial failed if one of its objectives is infinite, or all are missing."""
    objectives = [{cells[column].casefold() for column in columns} for cells in table.rows]
    failed = [row for row, cells in enumerate(objectives) if cells & INFINITE or cells <= MISSING]
    if len(failed) == len(table.rows):
        raise InputError(f"{table.place(0, columns[0])}: every row is infinite or missing (NaN), so there is no point")
    if failed:
        cells = table.rows[failed[0]]
        column = next((column for column in columns if cells[column].casefold() in INFINITE), columns[0])
        others = f", as are {len(failed) - 1} more" if len(failed) > 1 else ""
        log.warning("%s%s", table.error(failed[0], column, "marks a failed trial, so the row is left out"), others)
    return sorted(set(range(len(table.rows))) - set(failed))
