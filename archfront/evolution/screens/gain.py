"""The default selector's screen: of many offspring, evaluate those expected to add most hypervolume."""

from functools import partial
from itertools import chain

import numpy as np

from archfront.evolution.arrays import Costs, Genes
from archfront.evolution.goal import Batch, Goal, joined
from archfront.evolution.loop import Search
from archfront.evolution.pareto import non_dominated
from archfront.evolution.screens.expected_gain import ExpectedGain
from archfront.evolution.screens.forecast import forecast
from archfront.evolution.selectors.gain import directions, front_scaled, greedy_picks, reach, volumes_of

OFFSPRING_EACH, FEWEST_OFFSPRING = 3, 200
RECENT = 240
MAX_FRONT, MAX_SCREENED = 400, 250
# A forecast costs more than a generation of cheap objectives, and gains most while little is known.
ALWAYS_UNTIL, THEN_EVERY = 1200, 12
# The careful forecast holds every trial, and its cost grows with their cube.
CAREFUL_UNTIL, OPENING = 300, 8
# A smaller population keeps the pace of this one, or it would pay for a forecast at nearly every trial.
PACED_AS = 20
# From here it takes turns with the quick one, which is bolder and polishes a front better.
TURNS_FROM = 80


class GainScreen:
    """It knows only what has been evaluated, so it spends nothing of the budget."""

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.recent: Batch | None = None
        self.front: Costs = np.empty((0, len(goal.signs)))

    def learn(self, batch: Batch) -> None:
        self.recent = batch if self.recent is None else joined([self.recent, batch])
        self.recent = self.recent.take(np.flatnonzero(np.isfinite(self.recent.violation))[-CAREFUL_UNTIL:])
        front = np.concatenate([self.front, batch.costs[batch.violation == 0]])
        self.front = front[non_dominated(front)]
        if len(self.front) > 2 * MAX_FRONT:
            # Keeps a generation's cost from growing with the run.
            rays = directions(front.shape[1], np.random.default_rng(len(front)))
            farthest = reach(front_scaled(self.front, self.front), rays).argmax(axis=1)
            self.front = self.front[
                np.argsort(-np.bincount(farthest, minlength=len(self.front)), kind="stable")[:MAX_FRONT]
            ]

    def pace(self, search: Search) -> int:
        """Generations grow to the population's size, since each early trial changes the forecast most."""
        if self.recent is None:
            return min(search.size, max(OPENING, search.size // 3))
        return min(search.size, max(1, max(search.size, PACED_AS) * len(search.known) // CAREFUL_UNTIL))

    def promising(self, search: Search, rng: np.random.Generator) -> Genes:
        assert self.recent is not None and search.population is not None
        if len(self.recent.genes) < 2:
            return search.population.genes[:0]
        if len(search.known) < (CAREFUL_UNTIL if search.generation % 2 else TURNS_FROM):
            return ExpectedGain(self.goal, self.recent, search, rng).best(min(search.generation_size, MAX_SCREENED))
        breed = partial(search.variation.near_offspring, search.population.genes, search.population.costs)
        if len(search.known) > ALWAYS_UNTIL and search.generation % THEN_EVERY:
            return breed(2 * search.size, rng)
        wanted = min(search.size, MAX_SCREENED)
        count = max(FEWEST_OFFSPRING, OFFSPRING_EACH * wanted)
        nearby = [breed(count, rng)] if len(search.known) > CAREFUL_UNTIL else []
        offspring = np.array(search.unknown(chain(nearby, search.candidates(2 * count // 3, rng)), count))
        if not len(self.front) or len(offspring) <= wanted:
            return offspring
        elite = search.population.take(np.flatnonzero(np.isfinite(search.population.violation))[:RECENT])
        recent = self.recent.take(np.arange(len(self.recent.genes))[-RECENT:])
        known, features = joined([elite, recent]).latest(), search.variation.features
        signs = np.pad(self.goal.signs, (0, known.values.shape[1] - len(self.goal.signs)), constant_values=1)
        likely, hoped = signs * forecast(features(known.genes), signs * known.values, features(offspring))
        violation, costs = self.goal.violation(likely), self.goal.costs(hoped)
        feasible = np.flatnonzero(violation == 0)
        if len(feasible) <= wanted or len(self.goal.signs) == 1:
            return offspring[np.lexsort([costs[:, 0], violation])]
        # New directions in each generation, or the front would grow only along the old ones.
        rays = directions(len(self.goal.signs), rng)
        own = reach(front_scaled(costs[feasible], self.front), rays)
        covered = reach(front_scaled(self.front, self.front), rays).max(axis=1, keepdims=True)
        return offspring[feasible[greedy_picks(volumes_of(own, len(rays)), wanted, volumes_of(covered, len(rays)))]]
