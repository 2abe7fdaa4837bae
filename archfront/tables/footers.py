"""Rows that sum up a table or annotate it, and are none of its points."""

import re
from math import isclose

from archfront.common.messages import log
from archfront.tables.figures import MISSING, UNITS, figure, is_meant_as_number
from archfront.tables.table import Table

ROUNDING = 0.01

_TOTALS = "(?:grand |sub-? ?)?totals?"
_STATISTICS = r"sum|mean|average|avg|median|std|st\.? ?dev|std\.? dev|sd|standard deviation|variance|count|overall"
_EXTREMES = "min|minimum|lowest|max|maximum|highest|best|worst|ideal|nadir"
_LABEL = re.compile(
    rf"(?:(?P<total>{_TOTALS})|{_STATISTICS}|(?P<extreme>{_EXTREMES}))\.?(?: (?:of |values?|[(±]).*)?:?", re.IGNORECASE
)


def rows_without_footers(table: Table) -> list[int]:
    """Warns of each row that it leaves out."""
    labels = [_label(cells) for cells in table.rows]
    end = len(table.rows)
    while end > 1 and (labels[end - 1] or _is_note(table.rows[end - 1])):
        end -= 1
    # Where such words recur they are values, such as kinds of pooling.
    words = [label[0].casefold() for label in labels if label and not label["total"]]
    are_values = len(set(words)) < len(words) or any(label and not label["total"] for label in labels[:end])
    kept = []
    for row, label in enumerate(labels):
        if row >= end and not label:
            log.warning("%s is a note, and is left out", table.line(row))
        elif not label or not (label["total"] or (row >= end and not are_values)):
            kept.append(row)
        elif label["extreme"] and not _holds_extremes(table, row, end):
            log.warning("%s: %r is taken as a point; remove it if it sums up the others", table.line(row), label[0])
            kept.append(row)
        else:
            log.warning("%s: the row %r sums up the others, and is left out", table.line(row), label[0])
    return kept


def _label(cells: list[str]) -> re.Match[str] | None:
    words = (cell for cell in cells if cell.casefold() not in MISSING and not is_meant_as_number(cell))
    return _LABEL.fullmatch(next(words, ""))


def _is_note(cells: list[str]) -> bool:
    return len(cells) > 1 and not any(cells[1:]) and not is_meant_as_number(cells[0])


def _holds_extremes(table: Table, row: int, end: int) -> bool:
    """A row of extremes repeats the least or the greatest above it, whereas a network called `max` has its own."""
    body = table.only([*range(end), row])
    for column in body.numeric_columns():
        *others, own = map(_rough_value, body.plain_cells(column))
        known = [value for value in others if value is not None]
        if own is not None and known and not any(isclose(own, pick(known), rel_tol=ROUNDING) for pick in (min, max)):
            return False
    return True


def _rough_value(cell: str) -> float | None:
    found = figure(cell)
    plain = found and (found.plain(".") or found.plain(","))
    return float(plain) * UNITS[found.unit].factor if found and plain else None
