"""Fit a `LatencyModel` to the timings of whole networks. No coefficient is negative, so it extrapolates sensibly."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, nnls

from archfront.common.cross_validation import out_of_fold_predictions
from archfront.deploy.devices.latency_features import FINE, TIMED
from archfront.deploy.devices.profile import EVICTIONS, FIXED, TERMS, LatencyModel

Array = NDArray[np.float64]
Fit = Callable[[Array, Array], LatencyModel]

CALIBRATION = (FIXED, TIMED, "layers", "weights")
DISPATCH = (FIXED, "layers", "excitations")
WORK = tuple(term for term in TERMS if term not in (TIMED, "excitations"))
MIN_NETWORKS_FOR_FINE = 60
NORMS = (1, 2, 4, 16)
# A relative error above this counts less than quadratically, since it is probably a disturbed timing.
OUTLIER_SCALE = 0.03


def calibrate(terms: Array, milliseconds: Array) -> LatencyModel:
    """Fit a linear correction to the summed times of blocks, which keep their weights in cache when timed alone.

    `terms` is [networks, TERMS], from `network_terms`. The fit is non-negative least squares on the relative error.
    """
    coefficients = nnls(_columns(terms, CALIBRATION) / milliseconds[:, None], np.ones(len(terms)))[0]
    return LatencyModel(work=dict(zip(CALIBRATION, coefficients.tolist(), strict=True)))


def fit_networks(terms: Array, milliseconds: Array) -> LatencyModel:
    """Fit a model without block timings, choosing the p-norm that best combines the work and dispatch costs.

    This learns whether the device is bound by arithmetic, by the number of layers, or by each in turn.
    """
    fits = [_fit_norm(terms, milliseconds, p) for p in NORMS]
    return min(fits, key=lambda fit: fit[0])[1]


def cross_validation_error(fit: Fit, terms: Array, milliseconds: Array) -> float:
    """Return the mean relative error of `fit` under ten-fold cross-validation."""
    predicted = out_of_fold_predictions(
        lambda fitted, out: fit(terms[fitted], milliseconds[fitted])(terms[out]), np.arange(len(terms))
    )
    return float(np.abs(predicted / milliseconds - 1).mean())


def _fit_norm(terms: Array, milliseconds: Array, p: float) -> tuple[float, LatencyModel]:
    """Fit latency as the p-norm of a work sum and a dispatch sum, for this `p`. Return (loss, model)."""
    left_out = () if len(terms) >= MIN_NETWORKS_FOR_FINE else (*FINE, EVICTIONS)
    work_terms = tuple(term for term in WORK if term not in left_out)
    columns = _columns(terms, work_terms + DISPATCH)
    # In these units a weight is the fraction of a typical network's time that its term explains.
    units = np.median(milliseconds) / np.maximum(columns.mean(axis=0), 1e-9)
    is_work = np.arange(len(units)) < len(work_terms)
    work, dispatch = columns * units * is_work, columns * units * ~is_work

    def residuals(weights: Array) -> Array:
        return np.log((work @ weights) ** p + (dispatch @ weights) ** p) / p - np.log(milliseconds)

    def jacobian(weights: Array) -> Array:
        a, b = (work @ weights)[:, None], (dispatch @ weights)[:, None]
        return (a ** (p - 1) * work + b ** (p - 1) * dispatch) / (a**p + b**p)

    start = np.where(is_work, 1 / len(work_terms), 1 / len(DISPATCH))
    result = least_squares(residuals, start, jacobian, bounds=(0, np.inf), loss="soft_l1", f_scale=OUTLIER_SCALE)
    coefficients = (result.x * units).tolist()
    model = LatencyModel(
        work=dict(zip(work_terms, coefficients, strict=False)),
        dispatch=dict(zip(DISPATCH, coefficients[len(work_terms) :], strict=True)),
        p=p,
    )
    return result.cost, model


def _columns(terms: Array, names: tuple[str, ...]) -> Array:
    return terms[:, [TERMS.index(name) for name in names]]
