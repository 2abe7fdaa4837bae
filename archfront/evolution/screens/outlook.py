"""The careful forecast, for when trials are few: each column gets the Gaussian process that explains it best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri

from archfront.evolution.arrays import Costs, Genes, Values
from archfront.evolution.variation import Variation

# Weights of: a trend in the summaries, a trend in single genes, smooth remainders in each, and noise.
MIXTURES = np.array(
    [
        [1, 0.1, 0.1, 0.01, 1e-4],
        [1, 1, 0.1, 0.1, 1e-3],
        [1, 0.1, 1, 0.2, 1e-2],
        [0.2, 0.2, 0.2, 1, 1e-3],
        [0.2, 0.2, 1, 1, 5e-2],
    ]
)
BANDWIDTHS = (1.0, 2.0)
# As in the quick forecast, a column is modelled as log(offset + its distance from the best).
OFFSETS = np.array([0.02, 0.1, 0.4, 30])

Describe = Callable[[Genes], Values]


class _View(NamedTuple):
    """Features, centred and scaled so that two known points are 1 apart on average."""

    centre: Values
    size: float

    def __call__(self, features: Values) -> Values:
        return (features - self.centre) / self.size


class Outlook:
    def __init__(self, variation: Variation, genes: Genes, costs: Costs, hints: Describe | None = None) -> None:
        """`hints` gives what else is known of a point for free, such as a network's size."""
        self.variation, self.hints = variation, hints
        self.hint_sizes = hints(genes).std(axis=0) + 1e-9 if hints else 1
        self.views = [
            _View(part.mean(axis=0), np.sqrt(2 * part.var(axis=0).sum()) or 1) for part in self._features(genes)
        ]
        self.known = self._viewed(genes)
        self.best, span = costs.min(axis=0), np.ptp(costs, axis=0)
        self.span = np.where(span > 0, span, 1)
        warped = np.log(OFFSETS[:, None] + ((costs - self.best) / self.span)[:, None])
        means = warped.mean(axis=0)
        targets = (warped - means).reshape(len(genes), -1)
        self.factors, whitened, misfits = [], [], []
        for kernel, noise in zip(
            np.tensordot(MIXTURES[:, :-1], self._kernels(self.known), 1), MIXTURES[:, -1], strict=True
        ):
            kernel += 1
            kernel[np.diag_indices_from(kernel)] += noise
            self.factors.append(factor := cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False))
            whitened.append(solve_triangular(factor, targets, lower=True, check_finite=False))
            variances = np.maximum(np.square(whitened[-1]).mean(axis=0), 1e-300)
            # The last term is the warp's own, without which likelihoods under different warps would not compare.
            misfits.append(np.log(variances) / 2 + np.log(factor.diagonal()).mean() + means.ravel())
        columns = np.arange(costs.shape[1])
        self.mixture, warp = np.divmod(np.reshape(misfits, (-1, len(columns))).argmin(axis=0), len(OFFSETS))
        self.whitened = np.array(whitened)[self.mixture, :, warp * len(columns) + columns]
        self.targets = targets[:, warp * len(columns) + columns]
        self.offsets, self.means = OFFSETS[warp], means[warp, columns]

    def quantiles(self, genes: Genes, deviations: Values) -> Costs:
        """[deviations, points, columns]: the costs at so many standard deviations from the likely ones."""
        wanted = self._viewed(genes)
        kernels = self._kernels(wanted)
        own = np.array([*(np.square(part).sum(axis=1) for part in wanted), *np.ones((2, len(genes)))])
        likely, spread = np.empty((2, len(genes), len(self.mixture)))
        for mixture in np.unique(self.mixture):
            weights, columns = MIXTURES[mixture], self.mixture == mixture
            across = np.tensordot(weights[:-1], kernels, 1) + 1
            across = solve_triangular(self.factors[mixture], across.T, lower=True, check_finite=False)
            unexplained = weights[:-1] @ own + 1 + weights[-1] - np.einsum("kw,kw->w", across, across)
            likely[:, columns] = across.T @ self.whitened[columns].T
            spread[:, columns] = np.outer(np.maximum(unexplained, 0), np.square(self.whitened[columns]).mean(axis=1))
        return self._unwarped(likely, spread, deviations)

    def hindsight(self, deviations: Values) -> Costs:
        """As `quantiles`, for each known point as if it alone were not known."""
        likely, spread = np.empty((2, *self.targets.shape))
        for mixture in np.unique(self.mixture):
            columns, (inverse, _) = self.mixture == mixture, dtrtri(self.factors[mixture], lower=True)
            precision = np.einsum("kp,kp->p", inverse, inverse)[:, None]
            likely[:, columns] = self.targets[:, columns] - inverse.T @ self.whitened[columns].T / precision
            spread[:, columns] = np.square(self.whitened[columns]).mean(axis=1) / precision
        return self._unwarped(likely, spread, deviations)

    def _unwarped(self, likely: Values, spread: Values, deviations: Values) -> Costs:
        warped = self.means + likely + deviations[:, None, None] * np.sqrt(spread)
        return self.best + self.span * (np.exp(np.minimum(warped, 50)) - self.offsets)

    def _features(self, genes: Genes) -> list[Values]:
        features = self.variation.features(genes)
        hints = [self.hints(genes) / self.hint_sizes] if self.hints else []
        return [np.hstack([self.variation.summaries(features), *hints]), features]

    def _viewed(self, genes: Genes) -> list[Values]:
        return [view(part) for view, part in zip(self.views, self._features(genes), strict=True)]

    def _kernels(self, wanted: list[Values]) -> NDArray[np.float64]:
        """[parts of a mixture, wanted, known]"""
        kernels = np.empty((4, len(wanted[0]), len(self.known[0])))
        for trend, smooth, points, known, bandwidth in zip(
            kernels[:2], kernels[2:], wanted, self.known, BANDWIDTHS, strict=True
        ):
            np.matmul(points, known.T, out=trend)
            np.multiply(trend, 2, out=smooth)
            smooth -= np.square(points).sum(axis=1)[:, None]
            smooth -= np.square(known).sum(axis=1)
            np.exp(smooth / bandwidth, out=smooth)
        return kernels
