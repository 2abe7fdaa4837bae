"""The generational loop of every search: propose offspring, drop duplicates, evaluate, select."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Protocol

import numpy as np

from archfront.evolution.arrays import Genes, Indexes
from archfront.evolution.goal import Batch, concatenated
from archfront.evolution.selectors.catalogue import Selector
from archfront.evolution.variation import Variation

# Each is tried in turn while the offspring are duplicates of known points.
MUTATION_SCALES = (1, 1, 2, 2, 4, 8)

Evaluate = Callable[[Genes, int], Batch]
"""A function from new points' genes and their generation to a batch, which may also re-evaluate known points."""


class Preselector(Protocol):
    """Surrogate-assisted pre-selection: a model that chooses which candidates are worth evaluating."""

    def update(self, batch: Batch) -> None:
        """Add an evaluated generation to the model's data."""

    def batch_size(self, search: "Search") -> int:
        """Return how many points to evaluate before the next update."""

    def preselect(self, search: "Search", rng: np.random.Generator) -> Genes:
        """Return the points to evaluate next, the most promising first. The search adds more if these are too few."""


class Search:
    """A (μ + λ) evolutionary search that evaluates each point once.

    Its state follows from the seed and the batches that it has absorbed, so it is replayed and never stored.

    Args:
        variation: The sampling, crossover and mutation operators.
        selector: The environmental selection.
        population: The population's size, μ.
        seed: The seed of all variation.
        initial_points: Points that come before random ones in the initial population.
        preselector: The pre-selection of offspring. Without one, offspring are evaluated as they come.
        initial_size: The size of the first generation, in place of the pre-selector's or the population's.
    """

    def __init__(
        self,
        variation: Variation,
        selector: Selector,
        population: int,
        seed: int,
        initial_points: Genes | None = None,
        preselector: Preselector | None = None,
        initial_size: int | None = None,
    ) -> None:
        self.variation, self.selector, self.size, self.seed = variation, selector, population, seed
        self.initial_points, self.preselector, self.initial_size = initial_points, preselector, initial_size
        self.generation = 0
        self.known: set[bytes] = set()
        self.population: Batch | None = None

    @property
    def generation_size(self) -> int:
        """The number of points to evaluate in the next generation."""
        if self.initial_size and not self.generation:
            return self.initial_size
        return self.preselector.batch_size(self) if self.preselector else self.size

    def run(self, evaluate: Evaluate, budget: int, history: Sequence[Batch] = ()) -> Iterator[Batch]:
        """Yield each generation until `budget` distinct points are known, or the space is exhausted.

        `history` holds the generations of an earlier run, the last of which may be unfinished.
        """
        for batch in history[:-1]:
            self.absorb(batch)
        pending = list(history[-1:])
        while pending or len(self.known) < budget:
            done = {row.tobytes() for batch in pending for row in batch.genes} - self.known
            remaining = min(self.generation_size, budget - len(self.known)) - len(done)
            if remaining > 0:
                new = [row for row in self.propose() if row.tobytes() not in done][:remaining]
                if new:
                    pending.append(evaluate(np.array(new), self.generation))
            if not pending:
                return
            batch, pending = concatenated(pending).latest(), []
            self.absorb(batch)
            yield batch

    def propose(self) -> list[Genes]:
        """Return the next generation's distinct, unevaluated points. It is short only when none are left."""
        rng = np.random.default_rng([self.seed, self.generation])
        preselected = (
            [self.preselector.preselect(self, rng)] if self.preselector and self.population is not None else []
        )
        return self.unknown(chain(preselected, self.candidates(self.size, rng)), self.generation_size)

    def absorb(self, batch: Batch) -> None:
        """Record an evaluated generation, and select the next population from it and the present one."""
        self.known.update(row.tobytes() for row in batch.genes)
        pool = batch if self.population is None else concatenated([self.population, batch]).latest()
        self.population = pool.take(survivors(pool, self.selector, self.size))
        self.generation += 1
        if self.preselector:
            self.preselector.update(batch)

    def unknown(self, batches: Iterable[Genes], count: int) -> list[Genes]:
        """Return the first `count` distinct points in `batches` that have not been evaluated."""
        new: dict[bytes, Genes] = {}
        for row in chain.from_iterable(batches):
            if (key := row.tobytes()) not in self.known:
                new[key] = row
                if len(new) == count:
                    break
        return list(new.values())

    def candidates(self, count: int, rng: np.random.Generator) -> Iterator[Genes]:
        """Yield the initial points if there is no population yet, and then the batches of `candidates_near`."""
        if self.population is None and self.initial_points is not None:
            yield self.initial_points
        parents = None if self.population is None else self.population.genes
        yield from candidates_near(self.variation, parents, count, rng)


def candidates_near(
    variation: Variation, parents: Genes | None, count: int, rng: np.random.Generator
) -> Iterator[Genes]:
    """Yield batches ever further from `parents`: offspring, random points, then the whole space if it is small."""
    if parents is not None:
        for scale in MUTATION_SCALES:
            yield variation.offspring(parents, 2 * count, rng, scale)
    for _ in MUTATION_SCALES:
        yield variation.sample(2 * count, rng)
    if (everything := variation.all_points()) is not None:
        yield rng.permutation(everything)


def survivors(pool: Batch, selector: Selector, keep: int) -> Indexes:
    """Return the rows that environmental selection keeps, with feasible points first.

    The selector chooses among the feasible points. If there are fewer than `keep`, the least violations fill the rest.
    """
    feasible = np.flatnonzero(pool.violation == 0)
    if len(feasible) < keep:
        return np.argsort(pool.violation, kind="stable")[:keep]
    return feasible[selector(pool.costs[feasible], keep)]
