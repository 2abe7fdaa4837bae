"""A selector's pick from a user's table of points, and that table's hypervolume."""

from collections.abc import Sequence

import numpy as np

from archfront.common.amounts import parse_amount
from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.evolution.hypervolume import hypervolume
from archfront.evolution.selectors.catalogue import Selector
from archfront.tables.points import Points

MAX_KEPT = 5000


def kept_points(points: Points, keep: int, selector: Selector) -> list[int]:
    """In the table's order."""
    if not 1 <= keep <= MAX_KEPT:
        raise InputError(f"--keep is {keep}, not from 1 to {MAX_KEPT}")
    directions = zip(points.names, points.signs, strict=True)
    log.info("Selecting on %s.", ", ".join(f"{name} ({'max' if sign < 0 else 'min'})" for name, sign in directions))
    return sorted(selector(points.costs, keep).tolist() if keep < len(points.costs) else range(len(points.costs)))


def hypervolume_of(points: Points, ref: Sequence[float | str]) -> float:
    reference = np.array([parse_amount(str(value)) for value in ref])
    if len(reference) != len(points.names) or not np.isfinite(reference).all():
        raise InputError(f"--ref needs {len(points.names)} finite numbers, one for each of {', '.join(points.names)}")
    if not (points.costs < reference * points.signs).all(axis=1).any():
        log.warning("no point dominates the reference; columns are minimised unless named in --maximize")
    volume = hypervolume(points.costs, reference * points.signs)
    log.info("The hypervolume in %s is %s.", ", ".join(points.names), "exact" if volume.exact else "estimated")
    return volume.value
