"""Variation that stays within the rows of a table, as a tabular benchmark needs."""

import numpy as np

from archfront.evolution.arrays import Costs, Genes, Values
from archfront.evolution.variation import Variation

NEIGHBOURS = 4
MAX_COMPARED = 4000


class TabularVariation:
    """Wraps a variation, and replaces any offspring that the table lacks with a row near it in Hamming distance."""

    def __init__(self, rows: Genes, base: Variation) -> None:
        self.rows, self.base = rows, base
        self.keys = {row.tobytes() for row in rows}
        self.is_categorical, self.bounds = base.is_categorical, base.bounds

    def decode(self, points: Values) -> Genes:
        genes = self.base.decode(points)
        for index, row in enumerate(genes):
            if row.tobytes() not in self.keys:
                genes[index] = self.rows[(self.rows != row).sum(axis=1).argmin()]
        return genes

    def encode(self, genes: Genes) -> Values:
        return self.base.encode(genes)

    def sample(self, count: int, rng: np.random.Generator) -> Genes:
        return self.rows[rng.integers(len(self.rows), size=count)]

    def offspring(self, parents: Genes, count: int, rng: np.random.Generator, mutation_scale: float) -> Genes:
        return self._snap_to_rows(self.base.offspring(parents, count, rng, mutation_scale), rng, mutation_scale)

    def near_offspring(self, parents: Genes, costs: Costs, count: int, rng: np.random.Generator) -> Genes:
        return self._snap_to_rows(self.base.near_offspring(parents, costs, count, rng), rng, 1)

    def _snap_to_rows(self, children: Genes, rng: np.random.Generator, mutation_scale: float) -> Genes:
        """Replace each child that is not in the table with one of its nearest rows, chosen at random."""
        if absent := [index for index, child in enumerate(children) if child.tobytes() not in self.keys]:
            rows = self.rows[rng.permutation(len(self.rows))[:MAX_COMPARED]]
            differences = np.zeros((len(absent), len(rows)), dtype=np.int16)
            for child_gene, row_gene in zip(children[absent].T, rows.T, strict=True):
                differences += child_gene[:, None] != row_gene
            ranks = rng.integers(min(len(rows), round(NEIGHBOURS * mutation_scale)), size=len(absent))
            children[absent] = rows[differences.argsort(axis=1, kind="stable")[np.arange(len(absent)), ranks]]
        return children

    def all_points(self) -> Genes:
        return self.rows

    def features(self, genes: Genes) -> Values:
        return self.base.features(genes)

    def summaries(self, features: Values) -> Values:
        return self.base.summaries(features)
