"""Bring one table of points to the columns and the units of another."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.common.messages import notice
from archfront.tables.figures import UNITS
from archfront.tables.points import Points
from archfront.tables.table import folded, numbered_titles

_BRACKETED = re.compile(r"(.+?)[\s_]*[(\[]\s*(\S+)\s*[)\]]")
# Without brackets, the ends of `latency_min` and `top_k` are no units.
_SUFFIXED = re.compile(r"(.+?)[\s_/]+([nuµμm]?s(?:ec)?|seconds|[kKMG]i?B|[kmg]b|bytes|[uµμm]?J)")


class _Column(NamedTuple):
    title: str
    quantity: str
    """The title without its unit."""
    unit: str
    """A key of `UNITS`. It is empty where neither the cells nor the title give one."""


def aligned_values(points: Points, model: Points) -> NDArray[np.float64]:
    """Return the values of `points` in the order and the units of the columns of `model`."""
    own, wanted = _columns(points), _columns(model)
    order = _order(points, model)
    factors = [_factor(own[place], column, points, model) for place, column in zip(order, wanted, strict=True)]
    return (points.costs * points.signs)[:, order] * [old for old, _ in factors] / [new for _, new in factors]


def _order(points: Points, model: Points) -> list[int]:
    """Match columns by name, and by position only where a table has no names."""
    for key in (lambda column: column.title, lambda column: folded(column.title), lambda column: column.quantity):
        own, wanted = ([key(column) for column in _columns(each)] for each in (points, model))
        if sorted(own) == sorted(wanted) and len(set(own)) == len(own):
            return [own.index(name) for name in wanted]
    is_unnamed = any(each.table.header == numbered_titles(len(each.table.header)) for each in (points, model))
    if not is_unnamed or len(points.names) != len(model.names):
        raise InputError(
            f"{model.table.path} has {', '.join(model.names)}, and {points.table.path} has {', '.join(points.names)}; "
            "give the same columns the same names, or choose those that they share with --objectives"
        )
    notice(f"the columns {', '.join(points.names)} of {points.table.path} are taken for {', '.join(model.names)}")
    return list(range(len(points.names)))


def _factor(own: _Column, wanted: _Column, points: Points, model: Points) -> tuple[float, float]:
    """Return the sizes of both units. Bare numbers go only with milliseconds, bytes and the like."""
    old, new = UNITS[own.unit], UNITS[wanted.unit]
    is_convertible = old.base == new.base if own.unit and wanted.unit else old.factor == new.factor
    if not is_convertible:
        raise InputError(
            f"{wanted.title!r} of {model.table.path} is in {wanted.unit or 'no stated unit'}, and {own.title!r} of "
            f"{points.table.path} in {own.unit or 'no stated unit'}; write units of one kind in both"
        )
    return old.factor, new.factor


def _columns(points: Points) -> list[_Column]:
    columns = []
    for column, title in zip(points.columns, points.names, strict=True):
        quantity, unit = title, ""
        if parts := _BRACKETED.fullmatch(title) or _SUFFIXED.fullmatch(title):
            spelt = parts[2].upper() if parts[2] in ("kb", "mb", "gb") else parts[2]
            quantity, unit = (parts[1], spelt) if spelt in UNITS else (title, "")
        in_cells = points.table.kept_unit(column)
        columns.append(_Column(title, folded(quantity), unit if in_cells is None else in_cells))
    return columns
