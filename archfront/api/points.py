"""`select` and `hypervolume`, for any table of numbers."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from archfront.api.arguments import (
    AnyTable,
    Names,
    options_of,
    pandas,
    several,
)
from archfront.common.files import validated
from archfront.evolution.selectors.catalogue import SelectorSettings
from archfront.studies.points import hypervolume_of, kept_points
from archfront.tables.points import read_points


def select(
    table: "AnyTable | NDArray[Any]",
    *,
    keep: int,
    objectives: Names | None = None,
    maximize: Names | None = None,
    selector: str | None = None,
    alpha: float | None = None,
    p: float | None = None,
    diversity: Literal["farthest", "nearest"] | None = None,
    greedy: bool | None = None,
    seed: int = 0,
) -> "pandas.DataFrame":
    """The rows that a selector keeps, in the table's order. A frame's keep their index, and others get their place."""
    options = options_of(locals(), "table", "keep", "objectives", "maximize", "seed")
    points = read_points(table, several(objectives), several(maximize))
    kept = kept_points(points, keep, validated(SelectorSettings, options.named).make_selector(seed))
    if isinstance(table, pandas.DataFrame):
        return table.iloc[np.take(points.rows, kept)]
    frame = pandas.DataFrame(map(points.cells, kept), np.take(points.rows, kept), points.table.header)
    for place, column in enumerate(points.columns):
        frame.isetitem(column, points.costs[kept, place] * points.signs[place])
    return frame


def hypervolume(
    table: "AnyTable | NDArray[Any]",
    *,
    ref: "str | Sequence[float | str] | NDArray[Any]",
    objectives: Names | None = None,
    maximize: Names | None = None,
) -> float:
    """Exact where that is quick, and otherwise estimated. `ref` is in the table's own units and signs."""
    points = read_points(table, several(objectives), several(maximize))
    return hypervolume_of(points, ref.split(",") if isinstance(ref, str) else several(ref))
