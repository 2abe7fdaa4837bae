"""Variation that stays within the rows of a table."""

import numpy as np

from archfront.evolution.arrays import Costs, Genes, Values
from archfront.evolution.variation import Variation

NEIGHBOURS = 4
MAX_COMPARED = 4000


class Listed:
    """An offspring that the table lacks becomes one of the rows nearest to it."""

    def __init__(self, rows: Genes, free: Variation) -> None:
        self.rows, self.free = rows, free
        self.keys = {row.tobytes() for row in rows}
        self.is_categorical, self.bounds = free.is_categorical, free.bounds

    def decode(self, points: Values) -> Genes:
        genes = self.free.decode(points)
        for index, row in enumerate(genes):
            if row.tobytes() not in self.keys:
                genes[index] = self.rows[(self.rows != row).sum(axis=1).argmin()]
        return genes

    def encode(self, genes: Genes) -> Values:
        return self.free.encode(genes)

    def sample(self, count: int, rng: np.random.Generator) -> Genes:
        return self.rows[rng.integers(len(self.rows), size=count)]

    def offspring(self, parents: Genes, count: int, rng: np.random.Generator, boldness: float) -> Genes:
        return self._listed(self.free.offspring(parents, count, rng, boldness), rng, boldness)

    def near_offspring(self, parents: Genes, costs: Costs, count: int, rng: np.random.Generator) -> Genes:
        return self._listed(self.free.near_offspring(parents, costs, count, rng), rng, 1)

    def _listed(self, children: Genes, rng: np.random.Generator, boldness: float) -> Genes:
        if absent := [index for index, child in enumerate(children) if child.tobytes() not in self.keys]:
            rows = self.rows[rng.permutation(len(self.rows))[:MAX_COMPARED]]
            differences = np.zeros((len(absent), len(rows)), dtype=np.int16)
            for own, listed in zip(children[absent].T, rows.T, strict=True):
                differences += own[:, None] != listed
            ranks = rng.integers(min(len(rows), round(NEIGHBOURS * boldness)), size=len(absent))
            children[absent] = rows[differences.argsort(axis=1, kind="stable")[np.arange(len(absent)), ranks]]
        return children

    def everything(self) -> Genes:
        return self.rows

    def features(self, genes: Genes) -> Values:
        return self.free.features(genes)

    def summaries(self, features: Values) -> Values:
        return self.free.summaries(features)
