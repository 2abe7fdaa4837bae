"""Greedy selection by hypervolume gain, estimated along directions (Deng and Zhang, 2019).

From the reference point, a ray in each direction ends where it leaves what the points dominate. The
hypervolume is the mean of the rays' lengths to the power of the number of objectives, up to a constant.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from archfront.evolution.arrays import Costs, Indexes
from archfront.evolution.pareto import split_fronts, unit_scaled

DIRECTIONS_EACH, MAX_DIRECTIONS = 64, 1024
# So many rays at a time stay in the processor's cache.
CACHED_RAYS = 64
STEPS = 2**30 // MAX_DIRECTIONS
# Further out than a run's own, since the front that is known so far has room to grow.
REFERENCE = 1.3
# With more objectives, a ray's share of the volume underflows in float32.
FLOAT32_OBJECTIVES = 31

Reach = NDArray[np.floating]
"""[directions, points]: how far each ray runs within what one point dominates."""


def greedy_hypervolume(costs: Costs, keep: int) -> Indexes:
    whole, split = split_fronts(costs, keep)
    if not len(split):
        return whole
    # Dominated points add no volume, so those of a later front compete only with each other.
    rays = _fixed_directions(costs.shape[1])
    volumes = volumes_of(reach(unit_scaled(costs[split]), rays), costs.shape[1])
    return np.concatenate([whole, split[greedy_picks(volumes, keep - len(whole))]])


def front_scaled(costs: Costs, front: Costs) -> Costs:
    """On the scale from the ideal to the nadir of `front`."""
    span = np.ptp(front, axis=0)
    return (costs - front.min(axis=0)) / np.where(span > 0, span, 1)


def reach(scaled: Costs, rays: NDArray[np.float32]) -> Reach:
    room = np.maximum(REFERENCE - scaled.T, 0).astype(np.float32, order="C")
    lengths = np.empty((rays.shape[1], len(scaled)), dtype=np.float32)
    for start in range(0, len(lengths), CACHED_RAYS):
        some = slice(start, start + CACHED_RAYS)
        np.einsum("od,op->odp", rays[:, some], room).min(axis=0, out=lengths[some])
    return lengths


def volumes_of(lengths: Reach, objectives: int) -> Reach:
    """Each ray's share of the volume. Dividing by the longest possible ray keeps the power from overflowing."""
    base = lengths / np.float32(REFERENCE * np.sqrt(objectives))
    volumes = base.copy() if objectives <= FLOAT32_OBJECTIVES else base.astype(np.float64)
    for _ in range(1, objectives):
        volumes *= base
    return volumes


def greedy_picks(volumes: Reach, count: int, covered: Reach | float = 0) -> Indexes:
    """Pick the point that adds most, `count` times. When none adds anything, begin again with the rest."""
    picks = _gainful_picks(np.maximum(volumes - covered, np.float32(0)), count)
    while len(picks) < min(count, volumes.shape[1]):
        left = np.delete(np.arange(volumes.shape[1]), picks)
        wanted = count - len(picks)
        picks += left[_gainful_picks(volumes.take(left, axis=1), wanted) or slice(wanted)].tolist()
    return np.array(picks, dtype=np.intp)


def _gainful_picks(excess: Reach, count: int) -> list[int]:
    # In whole numbers, gains can be kept up to date by subtraction without any drift.
    steps = (excess / (excess.max() or 1) * STEPS).astype(np.int32)
    gains = steps.sum(axis=0, dtype=np.int32)
    picks: list[int] = []
    while len(picks) < count and gains[best := int(gains.argmax())]:
        picks.append(best)
        lengthened = steps[:, best].nonzero()[0]
        block = steps.take(lengthened, axis=0)
        taken = np.minimum(block, block[:, best, None])
        gains -= np.add.reduce(taken, dtype=np.int32)
        steps[lengthened] = block - taken
    return picks


def directions(objectives: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """[objectives, directions]: 1 over each component of unit vectors spread over the positive orthant."""
    vectors = np.abs(rng.standard_normal((objectives, min(DIRECTIONS_EACH * objectives, MAX_DIRECTIONS))))
    return (np.linalg.norm(vectors, axis=0) / vectors).astype(np.float32)


@cache
def _fixed_directions(objectives: int) -> NDArray[np.float32]:
    return directions(objectives, np.random.default_rng(0))
