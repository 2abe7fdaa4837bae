"""NSGA-III's environmental selection (Deb and Jain, 2014), by pymoo."""

import itertools
import warnings
from functools import cache
from math import comb
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga3 import ReferenceDirectionSurvival
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.util.ref_dirs import get_reference_directions

from archfront.evolution.arrays import Costs, Indexes

# pymoo's energy method takes seconds from its default start, but only a few steps from well-spread points.
MAX_STEPS, STEP_BUDGET = 50, 4e6


class Nsga3:
    """NSGA-III's niching, with one reference direction for each survivor. Its normalisation persists across calls."""

    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.survival: Any = None

    def __call__(self, costs: Costs, keep: int) -> Indexes:
        objectives = costs.shape[1]
        if objectives == 1:
            return np.argsort(costs[:, 0], kind="stable")[:keep]
        if self.survival is None:
            self.survival = ReferenceDirectionSurvival(reference_directions(objectives, keep))
        # pymoo silences every warning of the process unless its filters are undone.
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            kept = self.survival.do(
                Problem(n_obj=objectives),
                Population.new(F=costs),
                n_survive=keep,
                random_state=self.rng,
                return_indices=True,
            )
        return np.array(kept)


@cache
def reference_directions(objectives: int, count: int) -> Costs:
    """Return directions on the unit simplex, [count, objectives].

    They are Das and Dennis's lattice where one has exactly `count` points, and otherwise points of low Riesz energy.
    """
    if count == 1:
        return np.full((1, objectives), 1 / objectives)
    if count <= objectives:
        return np.eye(objectives)[:count]
    partitions = next(size for size in itertools.count(1) if comb(size + objectives - 1, size) >= count)
    if comb(partitions + objectives - 1, partitions) == count:
        return get_reference_directions("das-dennis", objectives, n_partitions=partitions)
    start = _farthest_point_sample(objectives, count)
    steps = min(MAX_STEPS, int(STEP_BUDGET / (count**2 * objectives)))
    if not steps:
        return start
    return get_reference_directions("energy", objectives, count, X=start, n_max_iter=steps, seed=1)


def _farthest_point_sample(objectives: int, count: int) -> Costs:
    """Return the simplex's corners, followed each time by the random candidate farthest from those taken."""
    candidates = np.random.default_rng(0).dirichlet(np.full(objectives, 1 / objectives), 1000 + 10 * count)
    candidates = np.concatenate([np.eye(objectives), candidates])
    gaps, taken = np.full(len(candidates), np.inf), []
    for number in range(count):
        taken.append(candidates[number if number < objectives else gaps.argmax()])
        gaps = np.minimum(gaps, np.square(candidates - taken[-1]).sum(axis=1))
    return np.array(taken)
