"""NSGA-III's survival (Deb and Jain, 2014), by pymoo."""

import warnings
from functools import cache
from itertools import count as upwards
from math import comb
from typing import Any

import numpy as np

from archfront.common.deferred import deferred
from archfront.evolution.arrays import Costs, Indexes

nsga3 = deferred("pymoo.algorithms.moo.nsga3")
populations = deferred("pymoo.core.population")
problems = deferred("pymoo.core.problem")
ref_dirs = deferred("pymoo.util.ref_dirs")

# pymoo's energy method takes seconds from its own start, and needs few steps from an even one.
MAX_STEPS, STEP_BUDGET = 50, 4e6


class Nsga3:
    """Has one reference direction for each point kept, and carries its normalisation from call to call."""

    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.survival: Any = None

    def __call__(self, costs: Costs, keep: int) -> Indexes:
        objectives = costs.shape[1]
        if objectives == 1:
            return np.argsort(costs[:, 0], kind="stable")[:keep]
        if self.survival is None:
            self.survival = nsga3.ReferenceDirectionSurvival(reference_directions(objectives, keep))
        # pymoo silences every warning of the process unless it is fenced in.
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            kept = self.survival.do(
                problems.Problem(n_obj=objectives),
                populations.Population.new(F=costs),
                n_survive=keep,
                random_state=self.rng,
                return_indices=True,
            )
        return np.array(kept)


@cache
def reference_directions(objectives: int, count: int) -> Costs:
    """Das and Dennis's lattice where it has exactly `count` points, and otherwise points of low Riesz energy."""
    if count == 1:
        return np.full((1, objectives), 1 / objectives)
    if count <= objectives:
        return np.eye(objectives)[:count]
    partitions = next(size for size in upwards(1) if comb(size + objectives - 1, size) >= count)
    if comb(partitions + objectives - 1, partitions) == count:
        return ref_dirs.get_reference_directions("das-dennis", objectives, n_partitions=partitions)
    start, steps = _far_apart(objectives, count), min(MAX_STEPS, int(STEP_BUDGET / (count**2 * objectives)))
    return (
        ref_dirs.get_reference_directions("energy", objectives, count, X=start, n_max_iter=steps, seed=1)
        if steps
        else start
    )


def _far_apart(objectives: int, count: int) -> Costs:
    """The simplex's corners, and then each time the candidate that is farthest from those taken."""
    candidates = np.random.default_rng(0).dirichlet(np.full(objectives, 1 / objectives), 1000 + 10 * count)
    candidates = np.concatenate([np.eye(objectives), candidates])
    gaps, taken = np.full(len(candidates), np.inf), []
    for number in range(count):
        taken.append(candidates[number if number < objectives else gaps.argmax()])
        gaps = np.minimum(gaps, np.square(candidates - taken[-1]).sum(axis=1))
    return np.array(taken)
