"""Variation of real-valued points, for pymoo's test problems."""

from typing import Any

import numpy as np
from pymoo.core.population import Population
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM

from archfront.evolution.arrays import Costs, Genes, Values


class ContinuousVariation:
    """SBX crossover and polynomial mutation, with the settings of pymoo's NSGA-III."""

    is_categorical = False

    def __init__(self, problem: Any) -> None:
        self.problem, self.bounds = problem, (problem.xl, problem.xu)

    def decode(self, points: Values) -> Genes:
        return np.clip(np.asarray(points, dtype=float), *self.bounds)

    def encode(self, genes: Genes) -> Values:
        return genes

    def sample(self, count: int, rng: np.random.Generator) -> Genes:
        return rng.uniform(self.problem.xl, self.problem.xu, (count, self.problem.n_var))

    def offspring(self, parents: Genes, count: int, rng: np.random.Generator, mutation_scale: float) -> Genes:
        pairs = rng.integers(len(parents), size=((count + 1) // 2, 2))
        children = SBX(eta=30, prob=1.0).do(self.problem, Population.new(X=parents), pairs, random_state=rng)
        return rng.permutation(PM(eta=20).do(self.problem, children, random_state=rng).get("X"))[:count]

    def near_offspring(self, parents: Genes, costs: Costs, count: int, rng: np.random.Generator) -> Genes:
        """Mate at random, as in `offspring`: SBX's steps would shrink if the parents were close."""
        return self.offspring(parents, count, rng, 1)

    def all_points(self) -> None:
        return None

    def features(self, genes: Genes) -> Values:
        return (genes - self.problem.xl) / (self.problem.xu - self.problem.xl)

    def summaries(self, features: Values) -> Values:
        return features
