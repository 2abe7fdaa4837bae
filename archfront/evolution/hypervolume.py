"""Hypervolume, by moocore: exact where that is quick, and otherwise estimated."""

from typing import NamedTuple

import moocore
import numpy as np

from archfront.evolution.arrays import Costs
from archfront.evolution.pareto import non_dominated

REFERENCE = 1.1
"""The reference point in every objective, on a run's scale."""

# By number of objectives, the largest front whose exact hypervolume takes about a second or less.
EXACT_UP_TO = {1: np.inf, 2: np.inf, 3: np.inf, 4: 20_000, 5: 1500, 6: 400, 7: 150, 8: 80, 9: 40, 10: 30}
EXACT_BEYOND = 14
SAMPLES = 2**18
# A large front gets fewer samples, so that samples × points × objectives stays near this.
EFFORT = 2e9


class Hypervolume(NamedTuple):
    value: float
    exact: bool


def hypervolume(costs: Costs, reference: Costs | float = REFERENCE, effort: float = 1) -> Hypervolume:
    """An `effort` below 1 trades precision for speed."""
    corner = np.broadcast_to(reference, costs.shape[1:]).astype(float)
    inside = costs[(costs < corner).all(axis=1)]
    if not len(inside):
        return Hypervolume(0.0, exact=True)
    front = np.unique(inside[non_dominated(inside)], axis=0)
    if len(front) == 1:
        return Hypervolume(float(np.prod(corner - front[0])), exact=True)
    if len(front) <= effort**0.25 * EXACT_UP_TO.get(front.shape[1], EXACT_BEYOND):
        return Hypervolume(float(moocore.hypervolume(front, ref=corner)), exact=True)
    # The estimate samples directions evenly, so it needs objectives of like size.
    span = corner - front.min(axis=0)
    samples = int(effort * np.clip(EFFORT / front.size, SAMPLES / 8, SAMPLES))
    estimate = moocore.hv_approx((front - corner) / span, ref=np.zeros_like(corner), nsamples=samples)
    return Hypervolume(float(estimate * span.prod()), exact=False)
