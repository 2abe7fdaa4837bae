"""Hypervolume, by moocore as far as it goes: exact where that is quick, and otherwise estimated."""

from math import fsum, prod
from typing import NamedTuple

import numpy as np

from archfront.common.deferred import deferred
from archfront.evolution.arrays import Costs
from archfront.evolution.pareto import non_dominated

moocore = deferred("moocore")

REFERENCE = 1.1
"""The reference point in every objective, on a run's scale."""

# By number of objectives, the largest front whose exact hypervolume takes about a second or less.
EXACT_UP_TO = {1: np.inf, 2: np.inf, 3: np.inf, 4: 20_000, 5: 1500, 6: 400, 7: 150, 8: 80, 9: 40, 10: 30}
EXACT_BEYOND = 14
SAMPLES = 2**18
# A large front gets fewer samples, so that samples × points × objectives stays near this.
EFFORT = 2e9
MOOCORE_OBJECTIVES = 31
# Beyond this, moocore's directions miss so much of the volume that sampling within the boxes is closer.
DIRECTED_OBJECTIVES = 15
COMPARED_AT_ONCE = 2**22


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
    is_quick = len(front) <= effort**0.25 * EXACT_UP_TO.get(front.shape[1], EXACT_BEYOND)
    if is_quick and front.shape[1] <= MOOCORE_OBJECTIVES:
        return Hypervolume(float(moocore.hypervolume(front, ref=corner)), exact=True)
    # The estimate samples directions evenly, so it needs objectives of like size.
    span = corner - front.min(axis=0)
    samples = int(effort * np.clip(EFFORT / front.size, SAMPLES / 8, SAMPLES))
    if front.shape[1] > DIRECTED_OBJECTIVES:
        sides = (corner - front) / span
        share = _exact_union(sides) if is_quick else _sampled_union(sides, max(1, samples // 8))
        return Hypervolume(share * prod(span.tolist()), exact=is_quick)
    estimate = moocore.hv_approx((front - corner) / span, ref=np.zeros_like(corner), nsamples=samples)
    return Hypervolume(float(estimate * span.prod()), exact=False)


def _exact_union(sides: Costs) -> float:
    """The volume of boxes that share a corner, by inclusion and exclusion."""
    overlaps, signs = sides[:0], np.empty(0)
    for box in sides:
        overlaps, signs = np.vstack([overlaps, box, np.minimum(overlaps, box)]), np.hstack([signs, 1, -signs])
    return fsum(signs * overlaps.prod(axis=1))


def _sampled_union(sides: Costs, samples: int) -> float:
    """Karp and Luby's estimate: draw from each box by its volume, and share each draw among the boxes that hold it."""
    rng, volumes = np.random.default_rng(0), sides.prod(axis=1)
    if not volumes.any():
        return 0.0
    boxes = rng.choice(len(sides), samples, p=volumes / volumes.sum())
    draws = sides[boxes] * rng.random((samples, sides.shape[1]))
    parts = np.array_split(draws, 1 + samples * sides.size // COMPARED_AT_ONCE)
    holders = np.concatenate([(part[:, None] <= sides).all(axis=2).sum(axis=1) for part in parts])
    return float(volumes.sum() * np.mean(1 / holders))
