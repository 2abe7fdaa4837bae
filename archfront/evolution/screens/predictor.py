"""Screens that predict the expensive objectives, and know the cheap ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from archfront.evolution.arrays import Genes, Values
from archfront.evolution.goal import Batch, Goal, joined
from archfront.evolution.loop import Search, survivors
from archfront.evolution.screens.expected_gain import ExpectedGain, Given
from archfront.evolution.screens.regressors import Predict, Regressor, ridge
from archfront.evolution.selectors.catalogue import Selector
from archfront.evolution.selectors.gain import greedy_hypervolume

INNER_POPULATION, INNER_GENERATIONS = 40, 20
FEWEST, MOST = 4, 500


@dataclass
class PredictorScreen:
    """NAT's (Lu et al., 2021): fit predictors, and search on them."""

    goal: Goal
    cheap_values: Callable[[Genes], Values]
    """The true values, with anything in the `expensive` columns."""
    expensive: Sequence[int]
    features: Callable[[Genes], Values]
    regressor: Regressor
    make_selector: Callable[[int], Selector]
    forgets: bool = False
    """Set where shared weights change, so that only the last batch's values still hold."""
    measured: Batch | None = None
    predictors: dict[int, Predict] = field(default_factory=dict)

    def learn(self, batch: Batch) -> None:
        batch = batch if self.measured is None or self.forgets else joined([self.measured, batch])
        self.measured = batch.take(np.flatnonzero(np.isfinite(batch.violation))[-MOST:])

    def pace(self, search: Search) -> int:
        return search.size

    def expected(self, genes: Genes, _generation: int = 0) -> Batch:
        values, features = self.cheap_values(genes), self.features(genes)
        for column, predict in self.predictors.items():
            values[:, column] = predict(features)
        return self.goal.batch(genes, values)

    def promising(self, search: Search, rng: np.random.Generator) -> Genes:
        assert self.measured is not None and search.population is not None
        if len(self.measured.genes) < FEWEST:
            return search.population.genes[:0]
        features = self.features(self.measured.genes)
        self.predictors = {
            column: self.regressor(features, self.measured.values[:, column]) for column in self.expensive
        }
        seed, size = int(rng.integers(2**31)), max(INNER_POPULATION, search.size)
        inner = Search(search.variation, self.make_selector(seed), size, seed, starts=search.population.genes)
        found = joined(list(inner.run(self.expected, size * INNER_GENERATIONS)))
        found = found.take(np.flatnonzero([row.tobytes() not in search.known for row in found.genes]))
        return found.genes[survivors(found, self.make_selector(seed), search.size)]


class GainPredictorScreen(PredictorScreen):
    """The default selector's, which proposes by expected gain and so also tries what is uncertain."""

    def __init__(self, goal: Goal, given: Given) -> None:
        # Its predictors take genes as they are.
        super().__init__(goal, given.values, given.guessed, np.asarray, ridge, lambda _: greedy_hypervolume)
        self.given = given

    def promising(self, search: Search, rng: np.random.Generator) -> Genes:
        assert self.measured is not None
        if len(self.measured.genes) < FEWEST:
            return self.measured.genes[:0]
        gain = ExpectedGain(self.goal, self.measured, search, rng, self.given)
        self.predictors = {column: partial(_likely, gain, column) for column in self.expensive}
        return gain.best(search.size)


def _likely(gain: ExpectedGain, column: int, genes: Genes) -> Values:
    return gain.likely(genes)[:, column]
