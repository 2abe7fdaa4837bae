"""The default selector's screen: of many offspring, evaluate those expected to add most hypervolume."""

import numpy as np

from archfront.evolution.arrays import Costs, Genes, Values
from archfront.evolution.gain import directions, front_scaled, greedy_picks, reach
from archfront.evolution.goal import Batch, Goal, joined
from archfront.evolution.loop import Search
from archfront.evolution.pareto import non_dominated

OFFSPRING = 400
RECENT = 300
MAX_FRONT = 600
MAX_SCREENED = 250
SMOOTHING = 1e-3
BANDWIDTH = 8


class GainScreen:
    """It knows only what has been evaluated, so it spends nothing of the budget."""

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.recent: Batch | None = None
        self.front: Costs = np.empty((0, len(goal.signs)))

    def learn(self, batch: Batch) -> None:
        self.recent = batch if self.recent is None else joined([self.recent, batch])
        self.recent = self.recent.take(np.flatnonzero(np.isfinite(self.recent.violation))[-RECENT:])
        front = np.concatenate([self.front, batch.costs[batch.violation == 0]])
        self.front = front[non_dominated(front)]
        if len(self.front) > 2 * MAX_FRONT:
            rays = directions(front.shape[1], np.random.default_rng(len(front)))
            self.front = self.front[
                greedy_picks(reach(front_scaled(self.front, self.front), rays), MAX_FRONT)
            ]

    def promising(self, search: Search, rng: np.random.Generator) -> Genes:
        assert self.recent is not None and search.population is not None
        count = max(OFFSPRING, 2 * min(search.size, MAX_SCREENED))
        offspring = np.array(search.unknown(search.candidates(count // 2, rng), count))
        if not len(self.front) or len(offspring) <= search.size:
            return offspring
        elite = search.population.take(np.flatnonzero(np.isfinite(search.population.violation))[:RECENT])
        known, features = joined([elite, self.recent]).latest(), search.variation.features
        expected = self.goal.batch(
            offspring, _kernel_ridge(features(known.genes), known.values, features(offspring))
        )
        feasible = np.flatnonzero(expected.violation == 0)
        if len(feasible) <= search.size or len(self.goal.signs) == 1:
            return offspring[np.lexsort([expected.costs[:, 0], expected.violation])]
        # New directions in each generation, or the front would grow only along the old ones.
        rays = directions(len(self.goal.signs), rng)
        scaled = front_scaled(np.concatenate([expected.costs[feasible], self.front]), self.front)
        volumes = reach(scaled, rays)
        picks = greedy_picks(
            volumes[: len(feasible)], min(search.size, MAX_SCREENED), volumes[len(feasible) :].max(axis=0)
        )
        return offspring[feasible[picks]]


def _kernel_ridge(known: Values, values: Values, wanted: Values) -> Values:
    """With a wide Gaussian kernel. Importing scikit-learn's would take longer than most searches do."""
    points = np.concatenate([known, wanted]) - known.mean(axis=0)
    squares = (points**2).sum(axis=1)
    distances = squares[:, None] + squares[: len(known)] - 2 * points @ points[: len(known)].T
    kernel = np.exp(distances / (-BANDWIDTH * (distances[: len(known)].mean() or 1)))
    mean = values.mean(axis=0)
    weights = np.linalg.solve(kernel[: len(known)] + SMOOTHING * np.eye(len(known)), values - mean)
    return mean + kernel[len(known) :] @ weights
