"""The hypervolume indicator: exact where that is quick, and otherwise a Monte Carlo estimate."""

from math import fsum, prod
from typing import NamedTuple

import numpy as np

from archfront.evolution.arrays import Costs
from archfront.evolution.pareto import non_dominated

REFERENCE = 1.1
"""The default reference point in every objective, for costs normalised to a run's scale."""

# By number of objectives, the largest front whose exact hypervolume takes about a second or less.
MAX_EXACT_POINTS = {1: np.inf, 2: np.inf, 3: np.inf, 4: 20_000, 5: 1500, 6: 400, 7: 150, 8: 80, 9: 40, 10: 30}
MAX_EXACT_POINTS_OTHERWISE = 14
MAX_SAMPLES = 2**18
# A large front gets fewer samples, so that samples × points × objectives stays near this.
SAMPLING_BUDGET = 2e9
MOOCORE_OBJECTIVES = 31
# Beyond this, moocore's directions miss so much of the volume that sampling within the boxes is closer.
MAX_HV_APPROX_OBJECTIVES = 15
COMPARED_AT_ONCE = 2**22


class Hypervolume(NamedTuple):
    """A hypervolume, and whether it is exact or estimated."""

    value: float
    exact: bool


def hypervolume(costs: Costs, reference: Costs | float = REFERENCE, effort: float = 1) -> Hypervolume:
    """Return the volume that `costs` [points, objectives] dominate, bounded by the reference point.

    An `effort` below 1 trades precision for speed.
    """
    import moocore

    corner = np.broadcast_to(reference, costs.shape[1:]).astype(float)
    inside = costs[(costs < corner).all(axis=1)]
    if not len(inside):
        return Hypervolume(0.0, exact=True)
    front = np.unique(inside[non_dominated(inside)], axis=0)
    if len(front) == 1:
        return Hypervolume(float(np.prod(corner - front[0])), exact=True)
    is_small = len(front) <= effort**0.25 * MAX_EXACT_POINTS.get(front.shape[1], MAX_EXACT_POINTS_OTHERWISE)
    if is_small and front.shape[1] <= MOOCORE_OBJECTIVES:
        return Hypervolume(float(moocore.hypervolume(front, ref=corner)), exact=True)
    # The estimate samples directions evenly, so it needs objectives of similar scale.
    span = corner - front.min(axis=0)
    samples = int(effort * np.clip(SAMPLING_BUDGET / front.size, MAX_SAMPLES / 8, MAX_SAMPLES))
    if front.shape[1] > MAX_HV_APPROX_OBJECTIVES:
        sides = (corner - front) / span
        share = _exact_union(sides) if is_small else _sampled_union(sides, max(1, samples // 8))
        return Hypervolume(share * prod(span.tolist()), exact=is_small)
    estimate = moocore.hv_approx((front - corner) / span, ref=np.zeros_like(corner), nsamples=samples)
    return Hypervolume(float(estimate * span.prod()), exact=False)


def _exact_union(sides: Costs) -> float:
    """Return the volume of a union of boxes that share a corner, by inclusion-exclusion."""
    overlaps, signs = sides[:0], np.empty(0)
    for box in sides:
        overlaps, signs = np.vstack([overlaps, box, np.minimum(overlaps, box)]), np.hstack([signs, 1, -signs])
    return fsum(signs * overlaps.prod(axis=1))


def _sampled_union(sides: Costs, samples: int) -> float:
    """Estimate the volume of a union of boxes that share a corner, by Karp and Luby's method.

    Boxes are sampled in proportion to their volume, and each sample is divided among the boxes that contain it.
    """
    rng, volumes = np.random.default_rng(0), sides.prod(axis=1)
    if not volumes.any():
        return 0.0
    boxes = rng.choice(len(sides), samples, p=volumes / volumes.sum())
    draws = sides[boxes] * rng.random((samples, sides.shape[1]))
    parts = np.array_split(draws, 1 + samples * sides.size // COMPARED_AT_ONCE)
    containing = np.concatenate([(part[:, None] <= sides).all(axis=2).sum(axis=1) for part in parts])
    return float(volumes.sum() * np.mean(1 / containing))
