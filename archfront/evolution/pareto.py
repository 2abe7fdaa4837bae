"""Domination and scaling."""

import numpy as np

from archfront.common.deferred import deferred
from archfront.evolution.arrays import Costs, Indexes

moocore = deferred("moocore")


def non_dominated(costs: Costs) -> Indexes:
    """The rows that no other dominates. Equal rows are all kept."""
    if not len(costs) or costs.shape[1] == 1:
        return np.flatnonzero(costs[:, 0] == costs.min(initial=np.inf))
    return np.flatnonzero(moocore.is_nondominated(costs, keep_weakly=True))


def split_fronts(costs: Costs, keep: int) -> tuple[Indexes, Indexes]:
    """The rows of the fronts that fit whole into `keep`, and the rows of the next front if one is needed."""
    ranks = moocore.pareto_rank(costs) if costs.shape[1] > 1 else np.unique(costs[:, 0], return_inverse=True)[1]
    whole = np.searchsorted(np.cumsum(np.bincount(ranks)), keep, side="right")
    fitting = np.flatnonzero(ranks < whole)
    return fitting, np.flatnonzero((ranks == whole) & (len(fitting) < keep))


def unit_scaled(costs: Costs) -> Costs:
    """Each objective on [0, 1]. A constant one becomes 0."""
    span = np.ptp(costs, axis=0)
    return (costs - costs.min(axis=0)) / np.where(span > 0, span, 1)
