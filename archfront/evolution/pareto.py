"""Non-dominated sorting, and normalisation of objectives."""

import numpy as np

from archfront.evolution.arrays import Costs, Indexes


def non_dominated(costs: Costs) -> Indexes:
    """Return the indexes of the rows that no other row dominates. Equal rows are all kept."""
    import moocore  # Here, so that commands that never sort do not load it.

    if not len(costs) or costs.shape[1] == 1:
        return np.flatnonzero(costs[:, 0] == costs.min(initial=np.inf))
    return np.flatnonzero(moocore.is_nondominated(costs, keep_weakly=True))


def split_fronts(costs: Costs, keep: int) -> tuple[Indexes, Indexes]:
    """Sort into fronts, and return the rows of those that fit into `keep` and the rows of the splitting front.

    The splitting front is the first that does not fit. It is empty if the earlier fronts fill `keep` exactly.
    """
    import moocore

    ranks = moocore.pareto_rank(costs) if costs.shape[1] > 1 else np.unique(costs[:, 0], return_inverse=True)[1]
    split_rank = np.searchsorted(np.cumsum(np.bincount(ranks)), keep, side="right")
    accepted = np.flatnonzero(ranks < split_rank)
    return accepted, np.flatnonzero((ranks == split_rank) & (len(accepted) < keep))


def normalised(costs: Costs, front: Costs | None = None) -> Costs:
    """Scale each objective so that `front`, or else `costs` itself, spans [0, 1]. A constant one is only shifted."""
    front = costs if front is None else front
    span = np.ptp(front, axis=0)
    return (costs - front.min(axis=0)) / np.where(span > 0, span, 1)
