"""Regression models of an expensive objective. Each imports its library when it is fitted, since those load slowly."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from archfront.evolution.arrays import Values

Vector = NDArray[np.float64]
Predict = Callable[[Values], Vector]
Regressor = Callable[[Values, Vector], Predict]
"""A function that fits features [points, features] to targets [points], and returns the predicting function."""

RBF_POOL, RBF_KEPT = 100, 20


def ridge(features: Values, targets: Vector) -> Predict:
    """Fit ridge regression, with the penalty chosen by cross-validation."""
    from sklearn.linear_model import RidgeCV

    return RidgeCV(np.logspace(-3, 3, 13)).fit(features, targets).predict


def gaussian_process(features: Values, targets: Vector) -> Predict:
    """Fit a Gaussian process with linear, RBF and noise kernels, weighted by maximum marginal likelihood."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    centre, scale = features.mean(axis=0), np.sqrt(features.var(axis=0).sum()) or 1
    trend, remainder = 1.0 * kernels.DotProduct(0.1, "fixed"), 0.5 * kernels.RBF(2.0, (0.5, 20))
    kernel = trend + remainder + kernels.WhiteKernel(0.05, (1e-4, 2))
    # It warns when a hyperparameter ends at its bound, which only means that a kernel was not needed.
    with warnings.catch_warnings(action="ignore"):
        model = GaussianProcessRegressor(kernel, normalize_y=True).fit((features - centre) / scale, targets)
    return lambda queries: model.predict((queries - centre) / scale)


def rbf_ensemble(features: Values, targets: Vector) -> Predict:
    """Fit NAT's ensemble: RBF interpolators on random subsets of rows and features, of which the best are averaged."""
    from scipy.interpolate import RBFInterpolator

    rng, pool = np.random.default_rng(0), []
    for _ in range(RBF_POOL):
        train, validation = np.split(rng.permutation(len(targets)), [int(0.8 * len(targets))])
        columns = rng.permutation(features.shape[1])[: max(1, int(0.8 * features.shape[1]))]
        points = features[:, columns]
        model = RBFInterpolator(points[train], targets[train], kernel="linear", smoothing=1e-6)
        pool.append((np.mean((model(points[validation]) - targets[validation]) ** 2), model, columns))
    best = sorted(pool, key=lambda member: member[0])[:RBF_KEPT]
    return lambda queries: np.mean([model(queries[:, columns]) for _, model, columns in best], axis=0)


REGRESSORS: dict[str, Regressor] = {"gp": gaussian_process, "ridge": ridge, "rbf": rbf_ensemble}
DEFAULT_REGRESSOR = "rbf"
