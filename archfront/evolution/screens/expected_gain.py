"""Proposals by their expected gain in hypervolume, for when every trial counts.

Each ray of the hypervolume's estimate has its own luck in every column, so one sum over the rays is the mean over
directions and outcomes alike.
"""

from collections.abc import Sequence
from itertools import chain
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from archfront.evolution.arrays import Genes, Values
from archfront.evolution.goal import Batch, Goal
from archfront.evolution.loop import Search, candidates_near
from archfront.evolution.pareto import non_dominated
from archfront.evolution.screens.outlook import Describe, Outlook
from archfront.evolution.selectors.gain import Reach, front_scaled, greedy_picks, volumes_of

RAYS, CANDIDATES, REFINED, FEWEST_REFINED = 256, 200, 100, 4
OPTIMISM, DOUBT = 1.15, 1.5
DEVIATIONS = OPTIMISM * np.array([NormalDist().inv_cdf((level + 0.5) / 15) for level in range(15)])
# On the scale of all that is known: a young front is a poor guide to how far the true one reaches.
REFERENCE = 1.5


class Given(NamedTuple):
    """What is known of a point before it is evaluated."""

    values: Describe
    """The true values, with anything in the `guessed` columns."""
    guessed: Sequence[int]
    hints: Describe


class ExpectedGain:
    def __init__(
        self, goal: Goal, known: Batch, search: Search, rng: np.random.Generator, given: Given | None = None
    ) -> None:
        self.goal, self.known, self.search, self.rng, self.given = goal, known, search, rng, given
        columns, objectives = known.values.shape[1], len(goal.signs)
        self.guessed = list(given.guessed if given else range(columns))
        self.signs = np.pad(goal.signs, (0, columns - objectives), constant_values=1)[self.guessed]
        costs = self.signs * known.values[:, self.guessed]
        self.outlook = Outlook(search.variation, known.genes, costs, given.hints if given else None)
        vectors = np.abs(rng.standard_normal((objectives, RAYS)))
        self.rays = (np.linalg.norm(vectors, axis=0) / vectors).astype(np.float32)
        self.luck = rng.integers(len(DEVIATIONS), size=(columns, RAYS))
        self.covered = self._volumes(self._outcomes(known.values)).max(axis=1, keepdims=True)
        # Where the model would have promised gains of points that brought none, as at a cliff, it is believed less.
        promised = self._volumes(self._outcomes(known.values, self.outlook.hindsight(DEVIATIONS))) > self.covered
        self.trust = (1 + promised.sum(axis=1, keepdims=True, dtype=np.float32)) ** -DOUBT

    def likely(self, genes: Genes) -> Values:
        return self._forecast(genes)[len(DEVIATIONS) // 2]

    def best(self, count: int) -> Genes:
        """Among offspring and a few strangers, and then among the offspring of the best of those too."""
        search, variation, rng, size = self.search, self.search.variation, self.rng, max(CANDIDATES, 3 * count)
        assert search.population is not None
        feasible = self.known.take(np.flatnonzero(self.known.violation == 0))
        parents = np.concatenate([search.population.genes, feasible.genes[non_dominated(feasible.costs)]])
        near = candidates_near(variation, parents, 2 * size // 3, rng)
        pool = np.array(search.unknown(chain([variation.sample(size // 8, rng)], near), size))
        if len(pool) <= count:
            return pool
        if not len(feasible.genes):
            return pool[np.argsort(self.goal.violation(self.likely(pool)), kind="stable")]
        gains, seen = self._gains(pool), {row.tobytes() for row in pool}
        children = variation.offspring(pool[greedy_picks(gains, max(FEWEST_REFINED, count))], REFINED, rng, 2)
        if more := [row for row in search.unknown([children], REFINED) if row.tobytes() not in seen]:
            pool, gains = np.concatenate([pool, more]), np.hstack([gains, self._gains(np.array(more))])
        return pool[greedy_picks(gains, count)]

    def _gains(self, genes: Genes) -> Reach:
        """A trace of the whole volume ranks the points that are expected to add nothing."""
        volumes = self._volumes(self._forecast(genes))
        return self.trust * np.maximum(volumes - self.covered, 0) + self.trust.min() * 1e-5 * volumes

    def _forecast(self, genes: Genes) -> Values:
        values = self.given.values(genes) if self.given else np.zeros((len(genes), len(self.guessed)))
        return self._outcomes(values, self.outlook.quantiles(genes, DEVIATIONS))

    def _outcomes(self, values: Values, guesses: Values | None = None) -> Values:
        """[deviations, points, columns]"""
        outcomes = np.repeat(values[None], len(DEVIATIONS), axis=0)
        if guesses is not None:
            outcomes[..., self.guessed] = self.signs * guesses
        return outcomes

    def _volumes(self, outcomes: Values) -> Reach:
        """[rays, points], and 0 where a ray's luck takes a point beyond a limit."""
        scaled = front_scaled(self.goal.costs(outcomes), self.known.costs)
        room = np.nan_to_num(np.clip(REFERENCE - scaled, 0, 2 * REFERENCE)).astype(np.float32)
        lengths = np.full((RAYS, outcomes.shape[1]), np.inf, dtype=np.float32)
        for own, luck, rays in zip(room.transpose(2, 0, 1).copy(), self.luck, self.rays, strict=False):
            np.minimum(lengths, own[luck] * rays[:, None], out=lengths)
        is_within = (self.goal.lowest <= outcomes) & (outcomes <= self.goal.highest)
        for column in np.flatnonzero(~is_within.all(axis=(0, 1))):
            lengths *= is_within[self.luck[column], :, column]
        return volumes_of(lengths, len(self.rays))
