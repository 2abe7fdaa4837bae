"""Find out, before a search spends anything, whether its constraints can be met."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from archfront.common.amounts import readable
from archfront.common.errors import InputError
from archfront.evolution.goal import Batch, Goal
from archfront.evolution.loop import Search
from archfront.evolution.selectors.greedy_hypervolume import greedy_hypervolume
from archfront.network.layout import Genes
from archfront.objectives.objective import Objective
from archfront.problem.evaluator import Evaluator
from archfront.problem.options import Limits
from archfront.problem.problem import Problem, bounds

POPULATION, BUDGET = 200, 12_000


def cheap_constraints(problem: Problem, names: Sequence[str]) -> list[Objective]:
    """Return the objectives among `names` that have a limit and cost nothing to compute."""
    limited = [problem.objective(name) for name in names if name in problem.config.max | problem.config.min]
    return [objective for objective in limited if not objective.is_expensive]


def meets_cheap_limits(problem: Problem, evaluator: Evaluator, genes: Genes) -> NDArray[np.bool_]:
    """Tell for each architecture whether it meets the limits that cost nothing to check."""
    limited = cheap_constraints(problem, problem.names)
    if not limited or not len(genes):
        return np.ones(len(genes), dtype=bool)
    return _limits_only(problem, limited).violation(evaluator(limited, genes).values) == 0


def _limits_only(problem: Problem, limited: Sequence[Objective]) -> Goal:
    return Goal([1], *bounds([objective.info for objective in limited], problem.config))


def feasible_points(problem: Problem, evaluator: Evaluator, names: Sequence[str], count: int) -> Genes:
    """Search for up to `count` architectures that meet the cheap limits among `names`.

    Returns none if there are no such limits, and raises InputError, with the nearest miss, if nothing meets them.
    """
    config, limited = problem.config, cheap_constraints(problem, names)
    if not limited:
        return problem.extremes[:0]
    names, goal = [objective.name for objective in limited], _limits_only(problem, limited)

    def evaluate(genes: Genes, _generation: int) -> Batch:
        return goal.batch(genes, evaluator(limited, genes).values)

    search = Search(problem.variation, greedy_hypervolume, POPULATION, config.seed, problem.extremes)
    found: list[Genes] = []
    for batch in search.run(evaluate, BUDGET):
        found.extend(batch.genes[batch.violation == 0])
        if len(found) >= count:
            break
    assert search.population is not None
    nearest = search.population
    if not found and (everything := problem.variation.all_points()) is not None:
        nearest = evaluate(everything, 0)
        found.extend(everything[nearest.violation == 0])
    if not found:
        best = nearest.violation.argmin()
        values = dict(zip(names, nearest.values[best], strict=True))
        raise InputError(nearest_miss(config, problem.space.spell(nearest.genes[best].tolist()), values))
    return np.array(found[:count])


def nearest_miss(limits: Limits, arch: str, values: dict[str, float]) -> str:
    """Return the message for limits that nothing meets, with the architecture that comes nearest."""
    asked = [
        f"{name} {sign} {readable(limit)}"
        for sign, side in (("≤", limits.max), ("≥", limits.min))
        for name, limit in side.items()
        if name in values
    ]
    has = [
        f"{name} {readable(value)} ({value:.0f})" if abs(value) >= 1e6 else f"{name} {readable(value)}"
        for name, value in values.items()
        if name in limits.max | limits.min
    ]
    return f"no architecture was found with {' and '.join(asked)}. The nearest miss has {' and '.join(has)}: {arch}"
