"""What a search wants, and batches of points judged by it. Signs are flipped here and nowhere else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.evolution.arrays import Costs, Genes, Indexes, Values


class Batch(NamedTuple):
    genes: Genes
    values: Values
    costs: Costs
    violation: NDArray[np.float64]
    """How far each point breaks the constraints: 0 if it is feasible, infinite if it failed."""

    def take(self, rows: Indexes) -> "Batch":
        return Batch(*(part[rows] for part in self))

    def latest(self) -> "Batch":
        """Without the earlier rows of points that were measured again."""
        last = {row.tobytes(): index for index, row in enumerate(self.genes)}
        return self if len(last) == len(self.genes) else self.take(np.array(list(last.values())))


def joined(batches: Sequence[Batch]) -> Batch:
    return Batch(*map(np.concatenate, zip(*batches, strict=True)))


@dataclass(frozen=True)
class Goal:
    signs: Sequence[int]
    """For the first columns of the values, which are the objectives: 1 to minimise, -1 to maximise."""
    lowest: Sequence[float] | float = -np.inf
    highest: Sequence[float] | float = np.inf

    def costs(self, values: Values) -> Costs:
        return values[..., : len(self.signs)] * self.signs

    def violation(self, values: Values) -> NDArray[np.float64]:
        """Each limit's excess is taken as a share of that limit, so that units do not matter."""
        total = np.zeros(len(values))
        for limits, side in ((np.asarray(self.lowest), -1), (np.asarray(self.highest), 1)):
            sizes = np.where(np.isfinite(limits) & (limits != 0), np.abs(limits), 1)
            total += (np.maximum(side * (values - limits), 0) / sizes).sum(axis=1)
        return np.where(np.isnan(total), np.inf, total)

    def batch(self, genes: Genes, values: Values) -> Batch:
        return Batch(genes, values, self.costs(values), self.violation(values))
