"""Expected hypervolume improvement (EHVI), the acquisition function for when evaluations are scarce.

The hypervolume is estimated along random rays, as in `greedy_hypervolume`. Each ray also draws its own posterior
quantile for every column, so one sum over the rays is a Monte Carlo mean over directions and outcomes together.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from archfront.evolution.arrays import Genes, Values
from archfront.evolution.goal import Batch, Goal
from archfront.evolution.loop import Search, candidates_near
from archfront.evolution.pareto import non_dominated, normalised
from archfront.evolution.preselection.gaussian_processes import MixtureKernelGP
from archfront.evolution.selectors.greedy_hypervolume import PerRay, greedy_picks, random_rays, ray_volumes

RAYS = 512
MIN_CANDIDATES = 200
REFINEMENT_OFFSPRING, MIN_REFINEMENT_PARENTS = 100, 4
# The posterior's standard deviation is inflated a little, to favour exploration.
STD_INFLATION = 1.15
Z_SCORES = STD_INFLATION * np.array([NormalDist().inv_cdf((level + 0.5) / 15) for level in range(15)])
FALSE_IMPROVEMENT_EXPONENT = 1.5
# The reference point, on the scale of all evaluated points: an early front says little of the true one's extent.
REFERENCE = 1.5
# This share of a point's whole volume is added to its improvement, to rank those that improve nothing.
TIE_BREAK = 1e-5


class CheapColumns(NamedTuple):
    """The functions of a point that are cheap enough to call on every candidate."""

    values: Callable[[Genes], Values]
    """Returns the true values, [points, columns], with placeholders in the `expensive` columns."""
    expensive: Sequence[int]
    """The columns that must be predicted."""
    extra_features: Callable[[Genes], Values]
    """Returns further inputs for the model, such as a network's size."""


class ExpectedHypervolumeImprovement:
    """The EHVI of candidates over the `evaluated` points, and a small search for the batch that maximises it.

    Every column is modelled, unless `cheap` supplies the true values of some.
    """

    def __init__(
        self, goal: Goal, evaluated: Batch, search: Search, rng: np.random.Generator, cheap: CheapColumns | None = None
    ) -> None:
        self.goal, self.evaluated, self.search, self.rng, self.cheap = goal, evaluated, search, rng, cheap
        columns = evaluated.values.shape[1]
        self.modelled = list(cheap.expensive if cheap else range(columns))
        self.signs = goal.column_signs(columns)[self.modelled]
        costs = self.signs * evaluated.values[:, self.modelled]
        self.model = MixtureKernelGP(search.variation, evaluated.genes, costs, cheap.extra_features if cheap else None)
        self.rays = random_rays(len(goal.signs), rng, RAYS)
        self.quantile_draws = rng.integers(len(Z_SCORES), size=(columns, RAYS))
        self.covered = self._volumes(self._outcomes(evaluated.values)).max(axis=1, keepdims=True)
        # A ray weighs less where leave-one-out predictions promise improvements that did not occur, as at a cliff.
        promised = self._volumes(self._outcomes(evaluated.values, self.model.leave_one_out(Z_SCORES))) > self.covered
        self.ray_weights = (1 + promised.sum(axis=1, keepdims=True, dtype=np.float32)) ** -FALSE_IMPROVEMENT_EXPONENT

    def best(self, count: int) -> Genes:
        """Return `count` unevaluated points, picked greedily by their joint EHVI.

        The candidates are offspring and a few random points, and then also the offspring of the best of those. While
        no feasible point is known, all candidates are returned, in order of predicted violation.
        """
        search, variation, rng = self.search, self.search.variation, self.rng
        assert search.population is not None
        size = max(MIN_CANDIDATES, 3 * count)
        feasible = self.evaluated.take(np.flatnonzero(self.evaluated.violation == 0))
        parents = np.concatenate([search.population.genes, feasible.genes[non_dominated(feasible.costs)]])
        near = candidates_near(variation, parents, 2 * size // 3, rng)
        pool = np.array(search.unknown(chain([variation.sample(size // 8, rng)], near), size))
        if len(pool) <= count:
            return pool
        if not len(feasible.genes):
            return pool[np.argsort(self.goal.violation(self.medians(pool)), kind="stable")]

        improvements, seen = self._improvements(pool), {row.tobytes() for row in pool}
        leaders = pool[greedy_picks(improvements, max(MIN_REFINEMENT_PARENTS, count))]
        children = variation.offspring(leaders, REFINEMENT_OFFSPRING, rng, mutation_scale=2)
        if more := [row for row in search.unknown([children], REFINEMENT_OFFSPRING) if row.tobytes() not in seen]:
            pool = np.concatenate([pool, more])
            improvements = np.hstack([improvements, self._improvements(np.array(more))])
        return pool[greedy_picks(improvements, count)]

    def medians(self, genes: Genes) -> Values:
        """Return the posterior median of every column, [points, columns]."""
        return self._predict(genes)[len(Z_SCORES) // 2]

    def _improvements(self, genes: Genes) -> PerRay:
        """Return the improvement along each ray."""
        volumes = self._volumes(self._predict(genes))
        return self.ray_weights * np.maximum(volumes - self.covered, 0) + self.ray_weights.min() * TIE_BREAK * volumes

    def _predict(self, genes: Genes) -> Values:
        values = self.cheap.values(genes) if self.cheap else np.zeros((len(genes), len(self.modelled)))
        return self._outcomes(values, self.model.quantiles(genes, Z_SCORES))

    def _outcomes(self, values: Values, quantiles: Values | None = None) -> Values:
        """Repeat `values` for each z-score, with `quantiles` in the modelled columns, [z_scores, points, columns]."""
        outcomes = np.repeat(values[None], len(Z_SCORES), axis=0)
        if quantiles is not None:
            outcomes[..., self.modelled] = self.signs * quantiles
        return outcomes

    def _volumes(self, outcomes: Values) -> PerRay:
        """Return each point's volume along each ray, which is 0 where the ray's draw makes the point infeasible."""
        scaled = normalised(self.goal.costs(outcomes), self.evaluated.costs)
        margins = np.nan_to_num(np.clip(REFERENCE - scaled, 0, 2 * REFERENCE)).astype(np.float32)
        lengths = np.full((RAYS, outcomes.shape[1]), np.inf, dtype=np.float32)
        for margin, draws, rays in zip(margins.transpose(2, 0, 1).copy(), self.quantile_draws, self.rays, strict=False):
            np.minimum(lengths, margin[draws] * rays[:, None], out=lengths)
        is_within = (self.goal.lowest <= outcomes) & (outcomes <= self.goal.highest)
        for column in np.flatnonzero(~is_within.all(axis=(0, 1))):
            lengths *= is_within[self.quantile_draws[column], :, column]
        return ray_volumes(lengths, len(self.rays))
