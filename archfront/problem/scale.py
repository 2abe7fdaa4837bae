"""The scale of a run's hypervolume. It follows from the space and the objectives, never from the seed."""

from collections.abc import Mapping

import numpy as np

from archfront.evolution.arrays import Costs, Values
from archfront.evolution.goal import Goal
from archfront.network.layout import Genes
from archfront.objectives.objective import Objective
from archfront.problem.evaluator import Evaluator
from archfront.problem.problem import Problem
from archfront.problem.settings import ProblemSettings

CHEAP_SAMPLE, EXPENSIVE_SAMPLE, RANKED_SAMPLE = 1000, 8, 30

Scale = list[tuple[float, float]]
"""The low and the high end for each objective, in its own units."""


def reference_sample(problem: Problem, objective: Objective) -> Genes:
    count = (RANKED_SAMPLE if objective.parts else EXPENSIVE_SAMPLE) if objective.job_size else CHEAP_SAMPLE
    return np.concatenate([problem.variation.sample(count, np.random.default_rng(0)), problem.extremes])


def fixed_scale(
    problem: Problem, evaluator: Evaluator, sampled: Mapping[str, tuple[float, float]] | None = None
) -> Scale:
    """`sampled` holds the ends that an earlier run found for expensive objectives."""
    scale = []
    for objective in problem.objectives[: len(problem.goal.signs)]:
        ends = problem.settings.range.get(objective.name) or objective.range
        if not ends and objective.job_size and sampled:
            ends = sampled.get(objective.name)
        if not ends:
            values = evaluator.values(objective, reference_sample(problem, objective))
            values = values[np.isfinite(values)]
            ends = (values.min(), values.max()) if len(values) else (0, 1)
        scale.append((float(ends[0]), float(ends[1])))
    return scale


def with_told_ranges(scale: Scale, settings: ProblemSettings, values: Values) -> Scale:
    """Nothing can be sampled of a told objective, so without a range it takes that of its `values` so far."""
    scale = list(scale)
    for column, name in enumerate(settings.column_names[: len(scale)]):
        told = values[np.isfinite(values[:, column]), column]
        if name in (settings.told or ()) and name not in settings.range and len(told):
            scale[column] = float(told.min()), float(told.max())
    return scale


def on_scale(values: Values, goal: Goal, scale: Scale) -> Costs:
    """0 at the best end of each objective's scale, and 1 at the worst."""
    best, worst = np.sort(goal.costs(np.array(scale).T), axis=0)
    return (goal.costs(values) - best) / np.where(worst > best, worst - best, 1)
