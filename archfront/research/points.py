"""Subset selection and quality indicators for a user's table of points."""

from collections.abc import Callable, Sequence

import moocore
import numpy as np

from archfront.common.amounts import parse_amount
from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.evolution.arrays import Costs
from archfront.evolution.hypervolume import MOOCORE_OBJECTIVES, hypervolume
from archfront.evolution.pareto import non_dominated
from archfront.evolution.selectors.catalogue import Selector
from archfront.tables.alignment import aligned_values
from archfront.tables.points import Points
from archfront.tables.writer import Columns

MAX_KEPT = 5000


def select_points(points: Points, keep: int, selector: Selector) -> list[int]:
    """Return the indexes of the `keep` points that the selector chooses, in the table's order."""
    if not 1 <= keep <= MAX_KEPT:
        raise InputError(f"--keep is {keep}, not from 1 to {MAX_KEPT}")
    log.info("Selecting on %s.", _describe_objectives(points))
    if keep >= len(points.costs):
        return list(range(len(points.costs)))
    return sorted(selector(points.costs, keep).tolist())


def table_hypervolume(points: Points, ref: Sequence[float | str]) -> float:
    """Return the hypervolume of the points. `ref` is in the table's own units and signs."""
    reference = np.array([parse_amount(str(value)) for value in ref])
    if len(reference) != len(points.names) or not np.isfinite(reference).all():
        raise InputError(f"--ref needs {len(points.names)} finite numbers, one for each of {', '.join(points.names)}")
    if not (points.costs < reference * points.signs).all(axis=1).any():
        log.warning("no point dominates the reference; columns are minimised unless named in --maximize")
    volume = hypervolume(points.costs, reference * points.signs)
    log.info("The hypervolume in %s is %s.", ", ".join(points.names), "exact" if volume.exact else "estimated")
    return volume.value


def distance_to_front(points: Points, front: Points, indicator: Callable[..., float]) -> float:
    """Return `indicator`, moocore's IGD+ or additive epsilon, against the non-dominated rows of `front`."""
    log.info("The distance is in %s, each in its own unit.", _describe_objectives(points))
    reference = aligned_values(front, points) * points.signs
    if len(points.names) > MOOCORE_OBJECTIVES:
        raise InputError(f"there are {len(points.names)} objectives, and the limit here is {MOOCORE_OBJECTIVES}")
    return float(indicator(points.costs, ref=reference[non_dominated(reference)]))


def attainment_table(runs: Sequence[Points], by: str | None, percentiles: Sequence[float | str]) -> Columns:
    """Return the empirical attainment surfaces of several runs, as a table.

    Each of `runs` is one run, or with `by` one run for each value in that column.
    """
    first, levels = runs[0], sorted({parse_amount(str(value).removesuffix("%")) for value in percentiles})
    if not levels or not all(0 <= level <= 100 for level in levels):
        raise InputError("--percentiles takes numbers from 0 to 100")
    if len(first.names) not in (2, 3):
        raise InputError(
            f"an attainment surface has two or three objectives, not {', '.join(first.names)}; "
            "choose them with --objectives, and name the column that tells runs apart in --by"
        )
    run_costs = []
    for points in runs:
        labels = np.array([row[points.table.column(by)] if by else "" for row in points.table.rows])
        costs = aligned_values(points, first) * first.signs
        run_costs += [costs[labels == label] for label in np.unique(labels)]
    log.info(
        "Attainment of %d run%s in %s.", len(run_costs), "s" if len(run_costs) > 1 else "", _describe_objectives(first)
    )
    surfaces = attained(run_costs, levels)
    columns = dict(zip(first.names, (surfaces[:, :-1] * first.signs).T.tolist(), strict=True))
    return columns | {"percentile": surfaces[:, -1].tolist()}


def attained(runs: Sequence[Costs], percentiles: Sequence[float]) -> Costs:
    """Return the corners of the region that each percentile of the runs attains, with the percentile last."""
    fronts = [costs[non_dominated(costs)] for costs in runs]
    sets = np.repeat(np.arange(len(fronts)), list(map(len, fronts)))
    return moocore.eaf(np.concatenate(fronts), sets, percentiles=percentiles)


def _describe_objectives(points: Points) -> str:
    directions = zip(points.names, points.signs, strict=True)
    return ", ".join(f"{name} ({'max' if sign < 0 else 'min'})" for name, sign in directions)
