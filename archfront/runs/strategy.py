"""A strategy: how a run begins, who evaluates it, how its winners are picked, and what they are compared with.

To add one, subclass `Strategy` in a file of its own, and name it in the `strategy` of the spaces that it serves.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import numpy as np

from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.datasets.images import Data
from archfront.evolution.arrays import Genes, Indexes, Values
from archfront.evolution.preselection.regressors import DEFAULT_REGRESSOR
from archfront.evolution.selectors.catalogue import PRESELECTING
from archfront.evolution.variation import CategoricalVariation
from archfront.problem.config import default_budget
from archfront.problem.evaluator import Evaluator
from archfront.problem.options import RunOptions
from archfront.problem.problem import Problem
from archfront.runs.engine import EXPECTED_IMPROVEMENT, InitialPopulation, SurrogateInputs
from archfront.runs.search import PreparedRun, evolve
from archfront.spaces.space import Space
from archfront.store.run import StoredRun
from archfront.winners.selection import Build, pick_evenly, select_timed

# Size explains most of accuracy, so its logarithms weigh as much as many single genes.
SIZE_WEIGHT = 10


class Strategy:
    """A plain search: evolve a random population, and spread the winners evenly over the cost."""

    name = "plain"
    has_baselines = False
    """Whether `score_baselines` scores any models, which the run then lists in baselines.csv."""

    def __init__(self, space: Space) -> None:
        self.space = space

    def check(self, problem: Problem) -> None:
        """Raise InputError if the problem cannot be searched this way."""

    def time_options(self, options: RunOptions, problem: Problem, evaluator: Evaluator) -> dict[str, Any]:
        """Return the options to change so that the run suits its time budget. Only some strategies can have one."""
        for name in ("time", "unlabelled", "teacher"):
            if getattr(options, name):
                raise InputError(f"--{name} is for a search of --space pretrained or timm:NAME, on classes of your own")
        if self.space.needs_time:
            raise InputError(f"the space {self.space.name} is for `search` with --time; give timm:NAME in its place")
        return {}

    def initial_population(
        self, problem: Problem, evaluator: Evaluator, feasible: Genes, *, is_expensive: bool
    ) -> InitialPopulation:
        """Return the architectures to evaluate first. `feasible` holds some that meet the cheap limits."""
        if is_expensive and len(feasible):
            return InitialPopulation(feasible)
        return InitialPopulation(np.concatenate([problem.extremes, feasible]))

    def default_budget(
        self, options: RunOptions, population: int, initial: InitialPopulation, *, is_expensive: bool
    ) -> int | None:
        """Return the budget of a run that was given no `--budget`; None for no limit."""
        return default_budget(options, population, is_expensive=is_expensive)

    def default_surrogate(self, selector: str, *, shares_weights: bool) -> str:
        """Return the pre-selection that `--screen auto` stands for, where an objective is expensive."""
        return EXPECTED_IMPROVEMENT if selector in PRESELECTING and not shares_weights else DEFAULT_REGRESSOR

    def surrogate_features(self, screen: str) -> Callable[[Genes], Values]:
        """Return the function that describes architectures to a surrogate model: one-hot genes, and log sizes."""
        one_hot = CategoricalVariation(self.space.choices).features
        sizes = self.space.summed(lambda block: (block.macs, block.params, len(block.layers)))
        if screen == EXPECTED_IMPROVEMENT:
            # Its Gaussian process reads the genes themselves.
            return lambda genes: np.log1p(sizes(genes))
        return lambda genes: np.hstack([one_hot(genes), SIZE_WEIGHT * np.log1p(sizes(genes))])

    def surrogate_inputs(self, problem: Problem, evaluator: Evaluator, screen: str) -> SurrogateInputs | None:
        """Return what a surrogate model needs to predict the problem's expensive objectives, if it has any."""
        objectives = problem.objectives
        if not (expensive := [column for column, each in enumerate(objectives) if each.is_expensive]):
            return None

        def known_values(genes: Genes) -> Values:
            return np.column_stack(
                [np.zeros(len(genes)) if each.is_expensive else evaluator.values(each, genes) for each in objectives]
            )

        shares_weights = any(each.adapt for each in objectives)
        return SurrogateInputs(expensive, known_values, self.surrogate_features(screen), shares_weights)

    def evaluate(self, run: StoredRun, prepared: PreparedRun, began: float) -> None:
        """Evaluate and store trials until the budget is spent. `time.monotonic() - began` is the run's time so far."""
        evolve(run, prepared, began)

    def is_finished(self, run: StoredRun) -> bool:
        """Tell whether `evaluate` has nothing left to do. It gives up on a run whose every trial fails."""
        return len(run.trials.archs) >= (run.config.budget or 0) or not all(run.trials.errors)

    def select_winners(self, run: StoredRun, count: int, build: Build) -> list[str]:
        """Return up to `count` architectures that meet the limits by measurement, the best first."""
        return select_timed(run, run.feasible, count, run.goal, build, self.space, self.pick)

    def pick(self, run: StoredRun, rows: Indexes, count: int) -> list[int]:
        """Pick up to `count` of the trials' `rows`, the best first."""
        return pick_evenly(run, rows, count)

    def prepare_winners(self, run: StoredRun, winners: list[str], data: Data, began: float) -> None:
        """Do whatever work on the winners must store its progress, before the transaction that finishes the run."""

    def discard_outdated(self, run: StoredRun) -> None:
        """Remove the trained networks that `prepare_winners` has improved on from the run's results."""

    def default_epochs(self, data: Data) -> int | None:
        """Return the epochs that a winner is trained for without `--epochs`; None if that is no fixed number."""
        from archfront.training.recipes import Recipe

        return 0 if data.is_imagenet else Recipe().epochs

    def score_baselines(self, run: StoredRun, data: Data) -> None:
        """Score the models that the winners are compared with, and record them in the run's results."""


class StudyStrategy(Strategy):
    """A study: its user evaluates, through `ask` and `tell`. It is mixed with the strategy of its space."""

    def check(self, problem: Problem) -> None:
        super().check(problem)
        if any(objective.adapt for objective in problem.untimed_objectives):
            raise InputError("top1 changes as the supernet trains, so a study cannot compute it; use `search`")

    def time_options(self, options: RunOptions, problem: Problem, evaluator: Evaluator) -> dict[str, Any]:
        return Strategy.time_options(self, options, problem, evaluator)

    def default_budget(
        self, options: RunOptions, population: int, initial: InitialPopulation, *, is_expensive: bool
    ) -> int | None:
        if options.iterations:
            return super().default_budget(options, population, initial, is_expensive=is_expensive)
        return None

    def evaluate(self, run: StoredRun, prepared: PreparedRun, began: float) -> None:
        run.require_trials()
        run.reopen()
        log.info("A study evaluates nothing itself, so this builds the winners and the report of what was told.")

    def is_finished(self, run: StoredRun) -> bool:
        return not (run.study and run.study.pending)


def make_strategy(run: StoredRun, space: Space, *, is_plain: bool) -> Strategy:
    """Make the strategy that the space names, or the plain one, as a study if the run is one."""
    kind = Strategy if is_plain else resolve_name(space.strategy)
    return (type("Study", (StudyStrategy, kind), {}) if run.study else kind)(space)


def strategy_of(run: StoredRun, space: Space) -> Strategy:
    """Return the strategy of a run that has begun."""
    return make_strategy(run, space, is_plain=run.plan.strategy == Strategy.name)
