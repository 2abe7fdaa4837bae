"""Fit a latency model to the timings of whole networks. No price is negative, so it extrapolates sanely."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, nnls

from archfront.common.cross_validation import left_out_predictions
from archfront.deploy.devices.latency_features import FINE, TIMED
from archfront.deploy.devices.profile import FIXED, TERMS, LatencyModel

Array = NDArray[np.float64]
Fit = Callable[[Array, Array], LatencyModel]

CALIBRATION = (FIXED, TIMED, "layers", "weights")
DISPATCH = (FIXED, "layers", "excitations")
WORK = tuple(term for term in TERMS if term not in (TIMED, "excitations"))
FEWEST_FOR_FINE = 60
OVERLAPS = (1, 2, 4, 16)
# A timing that is further off than this counts for less than its square: it is more likely an accident.
OUTLIER = 0.03


def calibrate(terms: Array, milliseconds: Array) -> LatencyModel:
    """Correct the sum of blocks timed alone, which keep their weights in cache and pay for each call."""
    prices = nnls(_columns(terms, CALIBRATION) / milliseconds[:, None], np.ones(len(terms)))[0]
    return LatencyModel(work=dict(zip(CALIBRATION, prices.tolist(), strict=True)))


def fit_networks(terms: Array, milliseconds: Array) -> LatencyModel:
    """Learn from whole networks alone whether the device is bound by work, by depth, or by each in turn."""
    fits = [_fit_overlap(terms, milliseconds, p) for p in OVERLAPS]
    return min(fits, key=lambda fit: fit[0])[1]


def left_out_error(fit: Fit, terms: Array, milliseconds: Array) -> float:
    """The mean relative error when each tenth of the networks is predicted from the rest."""
    predicted = left_out_predictions(
        lambda fitted, out: fit(terms[fitted], milliseconds[fitted])(terms[out]), np.arange(len(terms))
    )
    return float(np.abs(predicted / milliseconds - 1).mean())


def _fit_overlap(terms: Array, milliseconds: Array, p: float) -> tuple[float, LatencyModel]:
    priced = tuple(term for term in WORK if term not in FINE or len(terms) >= FEWEST_FOR_FINE)
    columns = _columns(terms, priced + DISPATCH)
    # In these units a price is the share of a typical network's time that its term explains.
    units = np.median(milliseconds) / np.maximum(columns.mean(axis=0), 1e-9)
    is_work = np.arange(len(units)) < len(priced)
    work, dispatch = columns * units * is_work, columns * units * ~is_work

    def residuals(shares: Array) -> Array:
        return np.log((work @ shares) ** p + (dispatch @ shares) ** p) / p - np.log(milliseconds)

    def jacobian(shares: Array) -> Array:
        a, b = (work @ shares)[:, None], (dispatch @ shares)[:, None]
        return (a ** (p - 1) * work + b ** (p - 1) * dispatch) / (a**p + b**p)

    start = np.where(is_work, 1 / len(priced), 1 / len(DISPATCH))
    result = least_squares(residuals, start, jacobian, bounds=(0, np.inf), loss="soft_l1", f_scale=OUTLIER)
    prices = (result.x * units).tolist()
    model = LatencyModel(
        work=dict(zip(priced, prices, strict=False)),
        dispatch=dict(zip(DISPATCH, prices[len(priced) :], strict=True)),
        p=p,
    )
    return result.cost, model


def _columns(terms: Array, names: tuple[str, ...]) -> Array:
    return terms[:, [TERMS.index(name) for name in names]]
