"""The default selector's pre-selection: of many offspring, evaluate those predicted to add most hypervolume."""

from collections import deque
from itertools import chain

import numpy as np

from archfront.evolution.arrays import Costs, Genes, Values
from archfront.evolution.goal import Batch, Goal, concatenated
from archfront.evolution.loop import Search
from archfront.evolution.pareto import non_dominated, normalised
from archfront.evolution.preselection.ehvi import TIE_BREAK, ExpectedHypervolumeImprovement
from archfront.evolution.preselection.gaussian_processes import shared_kernel_predict
from archfront.evolution.selectors.greedy_hypervolume import greedy_picks, random_rays, ray_lengths, ray_volumes
from archfront.evolution.variation import Variation

# The schedule, in evaluations. EHVI's model holds every trial, and its cost grows with their cube. UCB explores more
# and refines a front better, but even it costs more than a generation of cheap objectives, and helps most early on.
SEQUENTIAL_UNTIL, EHVI_UNTIL, UCB_ALWAYS_UNTIL = 50, 300, 1200
UCB_INTERVAL = 12
# EHVI goes on only while this share of the latest trials extends the front. Once its model's promises fail, as they do
# among cheap networks that never learn, it would spend the run on them.
MIN_SUCCESS_RATE, SUCCESS_WINDOW = 0.5, 30
# UCB raises improvements to this power, so that one large false promise does not outweigh all the small true ones.
IMPROVEMENT_EXPONENT = 0.5
# UCB leaves this share of a generation to offspring as they come, which find what the model wrongly rules out.
UNSCREENED_SHARE = 0.15
SUMMARY_WEIGHT = 0.7

MIN_INITIAL_SIZE = 12
# After the sequential trials. A model that is fitted again for every few trials keeps to the same false promises.
MIN_GENERATION_SIZE = 20
OFFSPRING_PER_PICK, MIN_OFFSPRING = 3, 200
MAX_PICKS = 250
# UCB's model is fitted to this many recent trials, and at most as many members of the population.
UCB_TRAINING_POINTS = 240
MAX_FRONT = 400


class HypervolumePreselector:
    """Pre-selection by predicted hypervolume improvement, with a Gaussian process of every column.

    It starts with EHVI, and keeps to that while it succeeds. Otherwise it uses the improvement of each candidate's
    upper confidence bound (UCB), and in a long run only every `UCB_INTERVAL` generations. It learns only from evaluated
    points, so it spends none of the budget.
    """

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.recent: Batch | None = None
        self.front: Costs = np.empty((0, len(goal.signs)))
        self.successes: deque[bool] = deque(maxlen=SUCCESS_WINDOW)
        """Whether each of the latest feasible trials joined the front."""

    def update(self, batch: Batch) -> None:
        self.recent = batch if self.recent is None else concatenated([self.recent, batch])
        self.recent = self.recent.take(np.flatnonzero(np.isfinite(self.recent.violation))[-EHVI_UNTIL:])
        front = np.concatenate([self.front, batch.costs[batch.violation == 0]])
        kept = non_dominated(front)
        self.successes.extend(np.isin(np.arange(len(self.front), len(front))[-SUCCESS_WINDOW:], kept))
        self.front = front[kept]
        if len(self.front) > 2 * MAX_FRONT:
            # Keep the points that are outermost on most rays, so that a generation's cost does not grow with the run.
            rays = random_rays(front.shape[1], np.random.default_rng(len(front)))
            outermost = ray_lengths(normalised(self.front), rays).argmax(axis=1)
            wins = np.bincount(outermost, minlength=len(self.front))
            self.front = self.front[np.argsort(-wins, kind="stable")[:MAX_FRONT]]

    def batch_size(self, search: Search) -> int:
        """Return a size that grows to the population's, since early trials change the model most."""
        if self.recent is None:
            return min(search.size, max(MIN_INITIAL_SIZE, search.size // 3))
        if len(search.known) < SEQUENTIAL_UNTIL:
            return 1
        return min(search.size, max(MIN_GENERATION_SIZE, search.size * len(search.known) // EHVI_UNTIL))

    def preselect(self, search: Search, rng: np.random.Generator) -> Genes:
        population, evaluations = search.population, len(search.known)
        assert self.recent is not None and population is not None
        if len(self.recent.genes) < 2:
            return population.genes[:0]
        is_succeeding = sum(self.successes) >= MIN_SUCCESS_RATE * len(self.successes)
        if evaluations < (EHVI_UNTIL if is_succeeding else SEQUENTIAL_UNTIL):
            ehvi = ExpectedHypervolumeImprovement(self.goal, self.recent, search, rng)
            return ehvi.best(min(search.generation_size, MAX_PICKS))
        if evaluations > UCB_ALWAYS_UNTIL and search.generation % UCB_INTERVAL:
            return search.variation.near_offspring(population.genes, population.costs, 2 * search.size, rng)
        return self._best_by_ucb(search, rng)

    def _best_by_ucb(self, search: Search, rng: np.random.Generator) -> Genes:
        """Return the offspring whose optimistic predictions add most hypervolume to the front."""
        population, variation = search.population, search.variation
        assert self.recent is not None and population is not None
        picks = min(round((1 - UNSCREENED_SHARE) * search.generation_size), MAX_PICKS)
        count = max(MIN_OFFSPRING, OFFSPRING_PER_PICK * picks)
        nearby = []
        if len(search.known) > EHVI_UNTIL:
            nearby.append(variation.near_offspring(population.genes, population.costs, count, rng))
        offspring = np.array(search.unknown(chain(nearby, search.candidates(2 * count // 3, rng)), count))
        if not len(self.front) or len(offspring) <= picks:
            return offspring

        elite = population.take(np.flatnonzero(np.isfinite(population.violation))[:UCB_TRAINING_POINTS])
        recent = self.recent.take(np.arange(len(self.recent.genes))[-UCB_TRAINING_POINTS:])
        train = concatenated([elite, recent]).latest()
        signs = self.goal.column_signs(train.values.shape[1])
        median, optimistic = signs * shared_kernel_predict(
            _model_inputs(variation, train.genes), signs * train.values, _model_inputs(variation, offspring)
        )
        violation, costs = self.goal.violation(median), self.goal.costs(optimistic)
        feasible, objectives = np.flatnonzero(violation == 0), len(self.goal.signs)
        if len(feasible) <= picks or objectives == 1:
            return offspring[np.lexsort([costs[:, 0], violation])]

        # New rays in each generation, or the front would grow only along the old ones.
        rays = random_rays(objectives, rng)
        volumes = ray_volumes(ray_lengths(normalised(costs[feasible], self.front), rays), objectives)
        covered = ray_volumes(ray_lengths(normalised(self.front), rays).max(axis=1, keepdims=True), objectives)
        improvements = np.maximum(volumes - covered, 0) ** IMPROVEMENT_EXPONENT
        return offspring[feasible[greedy_picks(improvements + TIE_BREAK * volumes, picks)]]


def _model_inputs(variation: Variation, genes: Genes) -> Values:
    features = variation.features(genes)
    return np.hstack([features, SUMMARY_WEIGHT * variation.summaries(features)])
