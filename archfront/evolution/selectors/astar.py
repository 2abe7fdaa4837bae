"""The A*-style selector of Chenreddy and Feuer (2022). docs/methods.md gives each step."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from archfront.evolution.arrays import Costs, Indexes
from archfront.evolution.pareto import normalised, split_fronts

Diversity = Literal["farthest", "nearest"]


@dataclass(frozen=True)
class AStar:
    """Keep the points with the least distance to the ideal point plus `alpha` times the distance to those kept.

    Fronts that fit are kept entirely, so the score decides only within the splitting front.
    """

    alpha: float = 1.0
    p: float | None = None
    """The order of the norm. The default is the number of objectives."""
    diversity: Diversity = "farthest"
    """Which kept point a candidate's distance is measured to."""
    greedy: bool = False
    """Whether to update the scores after each pick, in place of ranking once."""

    def __call__(self, costs: Costs, keep: int) -> Indexes:
        accepted, split = split_fronts(costs, keep)
        if not len(split):
            return accepted
        scaled = normalised(costs[np.concatenate([accepted, split])])
        kept, candidates = scaled[: len(accepted)], scaled[len(accepted) :]
        p = self.p or costs.shape[1]
        combine = np.maximum if self.diversity == "farthest" else np.minimum

        def distance_to(point: Costs | float) -> NDArray[np.float64]:
            return _norm(np.abs(candidates - point), p)

        to_ideal = distance_to(0)
        picks = [] if len(accepted) else [int(to_ideal.argmin())]
        to_kept = combine.reduce([distance_to(point) for point in (*kept, *candidates[picks])])
        while wanted := keep - len(accepted) - len(picks):
            remaining = np.delete(np.arange(len(split)), picks)
            score = _relative(to_ideal[remaining]) + self.alpha * _relative(to_kept[remaining])
            picks += remaining[np.argsort(score, kind="stable")[: 1 if self.greedy else wanted]].tolist()
            to_kept = combine(to_kept, distance_to(candidates[picks[-1]]))
        return np.concatenate([accepted, split[picks]])


def _norm(gaps: Costs, p: float) -> NDArray[np.float64]:
    # Dividing by the largest gap first keeps a large p from underflowing.
    largest = gaps.max(axis=1)
    return largest * np.linalg.norm(gaps / np.where(largest > 0, largest, 1)[:, None], ord=p, axis=1)


def _relative(distances: NDArray[np.float64]) -> NDArray[np.float64]:
    return distances / (distances.max() or 1)
