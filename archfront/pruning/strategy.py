"""The strategy of a search inside pretrained models."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from archfront.common.errors import InputError
from archfront.datasets.images import Data
from archfront.evolution.arrays import Genes, Indexes, Values
from archfront.evolution.preselection.regressors import DEFAULT_REGRESSOR
from archfront.problem.evaluator import Evaluator
from archfront.problem.feasibility import meets_cheap_limits
from archfront.problem.options import MAX_BUDGET, RunOptions
from archfront.problem.problem import Problem
from archfront.pruning.guide import SearchGuide
from archfront.pruning.space import Pretrained
from archfront.pruning.winners import pick_beside_stock, pick_by_cost_ratio, time_near_front
from archfront.runs.engine import InitialPopulation
from archfront.runs.strategy import Strategy
from archfront.store.ranking import cost_column, is_cost, quality_column
from archfront.store.run import StoredRun
from archfront.winners.selection import Build, select_timed

GENERATIONS = 2
"""The default number of generations after the first."""


class PruningSearch(Strategy):
    """Begin with the unpruned models and a grid of pruned ones, and compare the winners with the unpruned."""

    name = "pruning"
    has_baselines = True
    space: Pretrained

    @cached_property
    def guide(self) -> SearchGuide:
        return self.space.search_guide()

    def check(self, problem: Problem) -> None:
        """Require images."""
        if not problem.context.data:
            raise InputError(f"--space {self.space.name} is searched for your own images: give --data")

    def time_options(self, options: RunOptions, problem: Problem, evaluator: Evaluator) -> dict[str, Any]:
        """Give a time budget to a run that asks for one or has many images, and choose the model that it adapts."""
        if self.space.keeps_classifier:
            return super().time_options(options, problem, evaluator)
        from archfront.pruning.timed.choice import timed_options

        return timed_options(options, problem, evaluator)

    def initial_population(
        self, problem: Problem, evaluator: Evaluator, feasible: Genes, *, is_expensive: bool
    ) -> InitialPopulation:
        """Return the unpruned models, whatever they cost, and the pruned networks that meet the cheap limits."""
        pruned = self.guide.first_generation[meets_cheap_limits(problem, evaluator, self.guide.first_generation)]
        genes = np.concatenate([self.guide.baselines, pruned, feasible])
        return InitialPopulation(genes, len(np.unique(genes, axis=0)))

    def default_budget(
        self, options: RunOptions, population: int, initial: InitialPopulation, *, is_expensive: bool
    ) -> int | None:
        assert initial.size
        return min(MAX_BUDGET, initial.size + population * (options.iterations or GENERATIONS))

    def default_surrogate(self, selector: str, *, shares_weights: bool) -> str:
        return self.guide.regressor or DEFAULT_REGRESSOR

    def surrogate_features(self, screen: str) -> Callable[[Genes], Values]:
        return self.guide.features

    def select_winners(self, run: StoredRun, count: int, build: Build) -> list[str]:
        """Time the unpruned models too. On ImageNet, a stock model wins wherever nothing clearly beats it."""
        build(self.space.texts(self.guide.baselines))
        if not (self.guide.min_gain and _trades_top1_for_cost(run)):
            return super().select_winners(run, count, build)
        min_gain = self.guide.min_gain(self.space.parse_all(run.trials.archs))
        rows = time_near_front(run, min_gain, build)
        return select_timed(run, rows, count, run.goal, build, self.space, partial(pick_beside_stock, min_gain))

    def pick(self, run: StoredRun, rows: Indexes, count: int) -> list[int]:
        return pick_by_cost_ratio(run, rows, count)

    def default_epochs(self, data: Data) -> int | None:
        """Return None: winners are fine-tuned for an amount of work, and held-out images choose whether that stays."""
        return None

    def score_baselines(self, run: StoredRun, data: Data) -> None:
        from archfront.pruning.baselines import score_unpruned_models

        if not run.results.unpruned:
            score_unpruned_models(run, self.space, self.guide.baselines, data)


def _trades_top1_for_cost(run: StoredRun) -> bool:
    cost = cost_column(run)
    return run.names[quality_column(run)] == "top1" and cost is not None and is_cost(run, run.names[cost])
