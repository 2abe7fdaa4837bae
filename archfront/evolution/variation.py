"""How new points are made from old ones."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import Protocol

import numpy as np

from archfront.evolution.arrays import Costs, Genes, Values
from archfront.evolution.pareto import unit_scaled

CROSSOVER_RATE = 0.9
SUITORS = 12
MAX_LISTED = 200_000


class Variation(Protocol):
    is_categorical: bool
    bounds: tuple[Values, Values]
    """Of the numbers by which an outside algorithm names a point. A category is its place among the choices."""

    def decode(self, points: Values) -> Genes:
        """The nearest genes to an outside algorithm's numbers."""

    def encode(self, genes: Genes) -> Values: ...

    def sample(self, count: int, rng: np.random.Generator) -> Genes: ...

    def offspring(self, parents: Genes, count: int, rng: np.random.Generator, boldness: float) -> Genes:
        """`boldness` is 1 at first, and grows while the offspring keep turning out to be known."""

    def near_offspring(self, parents: Genes, costs: Costs, count: int, rng: np.random.Generator) -> Genes:
        """Of parents with like costs, where that helps: a cross of a front's two ends is seldom good."""

    def everything(self) -> Genes | None:
        """Every point, if they are few enough to list."""

    def features(self, genes: Genes) -> Values:
        """Numbers of like size, for a model to learn from."""

    def summaries(self, features: Values) -> Values:
        """A few numbers that say much of a point, from its features."""


class Categorical:
    """Uniform crossover, and mutation that draws a gene again from its choices."""

    is_categorical = True

    def __init__(
        self, choices: Sequence[Sequence[int]], canonical: Callable[[Genes], Genes] = lambda genes: genes
    ) -> None:
        self.choices, self.canonical = choices, canonical
        self.counts = np.array([len(values) for values in choices])
        self.table = np.array([np.resize(list(values), self.counts.max()) for values in choices])
        self.free = np.array([len(set(values)) > 1 for values in choices])
        self.flags = np.array([(gene, value) for gene, values in enumerate(choices) for value in sorted(set(values))]).T
        levels = [sorted(set(values)) for values in choices]
        self.levels = np.array([np.resize(values, self.counts.max()) for values in levels])
        self.bounds = np.zeros(self.free.sum()), np.array([len(values) - 1.0 for values in levels])[self.free]

    def decode(self, points: Values) -> Genes:
        places = np.zeros((len(points), len(self.free)), dtype=int)
        places[:, self.free] = np.clip(np.rint(np.asarray(points, dtype=float)), *self.bounds)
        return self.canonical(self.levels[np.arange(len(self.free)), places])

    def encode(self, genes: Genes) -> Values:
        return (genes[:, :, None] == self.levels).argmax(axis=2)[:, self.free].astype(float)

    def sample(self, count: int, rng: np.random.Generator) -> Genes:
        return self.canonical(self._draw(count, rng))

    def offspring(self, parents: Genes, count: int, rng: np.random.Generator, boldness: float) -> Genes:
        first, second = parents[rng.integers(len(parents), size=(2, count))]
        return self._children(first, second, rng, boldness)

    def near_offspring(self, parents: Genes, costs: Costs, count: int, rng: np.random.Generator) -> Genes:
        """Each parent takes the nearest of a few others."""
        places, first = unit_scaled(np.nan_to_num(costs)), rng.integers(len(parents), size=count)
        suitors = (first[:, None] + rng.integers(1, max(2, len(parents)), size=(count, SUITORS))) % len(parents)
        nearest = np.square(places[suitors] - places[first, None]).sum(axis=2).argmin(axis=1)
        return self._children(parents[first], parents[suitors[np.arange(count), nearest]], rng, 1)

    def _children(self, first: Genes, second: Genes, rng: np.random.Generator, boldness: float) -> Genes:
        count = len(first)
        crossed = (rng.random(first.shape) < 0.5) & (rng.random((count, 1)) < CROSSOVER_RATE)
        mutated = rng.random(first.shape) < boldness / max(1, self.free.sum())
        return self.canonical(np.where(mutated, self._draw(count, rng), np.where(crossed, second, first)))

    def everything(self) -> Genes | None:
        distinct = [sorted(set(values)) for values in self.choices]
        if prod(map(len, distinct)) > MAX_LISTED:
            return None
        places = np.indices([len(values) for values in distinct]).reshape(len(distinct), -1)
        return self.canonical(np.column_stack([np.take(*pair) for pair in zip(distinct, places, strict=True)]))

    def features(self, genes: Genes) -> Values:
        """A flag for each value of each gene."""
        return (genes[:, self.flags[0]] == self.flags[1]).astype(float)

    def summaries(self, features: Values) -> Values:
        """Genes with the same choices, such as a cell's edges, tend to act alike, so their values are counted."""
        return features @ self._pooling

    @cached_property
    def _pooling(self) -> Values:
        """For each family of genes: how often it has each value, and its mean place among the values."""
        families = [tuple(sorted(set(values))) for values in self.choices]
        columns = []
        for family in dict.fromkeys(family for family in families if len(family) > 1):
            is_member = np.array([families[gene] == family for gene in self.flags[0]])
            counts = (self.flags[1][:, None] == family) & is_member[:, None]
            places = np.arange(len(family))
            # Under uniform draws the counts together have a variance of about 1, as has the mean place.
            size = np.sqrt(families.count(family))
            columns += [counts / size, counts @ (places / places.std())[:, None] / size]
        return np.hstack(columns) if columns else np.zeros((self.flags.shape[1], 1))

    def _draw(self, count: int, rng: np.random.Generator) -> Genes:
        genes = len(self.counts)
        return self.table[np.arange(genes), rng.integers(self.counts, size=(count, genes))]
