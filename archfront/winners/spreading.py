"""Spread a few picks over a front of quality against cost."""

import numpy as np

from archfront.evolution.arrays import Indexes, Values

USEFUL_SHARE = 0.85
"""A network is useful while it keeps this share of the best one's accuracy, or of its lead over chance."""
NARROWEST_RANGE = 8
"""The winners span at least this ratio of costs, where the front does."""
LEAST_RATIO = 1.15
"""The least ratio between the costs of two winners."""


def better_than_cheaper(shortfall: Values, costs: Values) -> Indexes:
    """Return the indexes of the points with less `shortfall` than every cheaper one, the best first."""
    by_cost = np.lexsort([shortfall, costs])
    best_so_far = np.minimum.accumulate(shortfall[by_cost])
    return by_cost[np.diff(best_so_far, prepend=np.inf) < 0][::-1]


def spread_evenly(falling: Values, count: int) -> list[int]:
    """Return distinct indexes into a falling sequence, at or just under evenly spaced values."""
    count, indexes = min(count, len(falling)), [-1]
    for left, target in enumerate(np.linspace(falling[0], falling[-1], count), start=-count):
        indexes.append(int(np.clip(np.searchsorted(-falling, -target), indexes[-1] + 1, len(falling) + left)))
    return indexes[1:]


def spread_by_cost_ratio(scores: Values, costs: Values, count: int, chance: float | None) -> list[int]:
    """Return indexes into a front with falling, positive costs: the first, and others evenly in log cost.

    Where the scores are accuracies with a level of `chance`, the picks reach down only to the last useful network.
    """
    costs = np.log(costs)
    lowest = costs[-1]
    if chance is not None:
        lead = scores - min(chance, scores[0])
        lowest = max(lowest, min(costs[lead >= USEFUL_SHARE * lead[0]][-1], costs[0] - np.log(NARROWEST_RANGE)))
    picks = [0]
    for left in range(count - 1, 0, -1):
        last = costs[picks[-1]]
        target = last - max((last - lowest) / left, np.log(LEAST_RATIO))
        cheaper = np.flatnonzero(costs <= last - np.log(LEAST_RATIO))
        if len(cheaper):
            picks.append(int(cheaper[np.abs(costs[cheaper] - target).argmin()]))
    return picks
