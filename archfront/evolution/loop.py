"""The one search loop: propose, drop what is known, evaluate, select."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Protocol

import numpy as np

from archfront.evolution.arrays import Genes, Indexes
from archfront.evolution.goal import Batch, joined
from archfront.evolution.selectors.catalogue import Selector
from archfront.evolution.variation import Variation

BOLDNESS = (1, 1, 2, 2, 4, 8)

Evaluate = Callable[[Genes, int], Batch]
"""From the genes of new points, and their generation, to their batch. It may measure known points again."""


class Screen(Protocol):
    """Stands in front of the evaluation, and says which proposals are worth it."""

    def learn(self, batch: Batch) -> None: ...

    def pace(self, search: "Search") -> int:
        """How many points to evaluate before it learns again."""

    def promising(self, search: "Search", rng: np.random.Generator) -> Genes:
        """Points to evaluate next, the best first."""


class Search:
    """A search's state. It follows from the seed and the batches absorbed, so it is never stored."""

    def __init__(
        self,
        variation: Variation,
        selector: Selector,
        population: int,
        seed: int,
        starts: Genes | None = None,
        screen: Screen | None = None,
        opening: int | None = None,
    ) -> None:
        """`opening` is the size of the first generation, where it is not the population's."""
        self.variation, self.selector, self.size, self.seed = variation, selector, population, seed
        self.starts, self.screen, self.opening = starts, screen, opening
        self.generation = 0
        self.known: set[bytes] = set()
        self.population: Batch | None = None

    @property
    def generation_size(self) -> int:
        if self.opening and not self.generation:
            return self.opening
        return self.screen.pace(self) if self.screen else self.size

    def run(self, evaluate: Evaluate, budget: int, history: Sequence[Batch] = ()) -> Iterator[Batch]:
        """Yield each generation until `budget` distinct points are known, or there are no more.

        `history` holds the generations of an earlier run, whose last may be unfinished.
        """
        for batch in history[:-1]:
            self.absorb(batch)
        begun = list(history[-1:])
        while begun or len(self.known) < budget:
            done = {row.tobytes() for batch in begun for row in batch.genes} - self.known
            room = min(self.generation_size, budget - len(self.known)) - len(done)
            if room > 0 and (fresh := [row for row in self.propose() if row.tobytes() not in done][:room]):
                begun.append(evaluate(np.array(fresh), self.generation))
            if not begun:
                return
            batch, begun = joined(begun).latest(), []
            self.absorb(batch)
            yield batch

    def propose(self) -> list[Genes]:
        """A generation of distinct points that are not yet known. It is short only when none are left."""
        rng = np.random.default_rng([self.seed, self.generation])
        screened = [self.screen.promising(self, rng)] if self.screen and self.population is not None else []
        return self.unknown(chain(screened, self.candidates(self.size, rng)), self.generation_size)

    def absorb(self, batch: Batch) -> None:
        self.known.update(row.tobytes() for row in batch.genes)
        pool = batch if self.population is None else joined([self.population, batch]).latest()
        self.population = pool.take(survivors(pool, self.selector, self.size))
        self.generation += 1
        if self.screen:
            self.screen.learn(batch)

    def unknown(self, batches: Iterable[Genes], count: int) -> list[Genes]:
        """The first `count` distinct points that are not yet known."""
        fresh: dict[bytes, Genes] = {}
        for row in chain.from_iterable(batches):
            if (key := row.tobytes()) not in self.known:
                fresh[key] = row
                if len(fresh) == count:
                    break
        return list(fresh.values())

    def candidates(self, count: int, rng: np.random.Generator) -> Iterator[Genes]:
        """Batches that stray ever further from the population."""
        if self.population is None and self.starts is not None:
            yield self.starts
        parents = None if self.population is None else self.population.genes
        yield from candidates_near(self.variation, parents, count, rng)


def candidates_near(
    variation: Variation, parents: Genes | None, count: int, rng: np.random.Generator
) -> Iterator[Genes]:
    if parents is not None:
        for boldness in BOLDNESS:
            yield variation.offspring(parents, 2 * count, rng, boldness)
    for _ in BOLDNESS:
        yield variation.sample(2 * count, rng)
    if (everything := variation.everything()) is not None:
        yield rng.permutation(everything)


def survivors(pool: Batch, selector: Selector, keep: int) -> Indexes:
    """The selector's choice among the feasible points. If those are too few, the nearest misses fill up."""
    feasible = np.flatnonzero(pool.violation == 0)
    if len(feasible) < keep:
        return np.argsort(pool.violation, kind="stable")[:keep]
    return feasible[selector(pool.costs[feasible], keep)]
