"""The two yardsticks: NSGA-II's survival (Deb et al., 2002), by pymoo, and chance."""

import numpy as np

from archfront.common.deferred import deferred
from archfront.evolution.arrays import Costs, Indexes
from archfront.evolution.pareto import split_fronts

metrics = deferred("pymoo.operators.survival.rank_and_crowding.metrics")


def nsga2(costs: Costs, keep: int) -> Indexes:
    whole, split = split_fronts(costs, keep)
    if not len(split):
        return whole
    crowding = metrics.get_crowding_function("cd").do(costs[split])
    return np.concatenate([whole, split[np.argsort(-crowding, kind="stable")[: keep - len(whole)]]])


class Chance:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def __call__(self, costs: Costs, keep: int) -> Indexes:
        return self.rng.permutation(len(costs))[:keep]
