"""Models that predict an expensive objective from a few measurements."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from archfront.common.deferred import deferred
from archfront.evolution.arrays import Values

interpolate = deferred("scipy.interpolate")
linear_model = deferred("sklearn.linear_model")
processes = deferred("sklearn.gaussian_process")

Vector = NDArray[np.float64]
Predict = Callable[[Values], Vector]
Regressor = Callable[[Values, Vector], Predict]

RBF_POOL, RBF_KEPT = 100, 20


def ridge(features: Values, targets: Vector) -> Predict:
    return linear_model.RidgeCV(np.logspace(-3, 3, 13)).fit(features, targets).predict


def gaussian_process(features: Values, targets: Vector) -> Predict:
    """A linear trend, a smooth remainder and noise, each in the measure that the likelihood gives it."""
    centre, size = features.mean(axis=0), np.sqrt(features.var(axis=0).sum()) or 1
    kernels = processes.kernels
    trend, remainder = 1.0 * kernels.DotProduct(0.1, "fixed"), 0.5 * kernels.RBF(2.0, (0.5, 20))
    kernel = trend + remainder + kernels.WhiteKernel(0.05, (1e-4, 2))
    # It warns when a hyperparameter ends at its bound, which only means that a part was not needed.
    with warnings.catch_warnings(action="ignore"):
        model = processes.GaussianProcessRegressor(kernel, normalize_y=True).fit((features - centre) / size, targets)
    return lambda wanted: model.predict((wanted - centre) / size)


def rbf_ensemble(features: Values, targets: Vector) -> Predict:
    """NAT's: interpolators on random parts of the rows and features, of which the best vote."""
    rng, pool = np.random.default_rng(0), []
    for _ in range(RBF_POOL):
        fitted, left_out = np.split(rng.permutation(len(targets)), [int(0.8 * len(targets))])
        columns = rng.permutation(features.shape[1])[: max(1, int(0.8 * features.shape[1]))]
        points = features[:, columns]
        model = interpolate.RBFInterpolator(points[fitted], targets[fitted], kernel="linear", smoothing=1e-6)
        pool.append((np.mean((model(points[left_out]) - targets[left_out]) ** 2), model, columns))
    best = sorted(pool, key=lambda member: member[0])[:RBF_KEPT]
    return lambda wanted: np.mean([model(wanted[:, columns]) for _, model, columns in best], axis=0)


REGRESSORS: dict[str, Regressor] = {"gp": gaussian_process, "ridge": ridge, "rbf": rbf_ensemble}
DEFAULT_REGRESSOR = "rbf"
