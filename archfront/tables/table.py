"""A table of text cells, and the conversion of its columns to numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError, excerpt, unknown_name
from archfront.common.messages import log, notice
from archfront.tables.cell_numbers import (
    INFINITE,
    MISSING,
    UNITS,
    CellNumber,
    decimal_mark,
    evident_marks,
    is_ambiguous,
    looks_numeric,
    parse_cell,
)

_INDEX_NAME = re.compile(r"|#|index|idx|id|trial|number|file_id|no\.?|nr\.?|row|unnamed:_\d+")


def normalised_name(name: str) -> str:
    """Normalise a column name for comparison, ignoring case and treating spaces as underscores."""
    return "_".join(name.casefold().split())


def numbered_header(count: int) -> list[str]:
    """Return the names `column_1`, `column_2`… for a table without a header."""
    return [f"column_{number + 1}" for number in range(count)]


@dataclass(frozen=True)
class Table:
    """A header and rows of text cells, with their source lines for error messages."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    """The line of the file on which each row ends, or its position in the frame or array."""
    separator: str | None = ","
    """The file's column separator, or None for a frame or an array, whose numbers were never text."""

    def find(self, name: str) -> int | None:
        """Return the index of the named column, or None. An exact match is preferred to a `normalised_name` one."""
        exact = [index for index, title in enumerate(self.header) if title == name]
        matches = exact or [
            index for index, title in enumerate(self.header) if normalised_name(title) == normalised_name(name)
        ]
        if len(matches) > 1:
            raise InputError(f"{self.path} has {len(matches)} columns named {excerpt(name)}")
        return matches[0] if matches else None

    def column(self, name: str) -> int:
        """Return the index of the named column. Raise InputError if there is none."""
        if (index := self.find(name)) is None:
            raise InputError(f"{self.path}: {unknown_name('column', name, filter(None, self.header))}")
        return index

    def take(self, rows: Sequence[int]) -> "Table":
        """Return a table of only these rows."""
        return replace(self, rows=[self.rows[row] for row in rows], lines=[self.lines[row] for row in rows])

    def is_index(self, column: int) -> bool:
        """Return whether a column is named like a row index, such as `id` or `trial`."""
        return _INDEX_NAME.fullmatch(normalised_name(self.header[column])) is not None

    def numeric_columns(self) -> list[int]:
        """Return the columns in which at least half the filled cells are numbers, except row indexes."""
        columns = []
        for index in range(len(self.header)):
            cells = [row[index] for row in self.rows if row[index].casefold() not in MISSING]
            numbers = sum(map(looks_numeric, cells))
            is_all_nan = all(row[index].casefold() == "nan" for row in self.rows)
            if (is_all_nan or (cells and 2 * numbers >= len(cells))) and not self.is_index(index):
                columns.append(index)
        return columns

    def numbers(self, column: int, *, allow_missing: bool = False, keep_unit: bool = False) -> NDArray[np.float64]:
        """Return a column as finite numbers. A missing or infinite value is an error, or NaN with `allow_missing`.

        Times are converted to milliseconds and sizes to bytes, unless `keep_unit` is set and all cells have one unit.
        """
        numbers = self._cell_numbers(column)
        unparsed = [row for row in range(len(self.rows)) if row not in numbers]
        for row in unparsed:
            cell = self.rows[row][column].casefold()
            if cell not in MISSING and cell not in INFINITE:
                raise self.error(row, column, "is not a number")
            if not allow_missing:
                raise self.error(row, column, "is missing (NaN)" if cell in MISSING else "is not finite")
        if infinite := [row for row in unparsed if self.rows[row][column].casefold() in INFINITE]:
            log.warning(
                "%s: infinite values are taken as missing (%d)", self.location(infinite[0], column), len(infinite)
            )
        magnitudes = self._magnitudes(column, numbers)
        if factors := self._factors(column, numbers, keep_unit=keep_unit):
            # Rounding keeps 1.1k from becoming 1100.0000000000002.
            magnitudes = [float(f"{size * factor:.15g}") for size, factor in zip(magnitudes, factors, strict=True)]
        values = np.full(len(self.rows), np.nan)
        values[list(numbers)] = magnitudes
        if np.isinf(values).any():
            raise self.error(int(np.isinf(values).argmax()), column, "is too large")
        return values

    def unit(self, column: int) -> str | None:
        """Return the key of `UNITS` in which `numbers` gives a column with `keep_unit`, or None if it has no unit."""
        written = [number.unit for number in self._cell_numbers(column).values()]
        if not any(written):
            return None
        base = UNITS[written[0]].base
        return written[0] if base and len({UNITS[unit] for unit in written}) == 1 else base

    def require_unit(self, column: int, base: str) -> None:
        """Raise InputError if a cell has a unit that `numbers` does not convert to `base`."""
        wrong = [
            row for row, number in self._cell_numbers(column).items() if number.unit and UNITS[number.unit].base != base
        ]
        if wrong:
            raise self.error(wrong[0], column, f"cannot be read in {base}")

    def plain_cells(self, column: int) -> list[str]:
        """Return a column's cells, with bare numbers rewritten with decimal points and no thousands separators."""
        cells, numbers = [row[column] for row in self.rows], self._cell_numbers(column)
        if mark := self._decimal_mark(numbers):
            for row, number in numbers.items():
                if number.is_bare:
                    cells[row] = number.plain(mark) or cells[row]
        return cells

    def line(self, row: int) -> str:
        """Describe a row's location, for a message."""
        return f"{self.path}, {'line' if self.separator else 'position'} {self.lines[row]}"

    def location(self, row: int, column: int) -> str:
        """Describe a cell's location, for a message."""
        number = f" (row {row + 1})" if self.separator else ""
        return f"{self.line(row)}{number}, column {self.header[column]!r}"

    def error(self, row: int, column: int, problem: str) -> InputError:
        """Return an InputError that locates and quotes a cell, followed by `problem`."""
        return InputError(f"{self.location(row, column)}: {excerpt(self.rows[row][column])} {problem}")

    def _cell_numbers(self, column: int) -> dict[int, CellNumber]:
        """Return the parsed number of each cell that holds one, by row."""
        return {row: number for row, cells in enumerate(self.rows) if (number := parse_cell(cells[column]))}

    @cached_property
    def _evident_marks(self) -> set[str]:
        return evident_marks(self.rows)

    def _decimal_mark(self, numbers: dict[int, CellNumber]) -> str | None:
        return decimal_mark(list(numbers.values()), self._evident_marks, self.separator) if self.separator else "."

    def _magnitudes(self, column: int, numbers: dict[int, CellNumber]) -> list[float]:
        """Convert a column's numbers to floats, ignoring their units."""
        mark = self._decimal_mark(numbers)
        if not mark:
            row, digits = next((row, number.digits) for row, number in numbers.items() if is_ambiguous(number))
            whole, decimal = re.sub("[.,]", "", digits), f"{digits}0"
            raise self.error(row, column, f"is ambiguous: write {whole} for thousands, or {decimal} for decimals")
        if mark == "." and not self._evident_marks and any("," in number.digits for number in numbers.values()):
            notice(f"the commas in the column {self.header[column]!r} are taken to mark thousands")
        magnitudes = []
        for row, number in numbers.items():
            if plain := number.plain(mark):
                magnitudes.append(float(plain))
            elif number.plain_either_mark():
                raise self.error(row, column, "is ambiguous: the table has both decimal points and decimal commas")
            else:
                raise self.error(row, column, "is not a number")
        return magnitudes

    def _factors(self, column: int, numbers: dict[int, CellNumber], *, keep_unit: bool) -> list[float] | None:
        """Return the factor that converts each number to its base unit, or None if no conversion is needed."""
        if not any(number.unit for number in numbers.values()):
            return None
        units = {row: UNITS[number.unit] for row, number in numbers.items()}
        first = min(numbers)
        base = units[first].base
        if wrong := [row for row, unit in units.items() if unit.base != base]:
            example = excerpt(self.rows[first][column])
            raise self.error(
                wrong[0], column, f"is not a number of the same kind as {example}; give the column one unit"
            )
        target = (keep_unit and self.unit(column)) or base
        notice(f"the column {self.header[column]!r} is read in {target or 'full, with k, M and G multiplied out'}")
        return None if target != base else [unit.factor for unit in units.values()]
