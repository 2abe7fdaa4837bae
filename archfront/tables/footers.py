"""Detect the summary rows and notes of a table, which are not data."""

import re
from math import isclose

from archfront.common.messages import log
from archfront.tables.cell_numbers import MISSING, UNITS, looks_numeric, parse_cell
from archfront.tables.table import Table

ROUNDING_TOLERANCE = 0.01

_TOTALS = "(?:grand |sub-? ?)?totals?"
_STATISTICS = r"sum|mean|average|avg|median|std|st\.? ?dev|std\.? dev|sd|standard deviation|variance|count|overall"
_EXTREMES = "min|minimum|lowest|max|maximum|highest|best|worst|ideal|nadir"
_LABEL = re.compile(
    rf"(?:(?P<total>{_TOTALS})|{_STATISTICS}|(?P<extreme>{_EXTREMES}))\.?(?: (?:of |values?|[(±]).*)?:?", re.IGNORECASE
)


def rows_without_footers(table: Table) -> list[int]:
    """Return the indexes of the data rows, and warn of each summary row or note that is left out."""
    labels = [_label(cells) for cells in table.rows]
    end = len(table.rows)
    while end > 1 and (labels[end - 1] or _is_note(table.rows[end - 1])):
        end -= 1
    # Where such words recur they are values, such as kinds of pooling.
    words = [label[0].casefold() for label in labels if label and not label["total"]]
    are_values = len(set(words)) < len(words) or any(label and not label["total"] for label in labels[:end])
    kept = []
    for row, label in enumerate(labels):
        is_summary = label and (label["total"] or (row >= end and not are_values))
        if row >= end and not label:
            log.warning("%s is a note, and is left out", table.line(row))
        elif not label or not is_summary:
            kept.append(row)
        elif label["extreme"] and not _holds_extremes(table, row, end):
            log.warning("%s: %r is taken as a point; remove it if it sums up the others", table.line(row), label[0])
            kept.append(row)
        else:
            log.warning("%s: the row %r sums up the others, and is left out", table.line(row), label[0])
    return kept


def _label(cells: list[str]) -> re.Match[str] | None:
    """Match a row's first text cell against summary labels, such as `total` or `mean`."""
    words = (cell for cell in cells if cell.casefold() not in MISSING and not looks_numeric(cell))
    return _LABEL.fullmatch(next(words, ""))


def _is_note(cells: list[str]) -> bool:
    return len(cells) > 1 and not any(cells[1:]) and not looks_numeric(cells[0])


def _holds_extremes(table: Table, row: int, end: int) -> bool:
    """Return whether each number in `row` is the minimum or the maximum of its column above `end`.

    That tells a summary row labelled `max` from a network of that name.
    """
    body = table.take([*range(end), row])
    for column in body.numeric_columns():
        *others, value = map(_approximate_value, body.plain_cells(column))
        known = [other for other in others if other is not None]
        if value is None or not known:
            continue
        if not any(isclose(value, extreme, rel_tol=ROUNDING_TOLERANCE) for extreme in (min(known), max(known))):
            return False
    return True


def _approximate_value(cell: str) -> float | None:
    """Return a cell's value in its base unit, with whichever decimal mark reads, or None."""
    number = parse_cell(cell)
    plain = number and number.plain_either_mark()
    return float(plain) * UNITS[number.unit].factor if number and plain else None
