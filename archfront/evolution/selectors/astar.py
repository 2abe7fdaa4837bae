"""The A*-style selector of Chenreddy and Feuer (2022). docs/methods.md gives each step."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from archfront.evolution.arrays import Costs, Indexes
from archfront.evolution.pareto import split_fronts, unit_scaled

Diversity = Literal["farthest", "nearest"]


@dataclass(frozen=True)
class AStar:
    """Keeps the points with the least distance to the ideal plus `alpha` times the distance to those kept."""

    alpha: float = 1.0
    p: float | None = None
    diversity: Diversity = "farthest"
    greedy: bool = False

    def __call__(self, costs: Costs, keep: int) -> Indexes:
        whole, split = split_fronts(costs, keep)
        if not len(split):
            return whole
        scaled = unit_scaled(costs[np.concatenate([whole, split])])
        kept, candidates = scaled[: len(whole)], scaled[len(whole) :]
        p = self.p or costs.shape[1]
        combine = np.maximum if self.diversity == "farthest" else np.minimum

        def distance_to(point: Costs | float) -> NDArray[np.float64]:
            return _norm(np.abs(candidates - point), p)

        to_ideal = distance_to(0)
        picks = [] if len(whole) else [int(to_ideal.argmin())]
        to_kept = combine.reduce([distance_to(point) for point in (*kept, *candidates[picks])])
        while wanted := keep - len(whole) - len(picks):
            left = np.delete(np.arange(len(split)), picks)
            score = _relative(to_ideal[left]) + self.alpha * _relative(to_kept[left])
            picks += left[np.argsort(score, kind="stable")[: 1 if self.greedy else wanted]].tolist()
            to_kept = combine(to_kept, distance_to(candidates[picks[-1]]))
        return np.concatenate([whole, split[picks]])


def _norm(gaps: Costs, p: float) -> NDArray[np.float64]:
    # Dividing by the largest gap first keeps a large p from underflowing.
    largest = gaps.max(axis=1)
    return largest * np.linalg.norm(gaps / np.where(largest > 0, largest, 1)[:, None], ord=p, axis=1)


def _relative(distances: NDArray[np.float64]) -> NDArray[np.float64]:
    return distances / (distances.max() or 1)
