"""NSGA-II's environmental selection (Deb et al., 2002), with pymoo's crowding distance."""

import numpy as np
from pymoo.operators.survival.rank_and_crowding.metrics import get_crowding_function

from archfront.evolution.arrays import Costs, Indexes
from archfront.evolution.pareto import split_fronts


def nsga2(costs: Costs, keep: int) -> Indexes:
    """Keep the fronts that fit, and the least crowded points of the splitting front."""
    accepted, split = split_fronts(costs, keep)
    if not len(split):
        return accepted
    crowding = get_crowding_function("cd").do(costs[split])
    return np.concatenate([accepted, split[np.argsort(-crowding, kind="stable")[: keep - len(accepted)]]])
