"""Intervals and tests."""

from collections.abc import Sequence
from math import sqrt, tanh
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return "" if np.isnan(self.value) else "{:.4g} [{:.4g}, {:.4g}]".format(*self)


def median(values: ArrayLike) -> Estimate:
    """With the distribution-free interval from order statistics. Under six values that is their whole range."""
    sample = np.sort(np.asarray(values, dtype=float))
    if not len(sample := sample[~np.isnan(sample)]):
        return Estimate(np.nan, np.nan, np.nan)
    outside = max(0, int(stats.binom.ppf((1 - CONFIDENCE) / 2, len(sample), 0.5)) - 1)
    return Estimate(float(np.median(sample)), float(sample[outside]), float(sample[-1 - outside]))


def paired_p(first: ArrayLike, second: ArrayLike) -> float:
    """Wilcoxon's two-sided signed-rank test."""
    differences = np.subtract(first, second)
    return float(stats.wilcoxon(differences[differences != 0]).pvalue) if differences.any() else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()


def spearman(first: NDArray[np.float64], second: NDArray[np.float64]) -> Estimate:
    """The interval is Fisher's, with the variance of Bonett and Wright (2000)."""
    rho = float(stats.spearmanr(first, second).statistic) if _vary(first, second) else np.nan
    return _fisher(rho, 1 + rho**2 / 2, len(first) - 3)


def kendall(first: NDArray[np.float64], second: NDArray[np.float64]) -> Estimate:
    """τ-b. The interval is Fisher's, with the variance of Fieller, Hartley and Pearson (1957)."""
    return _fisher(
        float(stats.kendalltau(first, second).statistic) if _vary(first, second) else np.nan, 0.437, len(first) - 4
    )


def _vary(*samples: NDArray[np.float64]) -> bool:
    return all(len(sample) > 2 and np.ptp(sample) > 0 for sample in samples)


def _fisher(value: float, variance: float, freedom: int) -> Estimate:
    if freedom < 1 or np.isnan(value):
        return Estimate(value, np.nan, np.nan)
    centre, margin = (
        np.arctanh(np.clip(value, -1 + 1e-12, 1 - 1e-12)),
        stats.norm.ppf((1 + CONFIDENCE) / 2) * sqrt(variance / freedom),
    )
    return Estimate(value, tanh(centre - margin), tanh(centre + margin))
