"""Tell a table's header from the titles above it and the values below."""

import re
from collections import Counter
from collections.abc import Sequence

from archfront.tables.figures import MISSING, UNITS, is_meant_as_number
from archfront.tables.rows import SAMPLED_ROWS, Row

TITLE_ROWS = 20
# What stands in place of a value, and so is neither a name nor a comment.
_FAILURE = re.compile(r"oom|fail(ed)?|timeout|crashed|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)


def usual_width(rows: Sequence[Row]) -> int:
    """Without empty cells at the ends of rows."""
    sample = [row.cells for row in rows[:SAMPLED_ROWS] if not is_comment(row.cells)]
    with_numbers = [cells for cells in sample if any(map(is_meant_as_number, cells))]
    widths = Counter(max(place for place, cell in enumerate(cells, 1) if cell) for cells in with_numbers or sample)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def header_place(rows: Sequence[Row]) -> int:
    """The last row of names above the first row of values, or else the first row that is wide enough."""
    width, top = usual_width(rows), [row.cells for row in rows[: TITLE_ROWS + 1]]
    full = [place for place, cells in enumerate(top) if len(cells) >= width and (width == 1 or any(cells[1:]))]
    numeric = _numeric_places(rows, width)
    kinds = {place: [is_meant_as_number(top[place][column]) for column in numeric] for place in full}
    first_values = next((place for place in full if all(kinds[place])), 0)
    named = [place for place in full if place < first_values and not any(kinds[place]) and _are_names(top[place])]
    uncommented = [place for place in named if not top[place][0].startswith("# ")]
    return (uncommented or named or full[:1] or [0])[-1]


def is_comment(cells: Sequence[str]) -> bool:
    is_marked = cells[0].startswith("#") and not _FAILURE.fullmatch(cells[0])
    return is_marked and not any(map(is_meant_as_number, cells[1:]))


def are_units(cells: Sequence[str]) -> bool:
    """Whether this is the row in which some tables give each column's unit."""
    return all(cell.strip("()[]") in UNITS or cell == "-" for cell in cells) and set(cells) - {"", "-"} != set()


def _are_names(cells: Sequence[str]) -> bool:
    return not are_units(cells) and not any(
        cell.casefold() in MISSING or _FAILURE.fullmatch(cell) for cell in filter(None, cells)
    )


def _numeric_places(rows: Sequence[Row], width: int) -> list[int]:
    sample = [[is_meant_as_number(cell) for cell in row.cells] for row in rows[:SAMPLED_ROWS]]
    sample = [kinds for kinds in sample if len(kinds) >= width and any(kinds)]
    return [column for column in range(width) if 2 * sum(kinds[column] for kinds in sample) > len(sample)]
