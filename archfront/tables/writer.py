"""Write a table as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

Columns = dict[str, list[Any]]
"""A result table, as a list of values for each column name."""

# What a spreadsheet would run as a formula. A negative number is not one.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]+(e[+-]?\d+)?$|$)", re.IGNORECASE)


def csv_text(columns: Mapping[str, Iterable[Any]]) -> str:
    """Format named columns as CSV, with a header."""
    return rows_csv_text([list(columns), *zip(*map(_as_list, columns.values()), strict=True)])


def rows_csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Format rows as CSV, with floats in full, NaN and None as empty cells, and spreadsheet formulas escaped."""
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return output.getvalue()


def _as_list(values: Iterable[Any]) -> list[Any]:
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return None if value != value else value
