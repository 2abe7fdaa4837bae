"""Greedy hypervolume subset selection, with contributions estimated along rays (Deng and Zhang, 2019).

A ray starts at the reference point and ends where it leaves the dominated region. Up to a constant, the hypervolume is
the mean of the rays' lengths to the power of the number of objectives.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from archfront.evolution.arrays import Costs, Indexes
from archfront.evolution.pareto import normalised, split_fronts

RAYS_PER_OBJECTIVE, MAX_RAYS = 64, 1024
# This many rays at a time fit in the processor's cache.
CACHED_RAYS = 64
FIXED_POINT_SCALE = 2**30 // MAX_RAYS
# The reference point lies further out than the one that a run reports, since the known front can still grow.
REFERENCE = 1.3
# With more objectives, a ray's share of the volume underflows in float32.
MAX_FLOAT32_OBJECTIVES = 31

PerRay = NDArray[np.floating]
"""A length or a volume for each ray and point, [rays, points]."""


def greedy_hypervolume(costs: Costs, keep: int) -> Indexes:
    """Keep the fronts that fit, and fill up from the splitting front by largest hypervolume contribution."""
    accepted, split = split_fronts(costs, keep)
    if not len(split):
        return accepted
    # Dominated points add no volume, so those of a later front compete only with each other.
    rays = _fixed_rays(costs.shape[1])
    volumes = ray_volumes(ray_lengths(normalised(costs[split]), rays), costs.shape[1])
    return np.concatenate([accepted, split[greedy_picks(volumes, keep - len(accepted))]])


def ray_lengths(scaled: Costs, rays: NDArray[np.float32]) -> PerRay:
    """Return how far each ray runs in the region that each point of `scaled` [points, objectives] dominates."""
    margins = np.maximum(REFERENCE - scaled.T, 0).astype(np.float32, order="C")
    lengths = np.empty((rays.shape[1], len(scaled)), dtype=np.float32)
    for start in range(0, len(lengths), CACHED_RAYS):
        chunk = slice(start, start + CACHED_RAYS)
        np.einsum("od,op->odp", rays[:, chunk], margins).min(axis=0, out=lengths[chunk])
    return lengths


def ray_volumes(lengths: PerRay, objectives: int) -> PerRay:
    """Return each ray's share of the hypervolume. Dividing by the longest possible ray prevents overflow."""
    base = lengths / np.float32(REFERENCE * np.sqrt(objectives))
    volumes = base.copy() if objectives <= MAX_FLOAT32_OBJECTIVES else base.astype(np.float64)
    for _ in range(1, objectives):
        volumes *= base
    return volumes


def greedy_picks(volumes: PerRay, count: int) -> Indexes:
    """Pick the point that adds most hypervolume, `count` times, and return the indexes in that order.

    When no point adds any more, the picking starts afresh among the rest.
    """
    picks = _improving_picks(volumes, count)
    while len(picks) < min(count, volumes.shape[1]):
        remaining = np.delete(np.arange(volumes.shape[1]), picks)
        wanted = count - len(picks)
        improving = _improving_picks(volumes.take(remaining, axis=1), wanted)
        picks += (remaining[improving] if improving else remaining[:wanted]).tolist()
    return np.array(picks, dtype=np.intp)


def _improving_picks(excess: PerRay, count: int) -> list[int]:
    """Pick up to `count` points greedily, and stop when none adds to the volume."""
    # In integers, the contributions can be updated by subtraction without rounding drift.
    fixed = (excess / (excess.max() or 1) * FIXED_POINT_SCALE).astype(np.int32)
    gains = fixed.sum(axis=0, dtype=np.int32)
    picks: list[int] = []
    while len(picks) < count and gains[best := int(gains.argmax())]:
        picks.append(best)
        lengthened = fixed[:, best].nonzero()[0]
        block = fixed.take(lengthened, axis=0)
        taken = np.minimum(block, block[:, best, None])
        gains -= np.add.reduce(taken, dtype=np.int32)
        fixed[lengthened] = block - taken
    return picks


def random_rays(objectives: int, rng: np.random.Generator, count: int | None = None) -> NDArray[np.float32]:
    """Return random unit vectors in the positive orthant, as their components' reciprocals, [objectives, rays]."""
    count = count or min(RAYS_PER_OBJECTIVE * objectives, MAX_RAYS)
    vectors = np.abs(rng.standard_normal((objectives, count)))
    return (np.linalg.norm(vectors, axis=0) / vectors).astype(np.float32)


@cache
def _fixed_rays(objectives: int) -> NDArray[np.float32]:
    return random_rays(objectives, np.random.default_rng(0))
