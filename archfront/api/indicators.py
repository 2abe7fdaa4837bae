"""`select` and the quality indicators, for any table of numbers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from pydantic import Field, SkipValidation

from archfront.api.command import command
from archfront.common.errors import InputError
from archfront.problem.option_types import AnyTable, Commas, Names, Numbers, OneOrMore, Options, Parsed, flag, is_frame
from archfront.problem.options import MAX_POPULATION, SeedOption, SelectorOptions

if TYPE_CHECKING:
    import pandas
    from numpy.typing import NDArray

    from archfront.tables.points import Points

AnyPoints: TypeAlias = "AnyTable | NDArray[Any]"
ColumnNames = Parsed[Names, Annotated[list[Any], OneOrMore]]


class ColumnOptions(Options):
    """Which columns of a table are objectives, and which way they point."""

    objectives: ColumnNames = flag("The columns to use; by default every column of numbers.", "A,B,…", default=[])
    maximize: ColumnNames = flag("The columns of which more is better.", "A,B,…", default=[])

    def read(self, table: AnyPoints) -> "Points":
        """Read the objective columns of a table of points."""
        from archfront.tables.points import read_points

        return read_points(table, self.objectives, self.maximize)


class PointsOptions(ColumnOptions):
    """The options of a command that reads one table of points."""

    table: Parsed[AnyPoints, Any] = Field(kw_only=False, description="Any table of numbers.", title="FILE")


class SelectOptions(PointsOptions, SelectorOptions, SeedOption):
    """The options of `select`."""

    keep: int = Field(description="How many rows to keep.", title="N", ge=1, le=MAX_POPULATION)


@command(SelectOptions)
def select(options: SelectOptions) -> "pandas.DataFrame":
    """Keep some rows of a table, as a selector would. They stay in the table's order.

    Returns:
        The kept rows. Those of a data frame keep their index, and others are indexed by their position.

    Example:
        >>> archfront.select(frame, keep=5, maximize="accuracy", selector="nsga3")
    """
    import numpy as np
    import pandas

    points, kept = read_and_select(options)
    if isinstance(options.table, pandas.DataFrame):
        return options.table.iloc[np.take(points.rows, kept)]
    frame = pandas.DataFrame(map(points.cells, kept), np.take(points.rows, kept), points.table.header)
    for index, column in enumerate(points.columns):
        frame.isetitem(column, points.costs[kept, index] * points.signs[index])
    return frame


def read_and_select(options: SelectOptions) -> tuple["Points", list[int]]:
    """Read the table, and return it with the points that the selector keeps."""
    from archfront.research.points import select_points

    selector, points = options.make_selector(options.seed), options.read(options.table)
    return points, select_points(points, options.keep, selector)


class HypervolumeOptions(PointsOptions):
    """The options of `hypervolume`."""

    ref: Parsed["Numbers | Sequence[str] | NDArray[Any]", Annotated[list[Any], Commas]] = Field(
        description="The reference point, in the table's own units and signs.", title="A,B,…"
    )


@command(HypervolumeOptions)
def hypervolume(options: HypervolumeOptions) -> float:
    """Compute the hypervolume of a table's rows: exactly where that is quick, and otherwise as an estimate.

    Returns:
        The volume, in the product of the table's units.

    Example:
        >>> archfront.hypervolume(frame, ref=[0, 600e6], maximize="accuracy")
    """
    from archfront.research.points import table_hypervolume

    return table_hypervolume(options.read(options.table), options.ref)


class DistanceOptions(PointsOptions):
    """The options of the indicators that measure distance to a reference front."""

    front: Parsed[AnyPoints, Any] = Field(
        description="The reference front: a table with the same columns.", title="FILE"
    )


@command(DistanceOptions)
def igd_plus(options: DistanceOptions) -> float:
    """Compute IGD+: the mean distance from a reference front to what a table's rows dominate.

    Returns:
        The distance, in the table's units.

    Example:
        >>> archfront.igd_plus("found.csv", front="true.csv")
    """
    import moocore

    return _distance(moocore.igd_plus, options)


@command(DistanceOptions)
def epsilon(options: DistanceOptions) -> float:
    """Compute additive epsilon: how much a table's rows must improve in every objective to cover a reference front.

    Returns:
        The amount, in the table's units.

    Example:
        >>> archfront.epsilon("found.csv", front="true.csv")
    """
    import moocore

    return _distance(moocore.epsilon_additive, options)


def _distance(indicator: Callable[..., float], options: DistanceOptions) -> float:
    """Apply an indicator to the table and the front. The table's directions hold for the front too."""
    from archfront.research.points import distance_to_front
    from archfront.tables.points import read_points

    points, has_names = options.read(options.table), isinstance(options.front, str | Path) or is_frame(options.front)
    return distance_to_front(points, read_points(options.front, options.objectives if has_names else ()), indicator)


class AttainmentOptions(ColumnOptions):
    """The options of `attainment`."""

    tables: Parsed["AnyPoints | Sequence[AnyPoints]", SkipValidation[list[Any]]] = Field(
        kw_only=False, description="A table of two or three objectives for each run.", title="FILES"
    )
    by: str | None = flag("The column that tells runs apart within a table.", "COLUMN")
    percentiles: Parsed[Numbers, Annotated[list[Any], Commas]] = flag(
        "Shares of the runs; 0,50,100 (best, median, worst) by default.", "P,…", default=[0, 50, 100]
    )


@command(AttainmentOptions)
def attainment(options: AttainmentOptions) -> "pandas.DataFrame":
    """Compute attainment surfaces: the corners of what a share of several runs reaches.

    Returns:
        A row for each corner, with its percentile.

    Example:
        >>> archfront.attainment(frame, by="seed", objectives=["error", "macs"])
    """
    import pandas

    from archfront.research.points import attainment_table

    tables: Any = options.tables
    is_one = isinstance(tables, str | Path) or is_frame(tables) or getattr(tables, "ndim", 0) == 2
    runs = [_without_column(options.read(table), options.by) for table in ([tables] if is_one else tables)]
    if not runs:
        raise InputError("give at least one table")
    return pandas.DataFrame(attainment_table(runs, options.by, options.percentiles))


def _without_column(points: "Points", name: str | None) -> "Points":
    """Drop the column that tells runs apart from the objectives."""
    kept = [index for index, column in enumerate(points.columns) if not name or column != points.table.column(name)]
    columns = [points.columns[index] for index in kept]
    return replace(points, columns=columns, signs=points.signs[kept], costs=points.costs[:, kept])
