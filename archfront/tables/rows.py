"""From a table's text to rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from archfront.common.errors import InputError
from archfront.tables.figures import is_number

SEPARATORS = "\t;,"
SAMPLED_ROWS = 200


class Row(NamedTuple):
    line: int
    """The line of the file on which it ends."""
    cells: list[str]


def split_lines(text: str) -> list[str]:
    """At the breaks that `csv` counts, which are fewer than those of `str.splitlines`."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """Without blank lines and `#` comments."""
    lines = enumerate(map(str.strip, split_lines(text)), start=1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def spaced_rows(text: str) -> list[Row]:
    return [Row(number, line.partition(" #")[0].split()) for number, line in numbered_lines(text)]


def separated_rows(path: Path, text: str, separator: str) -> list[Row]:
    lines, rows = io.StringIO(text, newline="").readlines(), []
    for start, row in _records(path, text, separator):
        if row.line > start and _swallows_rows(lines[start - 1 : row.line], separator):
            raise InputError(f"{path}, line {start}: a quote opens here and swallows the rows below; close it")
        rows.append(row)
    return rows


def find_separator(path: Path, text: str) -> str | None:
    """The one that gives the most rows one width, if any splits them. Commas come last, as they mark decimals too."""
    votes = {}
    for separator in SEPARATORS:
        rows = [row.cells for _, row in islice(_records(path, text, separator), SAMPLED_ROWS)]
        if not rows:
            raise InputError(f"{path} is empty")
        # Titles and comments may hold any mark, so lines without a number have one vote between them.
        wordy = {len(cells) for cells in rows if not re.search(r"\d", "".join(cells))}
        widths = Counter(len(cells) for cells in rows if re.search(r"\d", "".join(cells)))
        width, count = max((widths + Counter(wordy)).items(), key=lambda entry: entry[::-1])
        votes[separator] = count if width > 1 else 0
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _records(path: Path, text: str, separator: str) -> Iterator[tuple[int, Row]]:
    """Each row that is not blank, after the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield start, Row(reader.line_num, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: {error}; is a quote left open?") from error


def _swallows_rows(lines: list[str], separator: str) -> bool:
    """Whether a row of several lines comes of a stray quote, and not of a cell with line breaks."""
    if not any(map(str.strip, lines[1:])):
        return False
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    first, *rest = ([is_number(cell.strip()) for cell in line.replace('"', "").split(separator)] for line in lines)
    is_bracketed = any(bracket in lines[0] for bracket in "[{")
    return any(first) and first in rest and not is_bracketed
