"""`select` and the indicators, for any table of numbers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import moocore
import numpy as np
from numpy.typing import NDArray

from archfront.api.arguments import (
    AnySelector,
    AnyTable,
    Names,
    Numbers,
    is_frame,
    options_of,
    pandas,
    several,
)
from archfront.common.errors import InputError
from archfront.common.files import validated
from archfront.common.plugins import using
from archfront.evolution.selectors.catalogue import SelectorSettings
from archfront.research.points import attainment_of, distance_to_front, hypervolume_of, kept_points
from archfront.tables.points import Points, read_points


def select(
    table: "AnyTable | NDArray[Any]",
    *,
    keep: int,
    objectives: Names | None = None,
    maximize: Names | None = None,
    selector: AnySelector | None = None,
    alpha: float | None = None,
    p: float | None = None,
    diversity: Literal["farthest", "nearest"] | None = None,
    greedy: bool | None = None,
    seed: int = 0,
) -> "pandas.DataFrame":
    """The rows that a selector keeps, in the table's order. A frame's keep their index, and others get their place."""
    options = options_of(locals(), "table", "keep", "objectives", "maximize", "seed")
    points = read_points(table, several(objectives), several(maximize))
    with using(options.objects):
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


def igd_plus(
    table: "AnyTable | NDArray[Any]",
    *,
    front: "AnyTable | NDArray[Any]",
    objectives: Names | None = None,
    maximize: Names | None = None,
) -> float:
    """The mean distance from each point of a reference front to what the table dominates, in the table's units."""
    return _distance(moocore.igd_plus, table, front, objectives, maximize)


def epsilon(
    table: "AnyTable | NDArray[Any]",
    *,
    front: "AnyTable | NDArray[Any]",
    objectives: Names | None = None,
    maximize: Names | None = None,
) -> float:
    """Additive epsilon: the least by which every objective of the table must improve to cover a reference front."""
    return _distance(moocore.epsilon_additive, table, front, objectives, maximize)


def attainment(
    tables: "AnyTable | NDArray[Any] | Sequence[AnyTable | NDArray[Any]]",
    *,
    by: str | None = None,
    percentiles: Numbers | None = None,
    objectives: Names | None = None,
    maximize: Names | None = None,
) -> "pandas.DataFrame":
    """The corners of what each percentile of several runs reaches: by default the best, the median and the worst.

    Each table is a run, unless its column `by` tells runs apart.
    """
    is_one = isinstance(tables, str | Path) or is_frame(tables) or getattr(tables, "ndim", 0) == 2
    sources: Any = [tables] if is_one else tables
    runs = [_without(read_points(source, several(objectives), several(maximize)), by) for source in sources]
    if not runs:
        raise InputError("give at least one table")
    levels = percentiles.split(",") if isinstance(percentiles, str) else several(percentiles)
    return pandas.DataFrame(attainment_of(runs, by, (0, 50, 100) if percentiles is None else levels))


def _distance(
    indicator: Callable[..., float], table: Any, front: Any, objectives: Names | None, maximize: Names | None
) -> float:
    """The table's directions hold for the front too."""
    points = read_points(table, several(objectives), several(maximize))
    is_named = isinstance(front, str | Path) or is_frame(front)
    return distance_to_front(points, read_points(front, several(objectives) if is_named else ()), indicator)


def _without(points: Points, name: str | None) -> Points:
    """A column of seeds is no objective."""
    kept = [place for place, column in enumerate(points.columns) if not name or column != points.table.column(name)]
    columns = [points.columns[place] for place in kept]
    return replace(points, columns=columns, signs=points.signs[kept], costs=points.costs[:, kept])
