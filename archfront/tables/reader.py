"""Read a table as people save it: with any common separator, blank rows, comments, a title, or no header."""

import csv
from collections.abc import Collection
from itertools import pairwise, takewhile
from pathlib import Path

from archfront.common.errors import InputError
from archfront.common.files import read_text
from archfront.common.messages import log, notice
from archfront.tables.cell_numbers import MISSING, is_number
from archfront.tables.header import MAX_TITLE_ROWS, find_header, is_comment, is_unit_row, modal_width
from archfront.tables.rows import Row, csv_rows, find_separator, split_lines, whitespace_rows
from archfront.tables.table import Table, normalised_name, numbered_header

MAX_OBJECTIVES = 64
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_LABEL_COLUMNS = ("name", "model", "arch", "architecture", "network", "net", "method", "run", "config")


def split_names(text: str) -> list[str]:
    """Split a list of names at commas, except those inside double quotes."""
    names = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [name.strip() for name in names if name.strip()]


def table_text(path: Path) -> str:
    """Read the text of a table's file. Raise InputError, with advice, for a spreadsheet workbook."""
    if path.suffix.lower() in WORKBOOKS:
        raise InputError(f"{path} is a workbook, as Excel and the like write; save its sheet as CSV (UTF-8)")
    return read_text(path)


def read_table(path: Path) -> Table:
    """Read a table of numbers. If it clearly has no header, its columns are named `column_1`, `column_2`…"""
    text = table_text(path)
    spaced = whitespace_rows(text)
    if _is_all_numbers(spaced) and not _has_numbered_header(text, spaced):
        return _numeric_table(path, text, spaced, " ")
    separator = ";" if _is_decimal_comma_column(text) else find_separator(path, text)
    if separator is None and _is_whitespace_separated(spaced):
        return _table_with_header(path, spaced, find_header(spaced), " ")
    separator = separator or "\t"
    rows = csv_rows(path, text, separator)
    values = [row for row in rows if not is_comment(row.cells)]
    # Whole numbers could be the names of columns, or the two halves of a number with a decimal comma.
    if _is_all_numbers(values) and any("." in cell for cell in values[0].cells):
        return _numeric_table(path, text, values, separator)
    table = _table_with_header(path, rows, find_header(rows), separator)
    if len(table.rows) > 1 and is_unit_row(table.rows[0]):
        table = table.take(range(1, len(table.rows)))
    titles = [table.header[column] for column in table.numeric_columns()]
    if titles and all(is_number(title) and not title[-1].isalpha() for title in titles):
        if not _header_is_data(table):
            raise InputError(f"{path} has no header: its first row must name the columns")
        _note_missing_header(path, len(table.header))
        return _headerless_table(path, rows[find_header(rows) :], len(table.header), separator)
    return table


def parse_table(path: Path, text: str, known_titles: Collection[str] = (), *, has_header: bool = True) -> Table:
    """Parse a table that need not hold numbers.

    Its header is the first row that holds one of `known_titles`, or else the row above the values.
    """
    separator = find_separator(path, text) or "\t"
    rows = csv_rows(path, text, separator)
    if not has_header:
        return _headerless_table(path, rows, max(len(row.cells) for row in rows), separator)
    top = enumerate(rows[:MAX_TITLE_ROWS])
    known = [index for index, row in top if any(normalised_name(cell) in known_titles for cell in row.cells)]
    return _table_with_header(path, rows, known[0] if known else find_header(rows), separator)


def _is_all_numbers(rows: list[Row]) -> bool:
    """Return whether the rows have two or more columns of numbers and no header. Later rows may have gaps."""
    if not rows or len(rows[0].cells) < 2 or not all(map(is_number, rows[0].cells)):
        return False
    return all(is_number(cell) or cell.casefold() in MISSING for row in rows for cell in row.cells)


