"""Pre-selection that predicts the expensive objectives, and computes the cheap ones exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from archfront.evolution.arrays import Genes, Values
from archfront.evolution.goal import Batch, Goal, concatenated
from archfront.evolution.loop import Search, survivors
from archfront.evolution.preselection.ehvi import CheapColumns, ExpectedHypervolumeImprovement
from archfront.evolution.preselection.regressors import Predict, Regressor, ridge
from archfront.evolution.selectors.catalogue import Selector
from archfront.evolution.selectors.greedy_hypervolume import greedy_hypervolume

INNER_POPULATION, INNER_GENERATIONS = 40, 20
MIN_TRAINING_POINTS, MAX_TRAINING_POINTS = 4, 500


@dataclass
class PredictorPreselector:
    """Pre-selection as in NAT (Lu et al., 2021): fit a predictor to each expensive column, and search on those."""

    goal: Goal
    cheap_values: Callable[[Genes], Values]
    """Returns the true values, [points, columns], with placeholders in the `expensive` columns."""
    expensive: Sequence[int]
    features: Callable[[Genes], Values]
    regressor: Regressor
    make_selector: Callable[[int], Selector]
    """Returns a selector for the inner search, given a seed."""
    last_batch_only: bool = False
    """Whether to fit only the last batch, as when shared weights change and earlier values are stale."""
    measured: Batch | None = None
    predictors: dict[int, Predict] = field(default_factory=dict)

    def update(self, batch: Batch) -> None:
        batch = batch if self.measured is None or self.last_batch_only else concatenated([self.measured, batch])
        self.measured = batch.take(np.flatnonzero(np.isfinite(batch.violation))[-MAX_TRAINING_POINTS:])

    def batch_size(self, search: Search) -> int:
        return search.size

    def expected(self, genes: Genes, _generation: int = 0) -> Batch:
        """Evaluate `genes` with the latest predictors in place of the expensive objectives."""
        values, features = self.cheap_values(genes), self.features(genes)
        for column, predict in self.predictors.items():
            values[:, column] = predict(features)
        return self.goal.batch(genes, values)

    def spearman(self, batch: Batch) -> dict[int, float | None]:
        """Return, for each expensive column, how well its latest predictor ranks a batch that it has not seen."""
        from scipy.stats import spearmanr

        batch = batch.take(np.flatnonzero(np.isfinite(batch.violation)))
        if not self.predictors or len(batch.genes) < 3:
            return dict.fromkeys(self.expensive)
        pairs = np.stack([self.expected(batch.genes).values, batch.values]).transpose(2, 0, 1)
        return {
            column: float(spearmanr(*pairs[column]).statistic) if np.ptp(pairs[column], axis=1).all() else None
            for column in self.expensive
        }

    def preselect(self, search: Search, rng: np.random.Generator) -> Genes:
        assert self.measured is not None and search.population is not None
        if len(self.measured.genes) < MIN_TRAINING_POINTS:
            return search.population.genes[:0]
        features = self.features(self.measured.genes)
        self.predictors = {
            column: self.regressor(features, self.measured.values[:, column]) for column in self.expensive
        }
        seed, size = int(rng.integers(2**31)), max(INNER_POPULATION, search.size)
        inner = Search(search.variation, self.make_selector(seed), size, seed, initial_points=search.population.genes)
        found = concatenated(list(inner.run(self.expected, size * INNER_GENERATIONS)))
        found = found.take(np.flatnonzero([row.tobytes() not in search.known for row in found.genes]))
        return found.genes[survivors(found, self.make_selector(seed), search.size)]


class EhviPreselector(PredictorPreselector):
    """Pre-selection by EHVI over the expensive columns, which also explores where the model is uncertain."""

    def __init__(self, goal: Goal, cheap: CheapColumns) -> None:
        # Its predictors take genes as features. The regressor and the selector are never used.
        super().__init__(goal, cheap.values, cheap.expensive, np.asarray, ridge, lambda _: greedy_hypervolume)
        self.cheap = cheap

    def preselect(self, search: Search, rng: np.random.Generator) -> Genes:
        assert self.measured is not None
        if len(self.measured.genes) < MIN_TRAINING_POINTS:
            return self.measured.genes[:0]
        ehvi = ExpectedHypervolumeImprovement(self.goal, self.measured, search, rng, self.cheap)
        self.predictors = {column: partial(_median, ehvi, column) for column in self.expensive}
        return ehvi.best(search.size)


def _median(ehvi: ExpectedHypervolumeImprovement, column: int, genes: Genes) -> Values:
    return ehvi.medians(genes)[:, column]
