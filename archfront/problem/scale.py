"""The scale of a run's hypervolume. It follows from the space and the objectives, never from the seed."""

from collections.abc import Mapping

import numpy as np

from archfront.evolution.arrays import Costs, Values
from archfront.evolution.goal import Goal
from archfront.network.layout import Genes
from archfront.objectives.objective import Objective
from archfront.problem.config import ProblemConfig
from archfront.problem.evaluator import Evaluator
from archfront.problem.problem import Problem

CHEAP_SAMPLE, EXPENSIVE_SAMPLE, RANKED_SAMPLE = 1000, 8, 30

Scale = list[tuple[float, float]]
"""The low and the high end for each objective, in its own units."""


def reference_sample(problem: Problem, objective: Objective) -> Genes:
    """Return a fixed sample of architectures, from which an objective's scale or ranks are taken."""
    count = (RANKED_SAMPLE if objective.parts else EXPENSIVE_SAMPLE) if objective.is_expensive else CHEAP_SAMPLE
    return np.concatenate([problem.variation.sample(count, np.random.default_rng(0)), problem.extremes])


def fixed_scale(
    problem: Problem, evaluator: Evaluator, sampled: Mapping[str, tuple[float, float]] | None = None
) -> Scale:
    """Return each objective's range: as given, as known, or over a fixed sample.

    `sampled` holds the ranges that an earlier run found for expensive objectives.
    """
    scale = []
    for objective in problem.objectives[: len(problem.goal.signs)]:
        ends = problem.config.range.get(objective.name) or objective.range
        if not ends and objective.is_expensive and sampled:
            ends = sampled.get(objective.name)
        if not ends:
            values = evaluator.values(objective, reference_sample(problem, objective))
            values = values[np.isfinite(values)]
            ends = (values.min(), values.max()) if len(values) else (0, 1)
        scale.append((float(ends[0]), float(ends[1])))
    return scale


def with_told_ranges(scale: Scale, config: ProblemConfig, values: Values) -> Scale:
    """Give each told objective that has no `--range` the range of its `values` so far, since it cannot be sampled."""
    scale = list(scale)
    for column, name in enumerate(config.column_names[: len(scale)]):
        told = values[np.isfinite(values[:, column]), column]
        if name in config.told and name not in config.range and len(told):
            scale[column] = float(told.min()), float(told.max())
    return scale


def on_scale(values: Values, goal: Goal, scale: Scale) -> Costs:
    """Normalise values to 0 at the best end of each objective's scale, and 1 at the worst."""
    best, worst = np.sort(goal.costs(np.array(scale).T), axis=0)
    return (goal.costs(values) - best) / np.where(worst > best, worst - best, 1)
