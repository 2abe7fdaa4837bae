"""Read a CSV as people save it: any common separator, decimal commas, blank rows, a title, an index."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError, excerpt, unknown_name
from archfront.common.files import read_text

SEPARATORS = "\t;,"
TITLE_ROWS = 20
MAX_OBJECTIVES = 64
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}

_NUMBER = re.compile(r"[+-]?(\d++[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
# A number or an attempt at one, such as `1 234` or `12 ms`, which must be refused and not passed over.
_FIGURE = re.compile(r"[^\w({\[|]{0,2}\d[\d.,'\s]*+(e[+-]?\d+)?[a-z%)]{0,3}|[+-]?inf(inity)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_INDEX_NAME = re.compile(r"|#|index|idx|id|trial|number|file_id|no\.?|nr\.?|row|unnamed:_\d+")

Row = tuple[int, list[str]]


def folded(name: str) -> str:
    """A column's name without the differences that people do not mean."""
    return "_".join(name.casefold().split())


def split_names(text: str) -> list[str]:
    """At commas, but for those within double quotes."""
    names = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [name.strip() for name in names if name.strip()]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    """The line of the file on which each row ends."""
    separator: str = ","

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

    def numeric_columns(self) -> list[int]:
        """The columns in which half or more of the filled cells are numbers, without a row index."""
        columns = []
        for index, title in enumerate(self.header):
            cells = [row[index] for row in self.rows if row[index].casefold() not in MISSING]
            numbers = sum(_FIGURE.fullmatch(cell) is not None for cell in cells)
            is_all_nan = all(row[index].casefold() == "nan" for row in self.rows)
            if (is_all_nan or (cells and 2 * numbers >= len(cells))) and not _INDEX_NAME.fullmatch(folded(title)):
                columns.append(index)
        return columns

    def numbers(self, column: int, allow_missing: bool = False) -> NDArray[np.float64]:
        """A column as finite numbers. A missing value is NaN if that is allowed, and otherwise an error."""
        values = np.full(len(self.rows), np.nan)
        for index, row in enumerate(self.rows):
            cell = row[column].replace("−", "-")
            if cell.casefold() in MISSING:
                if not allow_missing:
                    raise self.error(index, column, "is missing (NaN)")
            elif not _NUMBER.fullmatch(cell):
                raise self.error(index, column, "is not a number")
            elif ("," in cell and not self.decimal_comma) or ("." in cell and self.decimal_comma):
                raise self.error(index, column, "is ambiguous: use one decimal mark and no thousands separator")
            else:
                values[index] = float(cell.replace(",", "."))
                if np.isinf(values[index]):
                    raise self.error(index, column, "is too large")
        return values

    def plain_number(self, cell: str) -> str:
        return cell.replace(",", ".") if self.decimal_comma and _NUMBER.fullmatch(cell) else cell

    @cached_property
    def decimal_comma(self) -> bool:
        commas = [cell for row in self.rows for cell in row if "," in cell and _NUMBER.fullmatch(cell)]
        if not all(map(_THOUSANDS.fullmatch, commas)):
            return True
        # Semicolons suggest decimal commas, but not in a column such as 950 and 1,200.
        with_commas = (cells for cells in zip(*self.rows, strict=True) if any(map(_THOUSANDS.fullmatch, cells)))
        hundreds = any(re.fullmatch(r"[+-]?\d{3}", cell) for cells in with_commas for cell in cells)
        return bool(commas) and self.separator == ";" and not hundreds

    def place(self, row: int, column: int) -> str:
        return f"{self.path}, line {self.lines[row]} (row {row + 1}), column {self.header[column]!r}"

    def error(self, row: int, column: int, problem: str) -> InputError:
        return InputError(f"{self.place(row, column)}: {excerpt(self.rows[row][column])} {problem}")


def read_table(path: Path) -> Table:
    """A table whose first full row names its columns."""
    table = parse_table(path, read_text(path))
    titles = [table.header[column] for column in table.numeric_columns()]
    if titles and all(map(_NUMBER.fullmatch, titles)):
        raise InputError(f"{path} has no header: its first row must name the columns")
    return table


def parse_table(path: Path, text: str, known_titles: Collection[str] = (), has_header: bool = True) -> Table:
    """The header is the first row that holds one of `known_titles`, or else the first that is no title."""
    separator, width = _separator_and_width(path, text)
    rows = list(_rows(path, text, separator))
    if not has_header:
        rows.insert(0, (0, [f"column_{number + 1}" for number in range(width)]))
    top = [cells for _, cells in rows[:TITLE_ROWS]]
    known = [index for index, cells in enumerate(top) if any(folded(cell) in known_titles for cell in cells)]
    full = [index for index, cells in enumerate(top) if len(cells) >= width and (width == 1 or any(cells[1:]))]
    start = (known or full or [0])[0]
    header, body = rows[start][1], rows[start + 1 :]
    if not body:
        raise InputError(f"{path} has a header and no rows")
    while not header[-1] and not any(any(cells[len(header) - 1 :]) for _, cells in body):
        header.pop()
    for line, cells in body:
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}")
        cells[:] = cells[: len(header)] + [""] * (len(header) - len(cells))
    return Table(path, header, [cells for _, cells in body], [line for line, _ in body], separator)


def _separator_and_width(path: Path, text: str) -> tuple[str, int]:
    """The separator that gives the most rows one width. Commas come last, since they are decimal marks too."""
    candidates = []
    for separator in SEPARATORS:
        widths = Counter(len(cells) for _, cells in islice(_rows(path, text, separator), 200))
        if not widths:
            raise InputError(f"{path} is empty")
        width, rows = max(widths.items(), key=lambda entry: entry[::-1])
        candidates.append((rows if width > 1 else 0, separator, width))
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _rows(path: Path, text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
