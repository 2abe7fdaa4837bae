"""Find a table's header, between any title lines above it and the values below."""

import re
from collections import Counter
from collections.abc import Sequence

from archfront.tables.cell_numbers import MISSING, UNITS, looks_numeric
from archfront.tables.rows import SAMPLED_ROWS, Row

MAX_TITLE_ROWS = 20
# Markers of a failed trial or formula. They replace a value, and so are neither column names nor comments.
_FAILURE = re.compile(r"oom|fail(ed)?|timeout|crashed|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)


def modal_width(rows: Sequence[Row]) -> int:
    """Return the most common number of cells in a row, not counting empty cells at its end."""
    sample = [row.cells for row in rows[:SAMPLED_ROWS] if not is_comment(row.cells)]
    with_numbers = [cells for cells in sample if any(map(looks_numeric, cells))]
    widths = Counter(max(index for index, cell in enumerate(cells, 1) if cell) for cells in with_numbers or sample)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def find_header(rows: Sequence[Row]) -> int:
    """Return the index of the header: the last row of names above the values, or else the first full-width row."""
    width = modal_width(rows)
    top = [row.cells for row in rows[: MAX_TITLE_ROWS + 1]]
    full = [index for index, cells in enumerate(top) if len(cells) >= width and (width == 1 or any(cells[1:]))]
    if not full:
        return 0
    columns = _numeric_columns(rows, width)
    is_numeric = {index: [looks_numeric(top[index][column]) for column in columns] for index in full}
    first_data = next((index for index in full if all(is_numeric[index])), 0)
    named = [index for index in full if index < first_data and not any(is_numeric[index]) and _is_name_row(top[index])]
    if not named:
        return full[0]
    uncommented = [index for index in named if not top[index][0].startswith("# ")]
    return (uncommented or named)[-1]


def is_comment(cells: Sequence[str]) -> bool:
    """Return whether a row starts with `#` and has no number in its other cells."""
    is_marked = cells[0].startswith("#") and not _FAILURE.fullmatch(cells[0])
    return is_marked and not any(map(looks_numeric, cells[1:]))


def is_unit_row(cells: Sequence[str]) -> bool:
    """Return whether a row holds only units, as some tables have under their header."""
    filled = [cell for cell in cells if cell not in ("", "-")]
    return bool(filled) and all(cell.strip("()[]") in UNITS for cell in filled)


def _is_name_row(cells: Sequence[str]) -> bool:
    return not is_unit_row(cells) and not any(
        cell.casefold() in MISSING or _FAILURE.fullmatch(cell) for cell in filter(None, cells)
    )


def _numeric_columns(rows: Sequence[Row], width: int) -> list[int]:
    """Return the columns that are numeric in most of the sampled rows."""
    sample = [[looks_numeric(cell) for cell in row.cells] for row in rows[:SAMPLED_ROWS]]
    sample = [is_numeric for is_numeric in sample if len(is_numeric) >= width and any(is_numeric)]
    return [column for column in range(width) if 2 * sum(is_numeric[column] for is_numeric in sample) > len(sample)]
