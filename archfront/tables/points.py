"""Any table of numbers, as points in objective space."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.tables.reader import MAX_OBJECTIVES, Table, folded, read_table, split_names

SUMMARIES = ("total", "grand_total", "sum", "mean", "average")


@dataclass(frozen=True)
class Points:
    table: Table
    columns: list[int]
    signs: NDArray[np.int64]
    costs: NDArray[np.float64]
    """With maximised columns negated."""

    @property
    def names(self) -> list[str]:
        return [self.table.header[column] for column in self.columns]

    def cells(self, row: int) -> list[str]:
        """As the file has them, but with decimal points."""
        return [self.table.plain_number(cell) for cell in self.table.rows[row]]


def read_points(path: Path, objectives: Sequence[str], maximized: Sequence[str]) -> Points:
    table = read_table(path)
    if any(folded(cell).rstrip(":") in SUMMARIES for cell in table.rows[-1]):
        raise InputError(f"{path}, line {table.lines[-1]}: this row sums up the others, and is no point; remove it")

    def named(texts: Sequence[str]) -> list[int]:
        return [
            table.column(name)
            for text in texts
            for name in ([text] if table.find(text) is not None else split_names(text))
        ]

    columns, larger = named(objectives) or table.numeric_columns(), named(maximized)
    if not columns:
        raise InputError(f"{path} has no column of numbers")
    if len(columns) > MAX_OBJECTIVES:
        raise InputError(f"{path} has {len(columns)} columns of numbers, and the limit is {MAX_OBJECTIVES} objectives")
    for column in set(larger) - set(columns):
        table.numbers(column)
        raise InputError(f"--maximize names {table.header[column]!r}, which is not among the objectives")
    signs = np.array([-1 if column in larger else 1 for column in columns])
    return Points(table, columns, signs, np.column_stack([table.numbers(column) for column in columns]) * signs)
