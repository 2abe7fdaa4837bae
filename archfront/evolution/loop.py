"""The one search loop: propose, drop what is known, evaluate, select."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.evolution.arrays import Costs, Genes, Indexes
from archfront.evolution.selectors import Selector
from archfront.evolution.variation import Variation

BOLDNESS = (1, 1, 2, 2, 4, 8)


class Batch(NamedTuple):
    genes: Genes
    costs: Costs
    violation: NDArray[np.float64]
    """How far each point breaks the constraints: 0 if it is feasible, infinite if it failed."""

    def take(self, rows: Indexes) -> "Batch":
        return Batch(self.genes[rows], self.costs[rows], self.violation[rows])


def joined(batches: Sequence[Batch]) -> Batch:
    return Batch(*map(np.concatenate, zip(*batches, strict=True)))


Evaluate = Callable[[Genes, int], Batch]
"""From the genes of new points, and the number of their generation, to their batch."""


class Search:
    """A search's state. It follows from the seed and the batches absorbed, so it is never stored."""

    def __init__(
        self, variation: Variation, selector: Selector, population: int, seed: int, starts: Genes | None = None
    ) -> None:
        self.variation, self.selector, self.size, self.seed = variation, selector, population, seed
        self.starts = starts
        self.generation = 0
        self.known: set[bytes] = set()
        self.population: Batch | None = None

    def run(self, evaluate: Evaluate, budget: int, history: Sequence[Batch] = ()) -> Iterator[Batch]:
        """Yield each generation until `budget` distinct points are known, or there are no more.

        `history` holds the generations of an earlier run, whose last may be unfinished.
        """
        for batch in history[:-1]:
            self.absorb(batch)
        begun = list(history[-1:])
        while begun or len(self.known) < budget:
            done = {row.tobytes() for batch in begun for row in batch.genes}
            room = max(0, min(self.size, budget - len(self.known)) - len(done))
            if fresh := [row for row in self.propose() if row.tobytes() not in done][:room]:
                begun.append(evaluate(np.array(fresh), self.generation))
            if not begun:
                return
            batch, begun = joined(begun), []
            self.absorb(batch)
            yield batch

    def propose(self) -> list[Genes]:
        """A generation of distinct points that are not yet known. It is short only when none are left."""
        fresh: dict[bytes, Genes] = {}
        for candidates in self._candidates(np.random.default_rng([self.seed, self.generation])):
            for row in candidates:
                if (key := row.tobytes()) not in self.known:
                    fresh[key] = row
                    if len(fresh) == self.size:
                        return list(fresh.values())
        return list(fresh.values())

    def absorb(self, batch: Batch) -> None:
        self.known.update(row.tobytes() for row in batch.genes)
        pool = batch if self.population is None else joined([self.population, batch])
        self.population = pool.take(self._survivors(pool))
        self.generation += 1

    def _candidates(self, rng: np.random.Generator) -> Iterator[Genes]:
        if self.population is not None:
            for boldness in BOLDNESS:
                yield self.variation.offspring(self.population.genes, 2 * self.size, rng, boldness)
        elif self.starts is not None:
            yield self.starts
        for _ in BOLDNESS:
            yield self.variation.sample(2 * self.size, rng)
        if (everything := self.variation.everything()) is not None:
            yield rng.permutation(everything)

    def _survivors(self, pool: Batch) -> Indexes:
        """The selector's choice among the feasible points. If those are too few, the nearest misses fill up."""
        feasible = np.flatnonzero(pool.violation == 0)
        if len(feasible) < self.size:
            return np.argsort(pool.violation, kind="stable")[: self.size]
        return feasible[self.selector(pool.costs[feasible], self.size)]
