"""Variation operators: sampling, crossover and mutation."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import Protocol

import numpy as np

from archfront.evolution.arrays import Costs, Genes, Values
from archfront.evolution.pareto import normalised

CROSSOVER_RATE = 0.9
MATE_CANDIDATES = 12
MAX_ENUMERATED = 200_000


class Variation(Protocol):
    """The operators and encodings that a search needs of its decision space."""

    is_categorical: bool
    bounds: tuple[Values, Values]
    """The lower and upper bounds of the vectors that `encode` returns."""

    def decode(self, points: Values) -> Genes:
        """Return the genes nearest to an external algorithm's vectors."""

    def encode(self, genes: Genes) -> Values:
        """Return genes as vectors for an external algorithm. A category becomes its index among the choices."""

    def sample(self, count: int, rng: np.random.Generator) -> Genes:
        """Return `count` random points, which may repeat."""

    def offspring(self, parents: Genes, count: int, rng: np.random.Generator, mutation_scale: float) -> Genes:
        """Return `count` children of randomly mated parents.

        `mutation_scale` multiplies the mutation rate. The search raises it from 1 while the children are duplicates.
        """

    def near_offspring(self, parents: Genes, costs: Costs, count: int, rng: np.random.Generator) -> Genes:
        """Return `count` children by restricted mating, of parents that are close in objective space.

        Crossing the two ends of a front seldom gives a good point.
        """

    def all_points(self) -> Genes | None:
        """Return every point of the space, or None if there are too many to enumerate."""

    def features(self, genes: Genes) -> Values:
        """Return inputs of similar scale for a regression model, [points, features]."""

    def summaries(self, features: Values) -> Values:
        """Reduce the result of `features` to a few informative columns, [points, summaries]."""


class CategoricalVariation:
    """Uniform crossover and random-reset mutation of categorical genes.

    `choices` holds each gene's values, and a repeated value is drawn more often. `canonical` maps all encodings of one
    point to the same genes.
    """

    is_categorical = True

    def __init__(
        self, choices: Sequence[Sequence[int]], canonical: Callable[[Genes], Genes] = lambda genes: genes
    ) -> None:
        self.choices, self.canonical = choices, canonical
        self.counts = np.array([len(values) for values in choices])
        self.table = np.array([np.resize(list(values), self.counts.max()) for values in choices])
        self.distinct = [tuple(sorted(set(values))) for values in choices]
        self.levels = np.array([np.resize(values, self.counts.max()) for values in self.distinct])
        self.one_hot = np.array([(gene, value) for gene, values in enumerate(self.distinct) for value in values]).T
        last_index = np.array([len(values) - 1.0 for values in self.distinct])
        self.is_variable = last_index > 0
        self.bounds = np.zeros(self.is_variable.sum()), last_index[self.is_variable]

    def decode(self, points: Values) -> Genes:
        indexes = np.zeros((len(points), len(self.is_variable)), dtype=int)
        indexes[:, self.is_variable] = np.clip(np.rint(np.asarray(points, dtype=float)), *self.bounds)
        return self.canonical(self.levels[np.arange(len(self.is_variable)), indexes])

    def encode(self, genes: Genes) -> Values:
        return (genes[:, :, None] == self.levels).argmax(axis=2)[:, self.is_variable].astype(float)

    def sample(self, count: int, rng: np.random.Generator) -> Genes:
        return self.canonical(self._draw(count, rng))

    def offspring(self, parents: Genes, count: int, rng: np.random.Generator, mutation_scale: float) -> Genes:
        first, second = parents[rng.integers(len(parents), size=(2, count))]
        return self._children(first, second, rng, mutation_scale)

    def near_offspring(self, parents: Genes, costs: Costs, count: int, rng: np.random.Generator) -> Genes:
        """Mate each parent with the nearest, in objective space, of a few random others."""
        scaled = normalised(np.nan_to_num(costs))
        first = rng.integers(len(parents), size=count)
        mates = (first[:, None] + rng.integers(1, max(2, len(parents)), size=(count, MATE_CANDIDATES))) % len(parents)
        nearest = np.square(scaled[mates] - scaled[first, None]).sum(axis=2).argmin(axis=1)
        return self._children(parents[first], parents[mates[np.arange(count), nearest]], rng, 1)

    def _children(self, first: Genes, second: Genes, rng: np.random.Generator, mutation_scale: float) -> Genes:
        count = len(first)
        crossed = (rng.random(first.shape) < 0.5) & (rng.random((count, 1)) < CROSSOVER_RATE)
        mutated = rng.random(first.shape) < mutation_scale / max(1, self.is_variable.sum())
        return self.canonical(np.where(mutated, self._draw(count, rng), np.where(crossed, second, first)))

    def all_points(self) -> Genes | None:
        sizes = [len(values) for values in self.distinct]
        if prod(sizes) > MAX_ENUMERATED:
            return None
        indexes = np.indices(sizes).reshape(len(sizes), -1)
        return self.canonical(np.column_stack([np.take(*pair) for pair in zip(self.distinct, indexes, strict=True)]))

    def features(self, genes: Genes) -> Values:
        """Return the one-hot encoding of the genes."""
        return (genes[:, self.one_hot[0]] == self.one_hot[1]).astype(float)

    def summaries(self, features: Values) -> Values:
        """Count the values of genes that have the same choices, such as a cell's edges, which tend to act alike."""
        return features @ self._pooling

    @cached_property
    def _pooling(self) -> Values:
        """The matrix from one-hot features to summaries: for each family of genes, value counts and mean index."""
        families = self.distinct
        columns = []
        for family in dict.fromkeys(family for family in families if len(family) > 1):
            is_member = np.array([families[gene] == family for gene in self.one_hot[0]])
            counts = (self.one_hot[1][:, None] == family) & is_member[:, None]
            indexes = np.arange(len(family))
            # Under uniform draws the counts together have a variance of about 1, as has the mean index.
            size = np.sqrt(families.count(family))
            columns += [counts / size, counts @ (indexes / indexes.std())[:, None] / size]
        return np.hstack(columns) if columns else np.zeros((self.one_hot.shape[1], 1))

    def _draw(self, count: int, rng: np.random.Generator) -> Genes:
        genes = len(self.counts)
        return self.table[np.arange(genes), rng.integers(self.counts, size=(count, genes))]
