"""A table of text cells, and the numbers in its columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError, excerpt, unknown_name
from archfront.common.messages import log, notice
from archfront.tables.figures import (
    INFINITE,
    MISSING,
    UNITS,
    Figure,
    decimal_mark,
    figure,
    is_either_way,
    is_meant_as_number,
    shown_marks,
)

_INDEX_NAME = re.compile(r"|#|index|idx|id|trial|number|file_id|no\.?|nr\.?|row|unnamed:_\d+")


def folded(name: str) -> str:
    """A column's name without the differences that people do not mean."""
    return "_".join(name.casefold().split())


def numbered_titles(count: int) -> list[str]:
    return [f"column_{number + 1}" for number in range(count)]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    """The line of the file on which each row ends, or its position in the frame or array."""
    separator: str | None = ","
    """None for a frame or an array, whose numbers were never text."""

    def find(self, name: str) -> int | None:
        exact = [index for index, title in enumerate(self.header) if title == name]
        matches = exact or [index for index, title in enumerate(self.header) if folded(title) == folded(name)]
        if len(matches) > 1:
            raise InputError(f"{self.path} has {len(matches)} columns named {excerpt(name)}")
        return matches[0] if matches else None

    def column(self, name: str) -> int:
        if (index := self.find(name)) is None:
            raise InputError(f"{self.path}: {unknown_name('column', name, filter(None, self.header))}")
        return index

    def only(self, rows: Sequence[int]) -> "Table":
        return replace(self, rows=[self.rows[row] for row in rows], lines=[self.lines[row] for row in rows])

    def is_index(self, column: int) -> bool:
        return _INDEX_NAME.fullmatch(folded(self.header[column])) is not None

    def numeric_columns(self) -> list[int]:
        """The columns in which half or more of the filled cells are numbers, without a row index."""
        columns = []
        for index in range(len(self.header)):
            cells = [row[index] for row in self.rows if row[index].casefold() not in MISSING]
            numbers = sum(map(is_meant_as_number, cells))
            is_all_nan = all(row[index].casefold() == "nan" for row in self.rows)
            if (is_all_nan or (cells and 2 * numbers >= len(cells))) and not self.is_index(index):
                columns.append(index)
        return columns

    def numbers(self, column: int, *, allow_missing: bool = False, keep_unit: bool = False) -> NDArray[np.float64]:
        """A column as finite numbers. A missing or infinite value is NaN if that is allowed, and otherwise an error.

        Times become milliseconds and sizes bytes, unless `keep_unit` is set and all the cells have one unit.
        """
        figures = self._figures(column)
        blank = [row for row in range(len(self.rows)) if row not in figures]
        for row in blank:
            cell = self.rows[row][column].casefold()
            if cell not in MISSING and cell not in INFINITE:
                raise self.error(row, column, "is not a number")
            if not allow_missing:
                raise self.error(row, column, "is missing (NaN)" if cell in MISSING else "is not finite")
        if infinite := [row for row in blank if self.rows[row][column].casefold() in INFINITE]:
            log.warning("%s: infinite values are taken as missing (%d)", self.place(infinite[0], column), len(infinite))
        magnitudes = self._magnitudes(column, figures)
        if factors := self._factors(column, figures, keep_unit=keep_unit):
            # Rounding keeps 1.1k from becoming 1100.0000000000002.
            magnitudes = [float(f"{size * factor:.15g}") for size, factor in zip(magnitudes, factors, strict=True)]
        values = np.full(len(self.rows), np.nan)
        values[list(figures)] = magnitudes
        if np.isinf(values).any():
            raise self.error(int(np.isinf(values).argmax()), column, "is too large")
        return values

    def kept_unit(self, column: int) -> str | None:
        """Return the key of `UNITS` that `numbers` gives the column with `keep_unit`, or None if its cells are bare."""
        written = [found.unit for found in self._figures(column).values()]
        if not any(written):
            return None
        base = UNITS[written[0]].base
        return written[0] if base and len({UNITS[unit] for unit in written}) == 1 else base

    def require_unit(self, column: int, base: str) -> None:
        """Refuse cells that have a unit which `numbers` does not convert to `base`."""
        odd = [row for row, found in self._figures(column).items() if found.unit and UNITS[found.unit].base != base]
        if odd:
            raise self.error(odd[0], column, f"cannot be read in {base}")

    def plain_cells(self, column: int) -> list[str]:
        """As they were written, but that bare numbers have decimal points and no thousands separators."""
        cells, figures = [row[column] for row in self.rows], self._figures(column)
        if mark := self._decimal_mark(figures):
            for row, found in figures.items():
                if found.is_bare:
                    cells[row] = found.plain(mark) or cells[row]
        return cells

    def line(self, row: int) -> str:
        return f"{self.path}, {'line' if self.separator else 'position'} {self.lines[row]}"

    def place(self, row: int, column: int) -> str:
        number = f" (row {row + 1})" if self.separator else ""
        return f"{self.line(row)}{number}, column {self.header[column]!r}"

    def error(self, row: int, column: int, problem: str) -> InputError:
        return InputError(f"{self.place(row, column)}: {excerpt(self.rows[row][column])} {problem}")

    def _figures(self, column: int) -> dict[int, Figure]:
        return {row: found for row, cells in enumerate(self.rows) if (found := figure(cells[column]))}

    @cached_property
    def _shown_marks(self) -> set[str]:
        return shown_marks(self.rows)

    def _decimal_mark(self, figures: dict[int, Figure]) -> str | None:
        return decimal_mark(list(figures.values()), self._shown_marks, self.separator) if self.separator else "."

    def _magnitudes(self, column: int, figures: dict[int, Figure]) -> list[float]:
        if not (mark := self._decimal_mark(figures)):
            row, digits = next((row, found.digits) for row, found in figures.items() if is_either_way(found))
            whole, decimal = re.sub("[.,]", "", digits), f"{digits}0"
            raise self.error(row, column, f"is ambiguous: write {whole} for thousands, or {decimal} for decimals")
        if mark == "." and not self._shown_marks and any("," in found.digits for found in figures.values()):
            notice(f"the commas in the column {self.header[column]!r} are taken to mark thousands")
        magnitudes = []
        for row, found in figures.items():
            if plain := found.plain(mark):
                magnitudes.append(float(plain))
            elif found.plain(".") or found.plain(","):
                raise self.error(row, column, "is ambiguous: the table has both decimal points and decimal commas")
            else:
                raise self.error(row, column, "is not a number")
        return magnitudes

    def _factors(self, column: int, figures: dict[int, Figure], *, keep_unit: bool) -> list[float] | None:
        """What brings each figure to milliseconds, bytes or a plain count, unless they stay as they are."""
        if not any(found.unit for found in figures.values()):
            return None
        units = {row: UNITS[found.unit] for row, found in figures.items()}
        first = min(figures)
        base = units[first].base
        if (odd := next((row for row, unit in units.items() if unit.base != base), None)) is not None:
            like = excerpt(self.rows[first][column])
            raise self.error(odd, column, f"is not a number of the same kind as {like}; give the column one unit")
        shown = (keep_unit and self.kept_unit(column)) or base
        notice(f"the column {self.header[column]!r} is read in {shown or 'full, with k, M and G multiplied out'}")
        return None if shown != base else [unit.factor for unit in units.values()]
