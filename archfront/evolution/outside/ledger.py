"""A problem as an outside algorithm sees it: numbers in, scaled costs out, and only new points are charged."""

from collections.abc import Callable
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from archfront.evolution.arrays import Costs, Genes, Indexes, Values
from archfront.evolution.goal import Batch
from archfront.evolution.loop import candidates_near
from archfront.evolution.variation import Variation

# An algorithm that has converged would otherwise never spend its budget.
PATIENCE = 2
# Far beyond the scale, and still finite, since algorithms do arithmetic with it.
WORST = 1e3


class Ledger:
    def __init__(
        self,
        variation: Variation,
        evaluate: Callable[[Genes], Batch],
        on_scale: Callable[[Values], Costs],
        objectives: int,
        budget: int,
        seed: int,
        *,
        has_limits: bool,
    ) -> None:
        self.variation, self.evaluate, self.on_scale = variation, evaluate, on_scale
        self.objectives, self.budget, self.seed, self.has_limits = objectives, budget, seed, has_limits
        self.rng = np.random.default_rng([seed, 1])
        self.batches: list[Batch] = []
        self.rows: dict[bytes, int] = {}
        # The last row stands for a point that the budget no longer covered.
        self.costs, self.violation = np.full((budget + 1, objectives), WORST), np.full(budget + 1, WORST)
        self.repeats = 0

    @property
    def is_spent(self) -> bool:
        return len(self.rows) >= self.budget

    def admit(self, points: Values) -> Values:
        """The points, with a new neighbour in place of each that repeats a known one once too often in a row."""
        admitted = np.array(points, dtype=float)
        coming: set[bytes] = set()
        for index, genes in enumerate(self.variation.decode(points)):
            is_known = genes.tobytes() in self.rows or genes.tobytes() in coming
            self.repeats = self.repeats + 1 if is_known else 0
            if self.repeats > PATIENCE and (neighbour := self.neighbour(genes, coming)) is not None:
                genes, admitted[index] = neighbour, self.variation.encode(neighbour[None])[0]
                self.repeats = 0
            coming.add(genes.tobytes())
        return admitted

    def neighbour(self, genes: Genes, coming: set[bytes]) -> Genes | None:
        """If there is none, then every point is known or coming, and the budget shrinks to that."""
        for row in chain.from_iterable(candidates_near(self.variation, genes[None], 4, self.rng)):
            if row.tobytes() not in self.rows and row.tobytes() not in coming:
                return row
        self.budget = min(self.budget, len(self.rows.keys() | coming))
        return None

    def answer(self, points: Values) -> tuple[Costs, NDArray[np.float64]]:
        """Costs and violations. A failed point has the worst of both."""
        genes = self.variation.decode(points)
        fresh = {row.tobytes(): row for row in genes if row.tobytes() not in self.rows}
        if keys := list(fresh)[: self.budget - len(self.rows)]:
            self.batches.append(batch := self.evaluate(np.array([fresh[key] for key in keys])))
            rows = len(self.rows) + np.arange(len(keys))
            self.rows.update(zip(keys, rows.tolist(), strict=True))
            sound = np.isfinite(batch.violation)
            self.costs[rows[sound]] = self.on_scale(batch.values[sound])
            self.violation[rows[sound]] = batch.violation[sound]
        rows = self.rows_of(genes)
        return self.costs[rows], self.violation[rows]

    def rows_of(self, genes: Genes) -> Indexes:
        """Their places among the trials, or -1."""
        return np.array([self.rows.get(row.tobytes(), -1) for row in genes], dtype=np.intp)
