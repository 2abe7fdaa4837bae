"""Find out, before a search spends anything, whether its constraints can be met."""

from collections.abc import Sequence

import numpy as np

from archfront.common.amounts import readable
from archfront.common.errors import InputError
from archfront.evolution.goal import Batch, Goal
from archfront.evolution.loop import Search
from archfront.evolution.selectors.gain import greedy_hypervolume
from archfront.network.layout import Genes
from archfront.problem.evaluator import Evaluator
from archfront.problem.problem import Problem
from archfront.problem.settings import Limits

POPULATION, BUDGET = 200, 12_000


def feasible_points(problem: Problem, evaluator: Evaluator, names: Sequence[str], count: int) -> Genes:
    """Up to `count` architectures that meet the limits on the cheap ones among `names`, and at least one."""
    settings = problem.settings
    limited = [problem.objective(name) for name in names if name in settings.max | settings.min]
    if not (limited := [objective for objective in limited if not objective.job_size]):
        return problem.extremes[:0]
    names = [objective.name for objective in limited]
    goal = Goal(
        [1], [settings.min.get(name, -np.inf) for name in names], [settings.max.get(name, np.inf) for name in names]
    )

    def evaluate(genes: Genes, _generation: int) -> Batch:
        return goal.batch(genes, evaluator(limited, genes).values)

    search = Search(problem.variation, greedy_hypervolume, POPULATION, settings.seed, problem.extremes)
    found: list[Genes] = []
    for batch in search.run(evaluate, BUDGET):
        found.extend(batch.genes[batch.violation == 0])
        if len(found) >= count:
            break
    assert search.population is not None
    nearest = search.population
    if not found and (everything := problem.variation.everything()) is not None:
        nearest = evaluate(everything, 0)
        found.extend(everything[nearest.violation == 0])
    if not found:
        best = nearest.violation.argmin()
        values = dict(zip(names, nearest.values[best], strict=True))
        raise InputError(nearest_miss(settings, problem.space.spell(nearest.genes[best].tolist()), values))
    return np.array(found[:count])


def nearest_miss(limits: Limits, arch: str, values: dict[str, float]) -> str:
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
