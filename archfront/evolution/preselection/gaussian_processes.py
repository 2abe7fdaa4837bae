"""Two Gaussian processes for pre-selection: a fast one for many trials, and a more accurate one for few.

Both warp each column to log(offset + normalised distance from the best value), and choose the offset by marginal
likelihood. A small offset keeps a few outliers, such as networks that never learn, from dominating the fit; a large
one leaves the column nearly linear.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri

from archfront.evolution.arrays import Costs, Genes, Values
from archfront.evolution.variation import Variation

SHARED_BANDWIDTH, SHARED_NOISE = 2, 2e-3
SHARED_OFFSETS = np.array([0.01, 0.1, 1, 30])[:, None, None]
# Beyond `FULL_UCB_COLUMNS` the coefficient shrinks, since a point seldom beats its mean in all columns at once.
UCB_COEFFICIENT, FULL_UCB_COLUMNS = 1.5, 2

# Each row weights five kernels: linear in the summaries, linear in the features, RBF in each of those, and noise.
MIXTURES = np.array(
    [
        [1, 0.1, 0.1, 0.01, 1e-4],
        [1, 1, 0.1, 0.1, 1e-3],
        [1, 0.1, 1, 0.2, 1e-2],
        [0.2, 0.2, 0.2, 1, 1e-3],
        [0.2, 0.2, 1, 1, 5e-2],
    ]
)
MIXTURE_BANDWIDTHS = (1.0, 2.0)
MIXTURE_OFFSETS = np.array([0.02, 0.1, 0.4, 30])


def shared_kernel_predict(train: Values, costs: Costs, queries: Values) -> Costs:
    """Fit one RBF kernel to all columns, which is fast enough for every generation, and predict at `queries`.

    Args:
        train: The features of the evaluated points, [points, features].
        costs: Their costs, [points, columns].
        queries: The features of the candidates, [queries, features].

    Returns:
        [2, queries, columns]: the posterior median, and the optimistic confidence bound (UCB, for minimisation).
    """
    kernel = _rbf_kernel(train, queries)
    gram, cross = kernel[: len(train)].astype(float), kernel[len(train) :]
    gram[np.diag_indices_from(gram)] += SHARED_NOISE
    factor = cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False).astype(np.float32)

    best, span = costs.min(axis=0), np.ptp(costs, axis=0)
    warped = np.log(SHARED_OFFSETS + (costs - best) / np.where(span > 0, span, 1))
    means = warped.mean(axis=1, keepdims=True)
    targets = np.hstack(warped - means).astype(np.float32)
    # With both sides whitened by the Cholesky factor, the posterior's formulas are dot products.
    targets = solve_triangular(factor, targets, lower=True, check_finite=False)
    cross = solve_triangular(factor, cross.T, lower=True, check_finite=False)
    targets = np.stack(np.hsplit(targets, len(SHARED_OFFSETS)))
    signal_variance = np.maximum((targets**2).mean(axis=1, keepdims=True, dtype=float), 1e-300)
    unexplained = np.maximum(1 + SHARED_NOISE - np.einsum("kw,kw->w", cross, cross), 0)[:, None]
    mean = means + cross.T @ targets
    margin = UCB_COEFFICIENT * min(1, FULL_UCB_COLUMNS / costs.shape[1]) * np.sqrt(unexplained * signal_variance)
    unwarped = np.exp(np.minimum([mean, mean - margin], 50)) - SHARED_OFFSETS
    best_warp = (np.log(signal_variance) / 2 + means).argmin(axis=0)
    return best + span * np.take_along_axis(unwarped, best_warp[None, None], axis=1)[:, 0]


def _rbf_kernel(train: Values, queries: Values) -> NDArray[np.float32]:
    """Return the kernel matrix, [train + queries, train]. It works in place, as allocation would dominate the time."""
    points = np.concatenate([train, queries], dtype=np.float32)
    points -= points[: len(train)].mean(axis=0)
    squares = np.einsum("pf,pf->p", points, points)
    mean_distance = 2 * squares[: len(train)].mean() or 1
    kernel = points @ (-2 * points[: len(train)].T)
    kernel += squares[:, None]
    kernel += squares[: len(train)]
    kernel /= -SHARED_BANDWIDTH * mean_distance
    return np.exp(kernel, out=kernel)


class MixtureKernelGP:
    """A Gaussian process for each column, with the kernel mixture and the warp of highest marginal likelihood.

    Args:
        variation: The source of each point's features and summaries.
        genes: The evaluated points, [points, genes].
        costs: Their costs, [points, columns].
        extra_features: A function of genes that gives further inputs at no cost, such as a network's size.
    """

    def __init__(
        self, variation: Variation, genes: Genes, costs: Costs, extra_features: Callable[[Genes], Values] | None = None
    ) -> None:
        self.variation, self.extra_features = variation, extra_features
        self.extra_scales = extra_features(genes).std(axis=0) + 1e-9 if extra_features else 1
        # Each group of inputs is centred, and scaled so that two training points are 1 apart on average.
        inputs = self._inputs(genes)
        self.centres = [group.mean(axis=0) for group in inputs]
        self.scales = [np.sqrt(2 * group.var(axis=0).sum()) or 1 for group in inputs]
        self.train = self._standardised(inputs)

        self.best, span = costs.min(axis=0), np.ptp(costs, axis=0)
        self.span = np.where(span > 0, span, 1)
        warped = np.log(MIXTURE_OFFSETS[:, None] + ((costs - self.best) / self.span)[:, None])
        means = warped.mean(axis=0)
        targets = (warped - means).reshape(len(genes), -1)

        self.factors, whitened, losses = [], [], []
        grams = np.tensordot(MIXTURES[:, :-1], self._kernels(self.train), 1)
        for gram, noise in zip(grams, MIXTURES[:, -1], strict=True):
            gram += 1
            gram[np.diag_indices_from(gram)] += noise
            factor = cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
            self.factors.append(factor)
            whitened.append(solve_triangular(factor, targets, lower=True, check_finite=False))
            signal_variance = np.maximum(np.square(whitened[-1]).mean(axis=0), 1e-300)
            # The negative log likelihood. The last term is the warp's log Jacobian, which makes warps comparable.
            losses.append(np.log(signal_variance) / 2 + np.log(factor.diagonal()).mean() + means.ravel())

        columns = np.arange(costs.shape[1])
        self.mixture, warp = np.divmod(np.reshape(losses, (-1, len(columns))).argmin(axis=0), len(MIXTURE_OFFSETS))
        self.whitened = np.array(whitened)[self.mixture, :, warp * len(columns) + columns]
        self.targets = targets[:, warp * len(columns) + columns]
        self.offsets, self.means = MIXTURE_OFFSETS[warp], means[warp, columns]

    def quantiles(self, genes: Genes, z_scores: Values) -> Costs:
        """Return the predicted costs at each z-score of the posterior, [z_scores, points, columns]."""
        queries = self._standardised(self._inputs(genes))
        kernels = self._kernels(queries)
        diagonals = np.array([*(np.square(group).sum(axis=1) for group in queries), *np.ones((2, len(genes)))])
        mean, variance = np.empty((2, len(genes), len(self.mixture)))
        for mixture in np.unique(self.mixture):
            weights, columns = MIXTURES[mixture], self.mixture == mixture
            cross = np.tensordot(weights[:-1], kernels, 1) + 1
            cross = solve_triangular(self.factors[mixture], cross.T, lower=True, check_finite=False)
            unexplained = weights[:-1] @ diagonals + 1 + weights[-1] - np.einsum("kw,kw->w", cross, cross)
            mean[:, columns] = cross.T @ self.whitened[columns].T
            variance[:, columns] = np.outer(np.maximum(unexplained, 0), np.square(self.whitened[columns]).mean(axis=1))
        return self._unwarped(mean, variance, z_scores)

    def leave_one_out(self, z_scores: Values) -> Costs:
        """Return the quantiles of each training point, predicted from all the others, [z_scores, points, columns]."""
        mean, variance = np.empty((2, *self.targets.shape))
        for mixture in np.unique(self.mixture):
            columns = self.mixture == mixture
            inverse, _ = dtrtri(self.factors[mixture], lower=True)
            precision = np.einsum("kp,kp->p", inverse, inverse)[:, None]
            mean[:, columns] = self.targets[:, columns] - inverse.T @ self.whitened[columns].T / precision
            variance[:, columns] = np.square(self.whitened[columns]).mean(axis=1) / precision
        return self._unwarped(mean, variance, z_scores)

    def _unwarped(self, mean: Values, variance: Values, z_scores: Values) -> Costs:
        warped = self.means + mean + z_scores[:, None, None] * np.sqrt(variance)
        return self.best + self.span * (np.exp(np.minimum(warped, 50)) - self.offsets)

    def _inputs(self, genes: Genes) -> list[Values]:
        """Return the two groups of inputs: the summaries with any extra features, and the features."""
        features = self.variation.features(genes)
        extra = [self.extra_features(genes) / self.extra_scales] if self.extra_features else []
        return [np.hstack([self.variation.summaries(features), *extra]), features]

    def _standardised(self, inputs: list[Values]) -> list[Values]:
        return [
            (group - centre) / scale for group, centre, scale in zip(inputs, self.centres, self.scales, strict=True)
        ]

    def _kernels(self, queries: list[Values]) -> NDArray[np.float64]:
        """Return the two linear and the two RBF kernel matrices, [4, queries, train]."""
        kernels = np.empty((4, len(queries[0]), len(self.train[0])))
        for linear, rbf, points, train, bandwidth in zip(
            kernels[:2], kernels[2:], queries, self.train, MIXTURE_BANDWIDTHS, strict=True
        ):
            np.matmul(points, train.T, out=linear)
            np.multiply(linear, 2, out=rbf)
            rbf -= np.square(points).sum(axis=1)[:, None]
            rbf -= np.square(train).sum(axis=1)
            np.exp(rbf / bandwidth, out=rbf)
        return kernels
