"""Select a few winners from a front of thousands.

A network whose measured latency breaks a limit is replaced by the next best. One whose cell is disconnected is never
picked, and one with hardly a convolution only if the limits leave no other.
"""

import shlex
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from archfront.common.amounts import readable
from archfront.common.messages import log
from archfront.evolution.arrays import Indexes
from archfront.evolution.goal import Goal
from archfront.evolution.pareto import non_dominated
from archfront.spaces.space import Space
from archfront.store.ranking import cost_column, quality_column
from archfront.store.run import StoredRun
from archfront.winners.spreading import better_than_cheaper, spread_evenly

MAX_ROUNDS = 12

Build = Callable[[Sequence[str]], None]
"""Builds and times architectures, and records the results in the run."""
Pick = Callable[[StoredRun, Indexes, int], list[int]]
"""Picks so many of a run's rows, the best first."""


def note_changed_winners(run: StoredRun, winners: Sequence[str], wanted: int) -> None:
    """Tell the user of trained networks that are not among the new `winners`, and if those are fewer than wanted."""
    for arch in run.results.winners:
        if arch in run.results.trained and arch not in winners:
            export = f"{run.command('export')} --arch {shlex.quote(arch)}"
            log.warning("a trained network is no longer a winner. Its weights are kept: %s", export)
    if 0 < len(winners) < wanted:
        quality = run.names[quality_column(run)]
        log.info("Only %d of the networks are the best by %s at their cost.", len(winners), quality)


def replace_failing_winners(run: StoredRun, build: Build, space: Space, pick: Pick) -> None:
    """Replace each winner that was measured to break a limit. The others stay, with their timings and weights."""
    quality = quality_column(run)
    for failing in list(run.results.winners):
        values = run.best_known()
        if not run.goal.violation(values[[run.row_of[failing]]])[0]:
            continue
        candidates = run.feasible[run.goal.violation(values[run.feasible]) == 0]
        candidates = np.setdiff1d(candidates, [run.row_of[arch] for arch in run.results.winners])
        run.results.winners = [
            *(arch for arch in run.results.winners if arch != failing),
            *select_timed(run, candidates, 1, run.goal, build, space, pick),
        ]
    run.results.winners.sort(
        key=lambda arch: run.plan.columns[quality].sign * run.trials.values[run.row_of[arch], quality]
    )


def select_timed(
    run: StoredRun, rows: Indexes, count: int, goal: Goal, build: Build, space: Space, pick: Pick
) -> list[str]:
    """Pick among `rows`, time the picks, and pick again until all meet the limits of `goal` by measurement."""
    for _ in range(MAX_ROUNDS):
        within = rows[goal.violation(run.best_known()[rows]) == 0]
        picks = pick(run, within, count)
        # Reading every trial's text takes seconds, so it waits until a pick shows the need.
        if picks and (_viability(run, space, picks) < 1).any():
            viability = _viability(run, space, within.tolist())
            picks = pick(run, within[(viability > 0) & (viability == viability.max())], count)
        build([run.trials.archs[row] for row in picks])
        values = run.best_known()
        failing = [row for row, excess in zip(picks, goal.violation(values[picks]), strict=True) if excess]
        for row in failing:
            arch = run.trials.archs[row]
            figures = [f"{name} {readable(value)} ms" for name, value in run.results.timed.get(arch, {}).items()]
            sizes = run.results.built[arch].sizes if arch in run.results.built else {}
            measured = " and ".join([*figures, *(f"{name} {size} bytes" for name, size in sizes.items())])
            log.info("A network measured %s, which breaks a constraint, so the next best replaces it.", measured)
        if not failing:
            break
    return [run.trials.archs[row] for row in picks if row not in failing]


def _viability(run: StoredRun, space: Space, rows: list[int]) -> NDArray[np.float64]:
    return space.viability(space.parse_all([run.trials.archs[row] for row in rows]))


def pick_evenly(run: StoredRun, rows: Indexes, count: int) -> list[int]:
    """Pick the best of `rows`, and then the best under each of several evenly spaced costs."""
    rows, cost = ranked_front(run, rows), cost_column(run)
    if cost is None or not len(rows):
        return rows[:count].tolist()
    return rows[spread_evenly(run.trials.values[rows, cost], count)].tolist()


def ranked_front(run: StoredRun, rows: Indexes) -> Indexes:
    """Return the rows that are on their Pareto front, and better than every cheaper one, the best first."""
    values, quality, cost = run.trials.values, quality_column(run), cost_column(run)
    if len(run.goal.signs) > 1 and quality < len(run.goal.signs):
        rows = rows[non_dominated(run.goal.costs(values[rows]))]
    shortfall = run.plan.columns[quality].sign * values[rows, quality]
    if cost is None:
        return rows[np.argsort(shortfall, kind="stable")]
    return rows[better_than_cheaper(shortfall, values[rows, cost])]
