"""Greedy selection by hypervolume gain, estimated along directions (Deng and Zhang, 2019).

From the reference point, a ray in each direction ends where it leaves what the points dominate. The
hypervolume is the mean of the rays' lengths to the power of the number of objectives, up to a constant.
"""

import numpy as np
from numpy.typing import NDArray

from archfront.evolution.arrays import Costs, Indexes
from archfront.evolution.pareto import non_dominated, split_fronts

DIRECTIONS = 1024
# Further out than a run's own, since the front that is known so far has room to grow.
REFERENCE = 1.3

Reach = NDArray[np.float32]
"""[points, directions]: each ray's share of the volume that one point dominates."""


def greedy_hypervolume(costs: Costs, keep: int) -> Indexes:
    whole, split = split_fronts(costs, keep)
    if not len(split):
        return whole
    # Dominated points add no volume, so those of a later front compete only with each other.
    rays = directions(costs.shape[1], np.random.default_rng(0))
    volumes = reach(front_scaled(costs[split], costs[split]), rays)
    return np.concatenate([whole, split[greedy_picks(volumes, keep - len(whole))]])


def front_scaled(costs: Costs, among: Costs) -> Costs:
    """On the scale from the ideal to the nadir of the front of `among`."""
    front = among[non_dominated(among)]
    span = np.ptp(front, axis=0)
    span = np.where(span > 0, span, np.ptp(among, axis=0))
    return (costs - front.min(axis=0)) / np.where(span > 0, span, 1)


def reach(scaled: Costs, rays: NDArray[np.float32]) -> Reach:
    room = np.maximum(REFERENCE - scaled, 0).astype(np.float32)
    lengths = np.outer(room[:, 0], rays[0])
    for objective in range(1, scaled.shape[1]):
        np.minimum(lengths, np.outer(room[:, objective], rays[objective]), out=lengths)
    # Dividing by the longest possible ray keeps the power within float32.
    lengths /= np.float32(REFERENCE * np.sqrt(scaled.shape[1]))
    volumes = lengths.copy()
    for _ in range(1, scaled.shape[1]):
        volumes *= lengths
    return volumes


def greedy_picks(volumes: Reach, count: int, covered: Reach | None = None) -> Indexes:
    """Pick the point that adds most, `count` times. When none adds anything, begin again with the rest."""
    left = np.ones(len(volumes), dtype=bool)
    covered = np.zeros_like(volumes[0]) if covered is None else covered.copy()
    bounds = np.maximum(volumes - covered, 0).sum(axis=1)
    picks: list[int] = []
    while len(picks) < min(count, len(volumes)):
        # Gains only shrink, so a stale one is an upper bound and only the leader needs checking.
        best = int(bounds.argmax())
        gain = np.maximum(volumes[best] - covered, 0).sum()
        if gain < bounds[best]:
            stale = np.flatnonzero(bounds > gain)
            bounds[stale] = np.maximum(volumes[stale] - covered, 0).sum(axis=1)
        elif gain <= 0 and covered.any():
            covered[:] = 0
            bounds = np.where(left, volumes.sum(axis=1), -1)
        else:
            picks.append(best)
            left[best], bounds[best] = False, -1
            np.maximum(covered, volumes[best], out=covered)
    return np.array(picks, dtype=np.intp)


def directions(objectives: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """[objectives, directions]: 1 over each component of unit vectors spread over the positive orthant."""
    vectors = np.abs(rng.standard_normal((objectives, DIRECTIONS)))
    return (np.linalg.norm(vectors, axis=0) / vectors).astype(np.float32)
