"""Read a table as people save it: any common separator, blank rows, comments, a title, or no header at all."""

import csv
from collections.abc import Collection
from itertools import pairwise, takewhile
from pathlib import Path

from archfront.common.errors import InputError
from archfront.common.files import read_text
from archfront.common.messages import log, notice
from archfront.tables.figures import MISSING, is_number
from archfront.tables.header import TITLE_ROWS, are_units, header_place, is_comment, usual_width
from archfront.tables.rows import Row, find_separator, separated_rows, spaced_rows, split_lines
from archfront.tables.table import Table, folded, numbered_titles

MAX_OBJECTIVES = 64
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_ROW_TITLES = ("name", "model", "arch", "architecture", "network", "net", "method", "run", "config")


def split_names(text: str) -> list[str]:
    """At commas, but for those within double quotes."""
    names = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [name.strip() for name in names if name.strip()]


def table_text(path: Path) -> str:
    if path.suffix.lower() in WORKBOOKS:
        raise InputError(f"{path} is a workbook, as Excel and the like write; save its sheet as CSV (UTF-8)")
    return read_text(path)


def read_table(path: Path) -> Table:
    """Read a table of numbers. One that plainly has no header gets the titles `column_1`, `column_2` and so on."""
    text = table_text(path)
    spaced = spaced_rows(text)
    if _is_front(spaced) and not _has_numbered_header(text, spaced):
        return _front(path, text, spaced, " ")
    separator = ";" if _is_one_column_with_commas(text) else find_separator(path, text)
    if separator is None and _is_spaced(spaced):
        return _under_header(path, spaced, header_place(spaced), " ")
    separator = separator or "\t"
    rows = separated_rows(path, text, separator)
    values = [row for row in rows if not is_comment(row.cells)]
    # Whole numbers could be the names of columns, or the two halves of a number with a decimal comma.
    if _is_front(values) and any("." in cell for cell in values[0].cells):
        return _front(path, text, values, separator)
    table = _under_header(path, rows, header_place(rows), separator)
    if len(table.rows) > 1 and are_units(table.rows[0]):
        table = table.only(range(1, len(table.rows)))
    titles = [table.header[column] for column in table.numeric_columns()]
    if titles and all(is_number(title) and not title[-1].isalpha() for title in titles):
        if not _has_values_for_titles(table):
            raise InputError(f"{path} has no header: its first row must name the columns")
        _say_columns_are_numbered(path, len(table.header))
        header = Row(0, numbered_titles(len(table.header)))
        return _under_header(path, [header, *rows[header_place(rows) :]], 0, separator)
    return table


def parse_table(path: Path, text: str, known_titles: Collection[str] = (), *, has_header: bool = True) -> Table:
    """The header is the first row that holds one of `known_titles`, or else the one above the values."""
    separator = find_separator(path, text) or "\t"
    rows = separated_rows(path, text, separator)
    if not has_header:
        width = max(len(row.cells) for row in rows)
        return _under_header(path, [Row(0, numbered_titles(width)), *rows], 0, separator)
    top = enumerate(rows[:TITLE_ROWS])
    known = [place for place, row in top if any(folded(cell) in known_titles for cell in row.cells)]
    return _under_header(path, rows, known[0] if known else header_place(rows), separator)


def _is_front(rows: list[Row]) -> bool:
    """Whether these are numbers alone."""
    if not rows or len(first := rows[0].cells) < 2 or not all(map(is_number, first)):
        return False
    return all(is_number(cell) or cell.casefold() in MISSING for row in rows for cell in row.cells)


def _has_values_for_titles(table: Table) -> bool:
    """Tell a first row of values from a header such as `model,0.5,1.0`, whose columns are named by numbers."""
    numeric = table.numeric_columns()
    texts = {column: title.casefold() for column, title in enumerate(table.header) if column not in numeric}
    for column, text in texts.items():
        if text in ("true", "false") or any(row[column].casefold() == text for row in table.rows if text):
            return True
    is_titled = any(table.is_index(column) or text in _ROW_TITLES for column, text in texts.items())
    return bool(texts) and not is_titled and any("." in table.header[column] for column in numeric)


def _say_columns_are_numbered(path: Path, width: int) -> None:
    notice(f"{path} has no header, so its columns are column_1 to column_{width}")


def _has_numbered_header(text: str, rows: list[Row]) -> bool:
    """pandas writes the columns of an array as 0, 1, 2…, which is no point of a front."""
    names = [str(number) for number in range(len(rows[0].cells))]
    return text.lstrip().startswith("\t".join(names)) and rows[0].cells == names


def _front(path: Path, text: str, rows: list[Row], separator: str) -> Table:
    width = len(rows[0].cells)
    if ragged := next((row for row in rows if len(row.cells) != width), None):
        raise InputError(f"{path}, line {ragged.line}: {len(ragged.cells)} numbers, where the first row has {width}")
    names = _commented_names(text, rows[0], separator)
    if not names:
        _say_columns_are_numbered(path, width)
    gaps = sum(below.line > above.line + 1 for above, below in pairwise(rows))
    if gaps:
        log.warning("%s has %d sets, parted by blank lines or comments; they are joined into one", path, gaps + 1)
    header = names or numbered_titles(width)
    return Table(path, header, [row.cells for row in rows], [row.line for row in rows], separator)


def _commented_names(text: str, first: Row, separator: str) -> list[str]:
    """numpy writes a header as a comment, just above the numbers."""
    above = ["", *split_lines(text)][first.line - 1].strip().lstrip("#")
    names = [name.strip() for name in above.split("\t" if "\t" in above else separator) if name.strip()]
    return names if len(names) == len(first.cells) and not any(map(is_number, names)) else []


def _is_one_column_with_commas(text: str) -> bool:
    """Whether each line below a single name is one number, whose comma is then no separator."""
    lines = text.strip().splitlines()
    values = list(takewhile(lambda line: is_number(line.strip()) or line.strip().casefold() in MISSING, lines[::-1]))
    above = lines[: len(lines) - len(values)]
    return bool(above) and "," not in above[-1] and not any(map(is_number, above)) and "," in "".join(values)


def _is_spaced(rows: list[Row]) -> bool:
    """Whether spaces part the columns, and not a number from its unit or its thousands."""
    if len(rows) < 2 or (width := usual_width(rows)) < 2:
        return False
    header = rows[header_place(rows)].cells
    return len(header) == width and sum(map(is_number, rows[-1].cells)) > 1 and "±" not in rows[-1].cells


def _under_header(path: Path, rows: list[Row], place: int, separator: str) -> Table:
    header, body = rows[place].cells, [row for row in rows[place + 1 :] if not is_comment(row.cells)]
    if not body:
        raise InputError(f"{path} has a header and no rows")
    while not header[-1] and not any(any(cells[len(header) - 1 :]) for _, cells in body):
        header.pop()
    if any(sum(map(bool, row.cells)) == len(header) > 1 for row in rows[:place]):
        notice(f"{path}: line {rows[place].line} is taken as the header, and what stands above it as a title")
    for line, cells in body:
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}")
        cells[:] = cells[: len(header)] + [""] * (len(header) - len(cells))
    return Table(path, header, [row.cells for row in body], [row.line for row in body], separator)
