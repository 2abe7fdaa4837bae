"""A Gaussian process that is quick enough to fit in every generation: one kernel serves all the columns."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular

from archfront.evolution.arrays import Costs, Values

BANDWIDTH, SMOOTHING = 6, 2e-3
# Standard deviations of hope. Past four columns it is shared out, since luck in them all at once is rare.
OPTIMISM, FULL_UP_TO = 1.25, 4
# A column is modelled as log(offset + its distance from the best). A small offset keeps a few disasters,
# such as networks that never learn, from being all that is fitted; a large one leaves the column as it is.
OFFSETS = np.array([0.01, 0.1, 1, 30])[:, None, None]


def forecast(known: Values, costs: Costs, wanted: Values) -> Costs:
    """From features, [2, wanted, columns]: the likely costs, and those to be hoped for."""
    kernel = _kernel(known, wanted)
    own, across = kernel[: len(known)].astype(float), kernel[len(known) :]
    own[np.diag_indices_from(own)] += SMOOTHING
    factor = cholesky(own.T, lower=True, overwrite_a=True, check_finite=False).astype(np.float32)

    best, span = costs.min(axis=0), np.ptp(costs, axis=0)
    warped = np.log(OFFSETS + (costs - best) / np.where(span > 0, span, 1))
    means = warped.mean(axis=1, keepdims=True)
    targets = np.hstack(warped - means).astype(np.float32)
    # With the kernel's factor taken out of both, every formula of the process is a dot product.
    targets, across = (solve_triangular(factor, side, lower=True, check_finite=False) for side in (targets, across.T))
    targets = np.stack(np.hsplit(targets, len(OFFSETS)))
    variances = np.maximum((targets**2).mean(axis=1, keepdims=True, dtype=float), 1e-300)
    unexplained = np.maximum(1 + SMOOTHING - np.einsum("kw,kw->w", across, across), 0)[:, None]
    likely = means + across.T @ targets
    hope = OPTIMISM * min(1, FULL_UP_TO / costs.shape[1]) * np.sqrt(unexplained * variances)
    both = np.exp(np.minimum([likely, likely - hope], 50)) - OFFSETS
    likeliest_warp = (np.log(variances) / 2 + means).argmin(axis=0)
    return best + span * np.take_along_axis(both, likeliest_warp[None, None], axis=1)[:, 0]


def _kernel(known: Values, wanted: Values) -> NDArray[np.float32]:
    """[known and then wanted, known]. Worked in place, since allocating costs more than the arithmetic."""
    points = np.concatenate([known, wanted], dtype=np.float32)
    points -= points[: len(known)].mean(axis=0)
    squares = np.einsum("pf,pf->p", points, points)
    mean_distance = 2 * squares[: len(known)].mean() or 1
    kernel = points @ (-2 * points[: len(known)].T)
    kernel += squares[:, None]
    kernel += squares[: len(known)]
    kernel /= -BANDWIDTH * mean_distance
    return np.exp(kernel, out=kernel)
