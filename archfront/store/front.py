"""Pick a few winners from a front of thousands."""

from collections.abc import Sequence

import numpy as np

from archfront.evolution.arrays import Indexes, Values
from archfront.evolution.pareto import non_dominated
from archfront.objectives.catalogue import COSTS, JUDGES
from archfront.store.run import Run


def judge_of(run: Run) -> int:
    """The column by which winners are picked."""
    searched = run.names[: len(run.goal.signs)]
    qualities = [name for name in searched if not is_cost(run, name)]
    maximized = [about.name for about in run.plan.columns if about.maximize and about.name in searched]
    preferred = [run.settings.by, *(name for name in JUDGES if name in searched), *maximized, *qualities, *searched]
    return run.names.index(next(name for name in preferred if name))


def cost_of(run: Run) -> int | None:
    """The column along which winners step down."""
    columns = [column for column in range(len(run.goal.signs)) if column != judge_of(run)]
    minimized = [column for column in columns if not run.plan.columns[column].maximize]
    return next(iter([column for column in minimized if is_cost(run, run.names[column])] or minimized), None)


def is_cost(run: Run, name: str) -> bool:
    return name in COSTS or name in run.plan.profiles


def pick_winners(run: Run, rows: Indexes, count: int) -> list[int]:
    """The best of `rows` by the judge, and then the best under each of several evenly spaced costs."""
    values, judge, cost = run.trials.values, judge_of(run), cost_of(run)
    if len(run.goal.signs) > 1 and judge < len(run.goal.signs):
        rows = rows[non_dominated(run.goal.costs(values[rows]))]
    shortfall = run.plan.columns[judge].sign * values[rows, judge]
    if cost is None or not len(rows):
        return rows[np.argsort(shortfall, kind="stable")[:count]].tolist()
    by_cost = np.lexsort([shortfall, values[rows, cost]])
    best_so_far = np.minimum.accumulate(shortfall[by_cost])
    steps = rows[by_cost[np.diff(best_so_far, prepend=np.inf) < 0]][::-1]
    return steps[_spread(values[steps, cost], count)].tolist()


def _spread(falling: Values, count: int) -> Sequence[int]:
    """Distinct places in a falling sequence, at or just under evenly spaced values from its first to its last."""
    count, places = min(count, len(falling)), [-1]
    for left, target in enumerate(np.linspace(falling[0], falling[-1], count), start=-count):
        places.append(int(np.clip(np.searchsorted(-falling, -target), places[-1] + 1, len(falling) + left)))
    return places[1:]
