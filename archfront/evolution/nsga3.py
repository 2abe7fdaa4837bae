"""NSGA-III's survival (Deb and Jain, 2014), by pymoo."""

import warnings
from typing import Any

import numpy as np

from archfront.common.cache import cached_numbers
from archfront.evolution.arrays import Costs, Indexes


class Nsga3:
    """Has one reference direction for each point kept, and carries its normalisation from call to call."""

    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.survival: Any = None

    def __call__(self, costs: Costs, keep: int) -> Indexes:
        from pymoo.algorithms.moo.nsga3 import ReferenceDirectionSurvival
        from pymoo.core.population import Population
        from pymoo.core.problem import Problem

        objectives = costs.shape[1]
        if objectives == 1:
            return np.argsort(costs[:, 0], kind="stable")[:keep]
        if self.survival is None:
            self.survival = ReferenceDirectionSurvival(reference_directions(objectives, keep))
        # pymoo silences every warning of the process unless it is fenced in.
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            kept = self.survival.do(
                Problem(n_obj=objectives),
                Population.new(F=costs),
                n_survive=keep,
                random_state=self.rng,
                return_indices=True,
            )
        return np.array(kept)


def reference_directions(objectives: int, count: int) -> Costs:
    from pymoo.util.ref_dirs import get_reference_directions

    if count == 1:
        return np.full((1, objectives), 1 / objectives)
    if count <= objectives:
        return np.eye(objectives)[:count]
    if objectives == 2:
        return get_reference_directions("das-dennis", 2, n_partitions=count - 1)
    # Spreading them takes seconds, so they are kept for the next run.
    flat = cached_numbers(
        f"directions-{objectives}",
        [str(count)],
        lambda _: get_reference_directions("energy", objectives, count, seed=1).ravel().tolist(),
    )
    return np.reshape(flat[str(count)], (count, objectives))
