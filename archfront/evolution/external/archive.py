"""The evaluation archive through which an external algorithm sees a problem."""

from collections.abc import Callable
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from archfront.evolution.arrays import Costs, Genes, Indexes, Values
from archfront.evolution.goal import Batch
from archfront.evolution.loop import candidates_near
from archfront.evolution.variation import Variation

# Known points in a row before one is replaced. A converged algorithm would otherwise never spend its budget.
MAX_REPEATS = 2
# The cost and violation of a failed point. It is finite, since algorithms do arithmetic with it.
PENALTY = 1e3


class EvaluationArchive:
    """A cache of evaluations that takes encoded points, returns normalised costs, and charges only for new points."""

    def __init__(
        self,
        variation: Variation,
        evaluate: Callable[[Genes], Batch],
        normalise: Callable[[Values], Costs],
        objectives: int,
        budget: int,
        seed: int,
        *,
        has_limits: bool,
    ) -> None:
        self.variation, self.evaluate, self.normalise = variation, evaluate, normalise
        self.objectives, self.budget, self.seed, self.has_limits = objectives, budget, seed, has_limits
        self.rng = np.random.default_rng([seed, 1])
        self.batches: list[Batch] = []
        self.rows: dict[bytes, int] = {}
        # The last row stands for a point that was proposed after the budget ran out.
        self.costs, self.violation = np.full((budget + 1, objectives), PENALTY), np.full(budget + 1, PENALTY)
        self.repeats = 0

    @property
    def is_exhausted(self) -> bool:
        """Whether the budget of evaluations is spent."""
        return len(self.rows) >= self.budget

    def replace_repeats(self, points: Values) -> Values:
        """Return `points`, with an unevaluated neighbour in place of any after `MAX_REPEATS` known ones in a row."""
        replaced = np.array(points, dtype=float)
        pending: set[bytes] = set()
        for index, genes in enumerate(self.variation.decode(points)):
            is_known = genes.tobytes() in self.rows or genes.tobytes() in pending
            self.repeats = self.repeats + 1 if is_known else 0
            if self.repeats > MAX_REPEATS and (neighbour := self.new_neighbour(genes, pending)) is not None:
                genes, replaced[index] = neighbour, self.variation.encode(neighbour[None])[0]
                self.repeats = 0
            pending.add(genes.tobytes())
        return replaced

    def new_neighbour(self, genes: Genes, pending: set[bytes]) -> Genes | None:
        """Return a point near `genes` that is neither evaluated nor `pending`.

        If there is none, the space is exhausted: the budget shrinks to its size, and the result is None.
        """
        for row in chain.from_iterable(candidates_near(self.variation, genes[None], 4, self.rng)):
            if row.tobytes() not in self.rows and row.tobytes() not in pending:
                return row
        self.budget = min(self.budget, len(self.rows.keys() | pending))
        return None

    def lookup(self, points: Values) -> tuple[Costs, NDArray[np.float64]]:
        """Return costs [points, objectives] and violations [points], evaluating new points while the budget lasts.

        A point that failed, or that the budget did not cover, gets `PENALTY` for both.
        """
        genes = self.variation.decode(points)
        new = {row.tobytes(): row for row in genes if row.tobytes() not in self.rows}
        if keys := list(new)[: self.budget - len(self.rows)]:
            self.batches.append(batch := self.evaluate(np.array([new[key] for key in keys])))
            rows = len(self.rows) + np.arange(len(keys))
            self.rows.update(zip(keys, rows.tolist(), strict=True))
            succeeded = np.isfinite(batch.violation)
            self.costs[rows[succeeded]] = self.normalise(batch.values[succeeded])
            self.violation[rows[succeeded]] = batch.violation[succeeded]
        rows = self.rows_of(genes)
        return self.costs[rows], self.violation[rows]

    def rows_of(self, genes: Genes) -> Indexes:
        """Return each point's index in the order of evaluation, or -1 if it has not been evaluated."""
        return np.array([self.rows.get(row.tobytes(), -1) for row in genes], dtype=np.intp)
