"""Confidence intervals, significance tests and correlations."""

from collections.abc import Sequence
from itertools import combinations
from math import sqrt, tanh
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats
from scipy.cluster.hierarchy import fcluster, linkage

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A value with its confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return "" if np.isnan(self.value) else "{:.4g} [{:.4g}, {:.4g}]".format(*self)


def median(values: ArrayLike) -> Estimate:
    """Return the median of the non-NaN values, with a distribution-free interval from order statistics.

    With fewer than six values, the interval is their whole range.
    """
    sample = np.sort(np.asarray(values, dtype=float))
    sample = sample[~np.isnan(sample)]
    if not len(sample):
        return Estimate(np.nan, np.nan, np.nan)
    outside = max(0, int(stats.binom.ppf((1 - CONFIDENCE) / 2, len(sample), 0.5)) - 1)
    return Estimate(float(np.median(sample)), float(sample[outside]), float(sample[-1 - outside]))


def wilcoxon_p_value(first: ArrayLike, second: ArrayLike) -> float:
    """Return the p-value of Wilcoxon's two-sided signed-rank test on paired samples."""
    differences = np.subtract(first, second)
    return float(stats.wilcoxon(differences[differences != 0]).pvalue) if differences.any() else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for multiple comparisons by Holm's method, keeping their order."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()


def spearman(first: NDArray[np.float64], second: NDArray[np.float64]) -> Estimate:
    """Return Spearman's ρ, with a Fisher z interval that uses the variance of Bonett and Wright (2000)."""
    rho = float(stats.spearmanr(first, second).statistic) if _vary(first, second) else np.nan
    return _fisher_interval(rho, 1 + rho**2 / 2, len(first) - 3)


def kendall(first: NDArray[np.float64], second: NDArray[np.float64]) -> Estimate:
    """Return Kendall's τ-b, with a Fisher z interval that uses the variance of Fieller, Hartley and Pearson (1957)."""
    tau = float(stats.kendalltau(first, second).statistic) if _vary(first, second) else np.nan
    return _fisher_interval(tau, 0.437, len(first) - 4)


def correlated_columns(matrix: NDArray[np.float64], least: float) -> list[list[int]]:
    """Split two or more columns into groups, within which every pair has a Spearman's ρ of `least` or more."""
    distances = [1 - np.nan_to_num(spearman(*pair).value) for pair in combinations(matrix.T, 2)]
    labels = fcluster(linkage(np.maximum(distances, 0), "complete"), 1 - least, "distance")
    return [np.flatnonzero(labels == label).tolist() for label in dict.fromkeys(labels)]


def _vary(*samples: NDArray[np.float64]) -> bool:
    return all(len(sample) > 2 and np.ptp(sample) > 0 for sample in samples)


def _fisher_interval(value: float, variance: float, degrees_of_freedom: int) -> Estimate:
    if degrees_of_freedom < 1 or np.isnan(value):
        return Estimate(value, np.nan, np.nan)
    centre = np.arctanh(np.clip(value, -1 + 1e-12, 1 - 1e-12))
    margin = stats.norm.ppf((1 + CONFIDENCE) / 2) * sqrt(variance / degrees_of_freedom)
    return Estimate(value, tanh(centre - margin), tanh(centre + margin))
