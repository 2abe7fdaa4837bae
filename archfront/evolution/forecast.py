"""A Gaussian process that is quick enough to fit in every generation: one kernel serves all the columns."""

import numpy as np

from archfront.evolution.arrays import Costs, Values

BANDWIDTH, SMOOTHING = 6, 2e-3
# Standard deviations of hope. Past four columns it is shared out, since luck in them all at once is rare.
OPTIMISM, FULL_UP_TO = 1.25, 4
# A column is modelled as log(offset + its distance from the best). A small offset keeps a few disasters,
# such as networks that never learn, from being all that is fitted; a large one leaves the column as it is.
OFFSETS = np.array([0.01, 0.1, 1, 30])[:, None, None]


def forecast(known: Values, costs: Costs, wanted: Values) -> Costs:
    """From features, [2, wanted, columns]: the likely costs, and those to be hoped for."""
    points = np.concatenate([known, wanted]) - known.mean(axis=0)
    squares = (points**2).sum(axis=1)
    distances = squares[:, None] + squares[: len(known)] - 2 * points @ points[: len(known)].T
    kernel = np.exp(distances / (-BANDWIDTH * (distances[: len(known)].mean() or 1)))
    own, across = kernel[: len(known)], kernel[len(known) :]
    inverse = np.linalg.inv(own + SMOOTHING * np.eye(len(known)))

    best, span = costs.min(axis=0), np.ptp(costs, axis=0)
    warped = np.log(OFFSETS + (costs - best) / np.where(span > 0, span, 1))
    means = warped.mean(axis=1, keepdims=True)
    weights = inverse @ (warped - means)
    variances = np.maximum(((warped - means) * weights).mean(axis=1, keepdims=True), 1e-300)
    unexplained = np.maximum(1 + SMOOTHING - ((across @ inverse) * across).sum(axis=1, keepdims=True), 0)
    likely = means + across @ weights
    hope = OPTIMISM * min(1, FULL_UP_TO / costs.shape[1]) * np.sqrt(unexplained * variances)
    both = np.exp(np.minimum([likely, likely - hope], 50)) - OFFSETS
    likeliest_warp = (np.log(variances) / 2 + means).argmin(axis=0)
    return best + span * np.take_along_axis(both, likeliest_warp[None, None], axis=1)[:, 0]