def _header_is_data(table: Table) -> bool:
    """Return whether the supposed header is a row of values, rather than names such as `model,0.5,1.0`."""
    numeric = table.numeric_columns()
    texts = {column: title.casefold() for column, title in enumerate(table.header) if column not in numeric}
    for column, text in texts.items():
        if text in ("true", "false") or any(row[column].casefold() == text for row in table.rows if text):
            return True
    has_label_column = any(table.is_index(column) or text in _LABEL_COLUMNS for column, text in texts.items())
    return bool(texts) and not has_label_column and any("." in table.header[column] for column in numeric)


def _note_missing_header(path: Path, width: int) -> None:
    notice(f"{path} has no header, so its columns are column_1 to column_{width}")


def _has_numbered_header(text: str, rows: list[Row]) -> bool:
    """Return whether the first row is the header 0, 1, 2… that pandas writes for an array."""
    names = [str(number) for number in range(len(rows[0].cells))]
    return text.lstrip().startswith("\t".join(names)) and rows[0].cells == names


def _numeric_table(path: Path, text: str, rows: list[Row], separator: str) -> Table:
    """Build a table from rows that are all numbers, taking column names from a comment if there is one."""
    width = len(rows[0].cells)
    if ragged := next((row for row in rows if len(row.cells) != width), None):
        raise InputError(f"{path}, line {ragged.line}: {len(ragged.cells)} numbers, where the first row has {width}")
    names = _commented_names(text, rows[0], separator)
    if not names:
        _note_missing_header(path, width)
    gaps = sum(below.line > above.line + 1 for above, below in pairwise(rows))
    if gaps:
        log.warning("%s has %d sets, parted by blank lines or comments; they are joined into one", path, gaps + 1)
    header = names or numbered_header(width)
    return Table(path, header, [row.cells for row in rows], [row.line for row in rows], separator)


def _commented_names(text: str, first: Row, separator: str) -> list[str]:
    """Return the column names in a comment just above the numbers, as numpy writes them, or else []."""
    above = ["", *split_lines(text)][first.line - 1].strip().lstrip("#")
    names = [name.strip() for name in above.split("\t" if "\t" in above else separator) if name.strip()]
    return names if len(names) == len(first.cells) and not any(map(is_number, names)) else []


def _is_decimal_comma_column(text: str) -> bool:
    """Return whether the text is a single named column of numbers, whose commas are then not separators."""
    lines = text.strip().splitlines()
    values = list(takewhile(lambda line: is_number(line.strip()) or line.strip().casefold() in MISSING, lines[::-1]))
    above = lines[: len(lines) - len(values)]
    return bool(above) and "," not in above[-1] and not any(map(is_number, above)) and "," in "".join(values)


def _is_whitespace_separated(rows: list[Row]) -> bool:
    """Return whether spaces separate columns, rather than a number from its unit or its thousands."""
    if len(rows) < 2 or (width := modal_width(rows)) < 2:
        return False
    header = rows[find_header(rows)].cells
    return len(header) == width and sum(map(is_number, rows[-1].cells)) > 1 and "±" not in rows[-1].cells


def _headerless_table(path: Path, rows: list[Row], width: int, separator: str) -> Table:
    return _table_with_header(path, [Row(0, numbered_header(width)), *rows], 0, separator)


def _table_with_header(path: Path, rows: list[Row], index: int, separator: str) -> Table:
    """Build a table whose header is `rows[index]`, dropping empty last columns and padding short rows."""
    header, body = rows[index].cells, [row for row in rows[index + 1 :] if not is_comment(row.cells)]
    if not body:
        raise InputError(f"{path} has a header and no rows")
    while not header[-1] and not any(any(cells[len(header) - 1 :]) for _, cells in body):
        header.pop()
    if any(sum(map(bool, row.cells)) == len(header) > 1 for row in rows[:index]):
        notice(f"{path}: line {rows[index].line} is taken as the header, and what stands above it as a title")
    for line, cells in body:
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}")
        cells[:] = cells[: len(header)] + [""] * (len(header) - len(cells))
    return Table(path, header, [row.cells for row in body], [row.line for row in body], separator)
