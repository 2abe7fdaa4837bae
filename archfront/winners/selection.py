"""Select a few winners from a front of thousands.

One whose measured latency breaks a limit gives way to the next. One whose cell is disconnected is never picked, and
one with hardly a convolution only if the limits leave no other.
"""

import shlex
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from archfront.common.amounts import readable
from archfront.common.messages import log
from archfront.evolution.arrays import Indexes, Values
from archfront.evolution.goal import Goal
from archfront.evolution.pareto import non_dominated
from archfront.spaces.space import Space
from archfront.store.judging import cost_of, is_cost, judge_of
from archfront.store.run import StoredRun
from archfront.winners.beside_stock import pick_beside_stock, timed_contenders

LITERAL_ROUNDS, MAX_ROUNDS = 3, 12
# A network is useful while it keeps this much of the best one's lead over chance.
USEFUL_SHARE = 0.85
NARROWEST_RANGE, LEAST_RATIO = 8, 1.15

Build = Callable[[Sequence[str]], None]
"""Times architectures, and records their timings in the run."""
Pick = Callable[[StoredRun, Indexes, int], list[int]]
"""Picks so many of a run's rows, the best first."""


def select_winners(run: StoredRun, count: int, build: Build, space: Space) -> list[str]:
    rows, pick = run.feasible, None
    guide = space.search_guide() if run.keeps_classifiers else None  # type: ignore[attr-defined]
    if (
        guide
        and guide.least_gain
        and run.names[judge_of(run)] == "top1"
        and (cost := cost_of(run)) is not None
        and is_cost(run, run.names[cost])
    ):
        least_gain = guide.least_gain(space.parse_all(run.trials.archs))
        rows, pick = timed_contenders(run, least_gain, build), partial(pick_beside_stock, least_gain)
    winners = select_timed(run, rows, count, run.goal, build, space, pick)
    for arch in run.results.winners:
        if arch in run.results.trained and arch not in winners:
            export = f"{run.command('export')} --arch {shlex.quote(arch)}"
            log.warning("a trained network is no longer a winner. Its weights are kept: %s", export)
    if 0 < len(winners) < count:
        judge = run.names[judge_of(run)]
        log.info("Only %d of the networks are the best by %s at their cost.", len(winners), judge)
    return winners


def replace_failing_winners(run: StoredRun, build: Build, space: Space) -> None:
    """The others keep their places, and with them their timings and weights."""
    judge = judge_of(run)
    for failing in list(run.results.winners):
        values = _expected(run, [run.row_of[failing]])
        if not run.goal.violation(values[[run.row_of[failing]]])[0]:
            continue
        hopeful = run.feasible[run.goal.violation(values[run.feasible]) == 0]
        hopeful = np.setdiff1d(hopeful, [run.row_of[arch] for arch in run.results.winners])
        run.results.winners = [
            *(arch for arch in run.results.winners if arch != failing),
            *select_timed(run, hopeful, 1, run.goal, build, space),
        ]
    run.results.winners.sort(key=lambda arch: run.plan.columns[judge].sign * run.trials.values[run.row_of[arch], judge])


def select_timed(
    run: StoredRun, rows: Indexes, count: int, goal: Goal, build: Build, space: Space, pick: Pick | None = None
) -> list[str]:
    """Among `rows`, and within the limits of `goal` by measurement."""
    broken: list[int] = []
    pick = pick or _pick
    for attempt in range(MAX_ROUNDS):
        values = _expected(run, broken if attempt >= LITERAL_ROUNDS else [])
        within = rows[goal.violation(values[rows]) == 0]
        picks = pick(run, within, count)
        # Reading every trial's text takes seconds, so it waits until a pick shows the need.
        if picks and (_soundness(run, space, picks) < 1).any():
            grades = _soundness(run, space, within.tolist())
            picks = pick(run, within[(grades > 0) & (grades == grades.max())], count)
        build([run.trials.archs[row] for row in picks])
        values = run.best_known()
        failing = [row for row, excess in zip(picks, goal.violation(values[picks]), strict=True) if excess]
        for row in failing:
            arch = run.trials.archs[row]
            figures = [f"{name} {readable(value)} ms" for name, value in run.results.timed.get(arch, {}).items()]
            size = (built := run.results.built.get(arch)) and built.file_bytes
            measured = " and ".join([*figures, f"flash {size} bytes"] if size else figures)
            log.info("A network measured %s, which breaks a constraint, so it gives way to the next.", measured)
        if not failing:
            break
        broken += failing
    return [run.trials.archs[row] for row in picks if row not in failing]


def _soundness(run: StoredRun, space: Space, rows: list[int]) -> NDArray[np.float64]:
    return space.soundness(space.parse_all([run.trials.archs[row] for row in rows]))


def _expected(run: StoredRun, broken: list[int]) -> Values:
    """Neighbours on a front fail alike, so an untimed network is expected to miss as the `broken` rows did."""
    values = run.best_known()
    for name in run.latencies if broken else ():
        column = run.names.index(name)
        untimed = [name not in run.results.timed.get(arch, ()) for arch in run.trials.archs]
        values[untimed, column] *= np.median(values[broken, column] / run.trials.values[broken, column])
    if broken and "flash" in run.names:
        column, unbuilt = run.names.index("flash"), [arch not in run.results.built for arch in run.trials.archs]
        values[unbuilt, column] *= np.median(values[broken, column] / run.trials.values[broken, column])
    return values


def _pick(run: StoredRun, rows: Indexes, count: int) -> list[int]:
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
    if not run.plan.is_of_cuts or values[steps, cost].min() <= 0:
        return steps[_spread(values[steps, cost], count)].tolist()
    return _by_ratio(run, steps, count)


def _by_ratio(run: StoredRun, steps: Indexes, count: int) -> list[int]:
    """Evenly in log cost, down to the last useful network. No two are nearly alike, however the front bunches."""
    judge = judge_of(run)
    quality, costs = run.trials.values[steps, judge], np.log(run.trials.values[steps, cost_of(run)])
    lowest = costs[-1]
    if run.names[judge] == "top1":
        lead = quality - min(100 / run.plan.classes, quality[0])
        lowest = max(lowest, min(costs[lead >= USEFUL_SHARE * lead[0]][-1], costs[0] - np.log(NARROWEST_RANGE)))
    places = [0]
    for left in range(count - 1, 0, -1):
        target = costs[places[-1]] - max((costs[places[-1]] - lowest) / left, np.log(LEAST_RATIO))
        cheaper = np.flatnonzero(costs <= costs[places[-1]] - np.log(LEAST_RATIO))
        if len(cheaper):
            places.append(cheaper[np.abs(costs[cheaper] - target).argmin()])
    return steps[places].tolist()


def _spread(falling: Values, count: int) -> Sequence[int]:
    """Distinct places in a falling sequence, at or just under evenly spaced values from its first to its last."""
    count, places = min(count, len(falling)), [-1]
    for left, target in enumerate(np.linspace(falling[0], falling[-1], count), start=-count):
        places.append(int(np.clip(np.searchsorted(-falling, -target), places[-1] + 1, len(falling) + left)))
    return places[1:]
