"""Pick the winners of a pruning search: evenly in log cost, or on ImageNet by their lead over timm's stock models."""

import numpy as np

from archfront.datasets.balance import BALANCED
from archfront.evolution.arrays import Indexes, Values
from archfront.store.ranking import cost_column, quality_column
from archfront.store.run import StoredRun
from archfront.winners.selection import Build, pick_evenly, ranked_front
from archfront.winners.spreading import NARROWEST_RANGE, USEFUL_SHARE, spread_by_cost_ratio

MOST_TIMED, NEAR_FRONT = 30, 1.15
SAME_COST = 1.1
"""A stock model that costs up to this many times as much is a rival, since timings differ by nearly that."""


def pick_by_cost_ratio(run: StoredRun, rows: Indexes, count: int) -> list[int]:
    """Pick the best of `rows`, and others evenly in log cost, down to the last useful network."""
    front, quality, cost = ranked_front(run, rows), quality_column(run), cost_column(run)
    if cost is None or not len(front) or run.trials.values[front, cost].min() <= 0:
        return pick_evenly(run, rows, count)
    chance = 100 / run.plan.classes if run.names[quality] in ("top1", BALANCED) else None
    values = run.trials.values[front]
    return front[spread_by_cost_ratio(values[:, quality], values[:, cost], count, chance)].tolist()


def time_near_front(run: StoredRun, min_gain: Values, build: Build) -> Indexes:
    """Time the networks near the front, and return the rows of all that are timed and within the limits.

    Across several models the error of predicted latency is worth points of accuracy, so it must not pick winners.
    Where the cost is not this machine's latency, every feasible row is returned.
    """
    cost, rows = cost_column(run), run.feasible
    profile = None if cost is None else run.plan.profiles.get(run.names[cost])
    if not (profile and profile.is_this_machine()):
        return rows
    merit, costs = run.trials.values[rows, quality_column(run)] - min_gain[rows], run.trials.values[rows, cost]
    # How many times as fast the fastest better network is predicted to be.
    behind = costs / np.where(merit > merit[:, None], costs, np.inf).min(axis=1)
    near = np.argsort(behind, kind="stable")[: min(MOST_TIMED, (behind < NEAR_FRONT).sum())]
    build([run.trials.archs[row] for row in rows[near]])
    timed = rows[[run.trials.archs[row] in run.results.timed for row in rows]]
    within = timed[run.goal.violation(run.best_known()[timed]) == 0]
    return within if len(within) else rows


def pick_beside_stock(min_gain: Values, run: StoredRun, rows: Indexes, count: int) -> list[int]:
    """Pick among `rows` by `spread_by_gain`, on measured costs if all of them have one."""
    if not len(rows):
        return []
    are_timed = all(run.trials.archs[row] in run.results.timed for row in rows)
    values = (run.best_known() if are_timed else run.trials.values)[rows]
    picks = spread_by_gain(values[:, quality_column(run)], values[:, cost_column(run)], min_gain[rows], count)
    return rows[picks].tolist()


def spread_by_gain(top1: Values, costs: Values, min_gain: Values, count: int) -> list[int]:
    """Return the best network, and for each band of lower costs the one that gains most on the stock models.

    A network replaces a stock model only if it beats it by its `min_gain`, which is 0 just for stock models.
    The bands are even in log cost, and reach down to the last useful network. An empty band's pick goes to the
    widest gap.
    """
    merit, is_stock = top1 - min_gain, min_gain == 0
    order = np.lexsort([-merit, costs])
    front = order[np.diff(np.maximum.accumulate(merit[order]), prepend=-np.inf) > 0][::-1]
    is_rival = is_stock & (costs <= SAME_COST * costs[front, None])
    gain = np.where(is_rival.any(axis=1), merit[front] - np.where(is_rival, top1, -np.inf).max(axis=1), 0)
    depth = np.log(costs[front[0]] / costs[front])
    useful = depth[top1[front] >= USEFUL_SHARE * top1[front[0]]].max()
    deepest = min(depth[-1], max(useful, np.log(NARROWEST_RANGE))) or 1
    bands = np.round(depth / deepest * (count - 1))
    picks = [0, *(int(np.where(bands == band, gain, -np.inf).argmax()) for band in set(bands) if 0 < band < count)]
    while len(picks) < min(count, len(front)):
        gaps = np.abs(depth[:, None] - depth[picks]).min(axis=1)
        picks.append(max(np.flatnonzero(gaps).tolist(), key=lambda index: (bands[index] < count, gaps[index])))
    return front[sorted(picks)].tolist()
