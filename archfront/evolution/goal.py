"""The directions and constraints of a search, and batches of evaluated points. Signs are flipped only here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.evolution.arrays import Costs, Genes, Indexes, Values


class Batch(NamedTuple):
    """Evaluated points, with one row for each in every array."""

    genes: Genes
    values: Values
    costs: Costs
    violation: NDArray[np.float64]
    """Total constraint violation, [points]: 0 for a feasible point, and infinite for a failed evaluation."""

    def take(self, rows: Indexes) -> "Batch":
        return Batch(*(part[rows] for part in self))

    def latest(self) -> "Batch":
        """Return the batch with only the last row of each point that was evaluated more than once."""
        last = {row.tobytes(): index for index, row in enumerate(self.genes)}
        return self if len(last) == len(self.genes) else self.take(np.array(list(last.values())))


def concatenated(batches: Sequence[Batch]) -> Batch:
    """Concatenate batches into one."""
    return Batch(*map(np.concatenate, zip(*batches, strict=True)))


@dataclass(frozen=True)
class Goal:
    """The direction of each objective, and the bounds that a feasible point's values must keep."""

    signs: Sequence[int]
    """1 to minimise and -1 to maximise, for each objective. The objectives are the first columns of the values."""
    lowest: Sequence[float] | float = -np.inf
    """The lower bound of each column. `highest` holds the upper bounds."""
    highest: Sequence[float] | float = np.inf

    def costs(self, values: Values) -> Costs:
        """Return the objectives' columns, signed so that each is minimised."""
        return values[..., : len(self.signs)] * self.signs

    def column_signs(self, columns: int) -> NDArray[np.int64]:
        """Return a sign for each of `columns` columns: the objectives' signs, and 1 for the rest."""
        return np.pad(self.signs, (0, columns - len(self.signs)), constant_values=1)

    def violation(self, values: Values) -> NDArray[np.float64]:
        """Return each point's total constraint violation. Each excess is relative to its bound, so units cancel."""
        total = np.zeros(len(values))
        for limits, side in ((np.asarray(self.lowest), -1), (np.asarray(self.highest), 1)):
            scales = np.where(np.isfinite(limits) & (limits != 0), np.abs(limits), 1)
            total += (np.maximum(side * (values - limits), 0) / scales).sum(axis=1)
        return np.where(np.isnan(total), np.inf, total)

    def batch(self, genes: Genes, values: Values) -> Batch:
        """Return evaluated points with their costs and constraint violations."""
        return Batch(genes, values, self.costs(values), self.violation(values))
