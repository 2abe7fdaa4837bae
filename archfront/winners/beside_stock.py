"""Pick ImageNet winners by what they add to timm's stock models."""

from collections.abc import Callable, Sequence

import numpy as np

from archfront.evolution.arrays import Indexes, Values
from archfront.store.judging import cost_of, judge_of
from archfront.store.run import StoredRun

MOST_CONTENDERS, NEAR_FRONT = 30, 1.15
SAME_COST = 1.1
"""A stock model that costs up to this many times as much is a rival, since timings differ by nearly that."""
USEFUL_SHARE, NARROWEST_RANGE = 0.85, 8


def timed_contenders(run: StoredRun, least_gain: Values, build: Callable[[Sequence[str]], None]) -> Indexes:
    """Time the networks near the front, and return all that are timed and within the limits.

    Across several models the error of predicted latency is worth points of accuracy, so it must not pick winners.
    Where the cost is not this machine's latency, every feasible network is returned.
    """
    judge, cost, rows = judge_of(run), cost_of(run), run.feasible
    profile = None if cost is None else run.plan.profiles.get(run.names[cost])
    if not (profile and profile.is_this_machine()):
        return rows
    quality, costs = run.trials.values[rows, judge] - least_gain[rows], run.trials.values[rows, cost]
    # How many times as fast the fastest better network is predicted to be.
    behind = costs / np.where(quality > quality[:, None], costs, np.inf).min(axis=1)
    near = np.argsort(behind, kind="stable")[: min(MOST_CONTENDERS, (behind < NEAR_FRONT).sum())]
    build([run.trials.archs[row] for row in rows[near]])
    timed = rows[[run.trials.archs[row] in run.results.timed for row in rows]]
    within = timed[run.goal.violation(run.best_known()[timed]) == 0]
    return within if len(within) else rows


def pick_beside_stock(least_gain: Values, run: StoredRun, rows: Indexes, count: int) -> list[int]:
    """Pick among `rows` by `spread_by_gain`, on measured costs if all of them have one."""
    archs = [run.trials.archs[row] for row in rows]
    values = run.best_known() if all(arch in run.results.timed for arch in archs) else run.trials.values
    quality, costs = values[rows, judge_of(run)], values[rows, cost_of(run)]
    return rows[spread_by_gain(quality, costs, least_gain[rows], count)].tolist() if archs else []


def spread_by_gain(top1: Values, costs: Values, least_gain: Values, count: int) -> list[int]:
    """Return the best network, and for each band of lower costs the one that gains most on the stock models.

    A stock model is picked where nothing beats it by its `least_gain`. The bands are even in log cost, and reach down
    to the last useful network. Those that are empty give their places to the widest gaps.
    """
    merit, is_stock = top1 - least_gain, least_gain == 0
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
        picks.append(max(np.flatnonzero(gaps).tolist(), key=lambda place: (bands[place] < count, gaps[place])))
    return front[sorted(picks)].tolist()
