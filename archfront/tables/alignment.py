"""Convert one table of points to the column order and the units of another."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.common.messages import notice
from archfront.tables.cell_numbers import UNITS
from archfront.tables.points import Points
from archfront.tables.table import normalised_name, numbered_header

_BRACKETED = re.compile(r"(.+?)[\s_]*[(\[]\s*(\S+)\s*[)\]]")
# Without brackets, the suffixes of `latency_min` and `top_k` must not be taken for units.
_SUFFIXED = re.compile(r"(.+?)[\s_/]+([nuµμm]?s(?:ec)?|seconds|[kKMG]i?B|[kmg]b|bytes|[uµμm]?J)")


class _Column(NamedTuple):
    """A column's title, split into a quantity and a unit."""

    title: str
    quantity: str
    """The title without its unit."""
    unit: str
    """A key of `UNITS`, which is "" if neither the cells nor the title give a unit."""


def aligned_values(points: Points, reference: Points) -> NDArray[np.float64]:
    """Return the values of `points` in the order and the units of the columns of `reference`."""
    given, wanted = _columns(points), _columns(reference)
    order = _column_order(points, reference)
    factors = [
        _unit_factors(given[index], column, points, reference) for index, column in zip(order, wanted, strict=True)
    ]
    return (points.costs * points.signs)[:, order] * [old for old, _ in factors] / [new for _, new in factors]


def _column_order(points: Points, reference: Points) -> list[int]:
    """Return the index in `points` of each reference column: by name, or by position if a table has no names."""
    for key in (
        lambda column: column.title,
        lambda column: normalised_name(column.title),
        lambda column: column.quantity,
    ):
        given, wanted = ([key(column) for column in _columns(side)] for side in (points, reference))
        if sorted(given) == sorted(wanted) and len(set(given)) == len(given):
            return [given.index(name) for name in wanted]
    is_unnamed = any(side.table.header == numbered_header(len(side.table.header)) for side in (points, reference))
    if not is_unnamed or len(points.names) != len(reference.names):
        raise InputError(
            f"{reference.table.path} has {', '.join(reference.names)}, "
            f"and {points.table.path} has {', '.join(points.names)}; "
            "give the same columns the same names, or choose those that they share with --objectives"
        )
    notice(f"the columns {', '.join(points.names)} of {points.table.path} are taken for {', '.join(reference.names)}")
    return list(range(len(points.names)))


def _unit_factors(given: _Column, wanted: _Column, points: Points, reference: Points) -> tuple[float, float]:
    """Return the factors of both columns' units. A column without a unit matches only a base unit, such as ms."""
    old, new = UNITS[given.unit], UNITS[wanted.unit]
    is_convertible = old.base == new.base if given.unit and wanted.unit else old.factor == new.factor
    if not is_convertible:
        raise InputError(
            f"{wanted.title!r} of {reference.table.path} is in {wanted.unit or 'no stated unit'}, "
            f"and {given.title!r} of {points.table.path} in {given.unit or 'no stated unit'}; "
            "write units of one kind in both"
        )
    return old.factor, new.factor


def _columns(points: Points) -> list[_Column]:
    columns = []
    for column, title in zip(points.columns, points.names, strict=True):
        quantity, unit = title, ""
        if parts := _BRACKETED.fullmatch(title) or _SUFFIXED.fullmatch(title):
            symbol = parts[2].upper() if parts[2] in ("kb", "mb", "gb") else parts[2]
            quantity, unit = (parts[1], symbol) if symbol in UNITS else (title, "")
        in_cells = points.table.unit(column)
        columns.append(_Column(title, normalised_name(quantity), unit if in_cells is None else in_cells))
    return columns
