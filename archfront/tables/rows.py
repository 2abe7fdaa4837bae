"""Split a table's text into rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from archfront.common.errors import InputError
from archfront.tables.cell_numbers import is_number

SEPARATORS = "\t;,"
SAMPLED_ROWS = 200


class Row(NamedTuple):
    """The cells of one row, with its line number."""

    line: int
    """The line of the file on which the row ends."""
    cells: list[str]


def split_lines(text: str) -> list[str]:
    """Split text at the line breaks that `csv` counts, which are fewer than those of `str.splitlines`."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """Return each stripped line with its number, skipping blank lines and `#` comments."""
    lines = enumerate(map(str.strip, split_lines(text)), start=1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def whitespace_rows(text: str) -> list[Row]:
    """Split lines at whitespace, skipping blank lines and comments."""
    return [Row(number, line.partition(" #")[0].split()) for number, line in numbered_lines(text)]


def csv_rows(path: Path, text: str, separator: str) -> list[Row]:
    """Parse text as CSV, skipping blank rows. Raise InputError at an unclosed quote."""
    lines, rows = io.StringIO(text, newline="").readlines(), []
    for start, row in _records(path, text, separator):
        if row.line > start and _has_stray_quote(lines[start - 1 : row.line], separator):
            raise InputError(f"{path}, line {start}: a quote opens here and swallows the rows below; close it")
        rows.append(row)
    return rows


def find_separator(path: Path, text: str) -> str | None:
    """Return the separator that gives the most rows the same width, or None if none splits them.

    A comma loses ties, since it may be a decimal mark.
    """
    votes = {}
    for separator in SEPARATORS:
        rows = [row.cells for _, row in islice(_records(path, text, separator), SAMPLED_ROWS)]
        if not rows:
            raise InputError(f"{path} is empty")
        # Titles and comments may hold any punctuation, so lines without a digit get only one vote for each width.
        text_widths = {len(cells) for cells in rows if not re.search(r"\d", "".join(cells))}
        widths = Counter(len(cells) for cells in rows if re.search(r"\d", "".join(cells)))
        width, count = max((widths + Counter(text_widths)).items(), key=lambda item: (item[1], item[0]))
        votes[separator] = count if width > 1 else 0
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _records(path: Path, text: str, separator: str) -> Iterator[tuple[int, Row]]:
    """Yield each non-blank row with the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield start, Row(reader.line_num, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: {error}; is a quote left open?") from error


def _has_stray_quote(lines: list[str], separator: str) -> bool:
    """Return whether a row spans several lines because of a stray quote, rather than a cell with line breaks."""
    if not any(map(str.strip, lines[1:])):
        return False
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    first, *rest = ([is_number(cell.strip()) for cell in line.replace('"', "").split(separator)] for line in lines)
    is_bracketed = any(bracket in lines[0] for bracket in "[{")
    return any(first) and first in rest and not is_bracketed
