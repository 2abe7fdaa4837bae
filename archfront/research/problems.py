"""The benchmark problems on which algorithms are compared: architecture spaces, and DTLZ and WFG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from pymoo.problems import get_problem

from archfront.common.errors import InputError
from archfront.datasets.balance import BALANCED
from archfront.datasets.images import Data
from archfront.evolution.arrays import Costs, Genes, Values
from archfront.evolution.continuous import ContinuousVariation
from archfront.evolution.external.archive import EvaluationArchive
from archfront.evolution.goal import Batch, Goal
from archfront.evolution.pareto import non_dominated
from archfront.evolution.selectors.nsga3 import reference_directions
from archfront.evolution.variation import Variation
from archfront.objectives.objective import Context
from archfront.problem.evaluator import Attempts, Evaluator
from archfront.problem.feasibility import feasible_points
from archfront.problem.options import ProblemOptions
from archfront.problem.problem import Problem
from archfront.problem.resolve import search_problem
from archfront.problem.scale import Scale, fixed_scale, on_scale, reference_sample
from archfront.runs.strategy import Strategy

TEST_PROBLEMS = (*(f"dtlz{number}" for number in range(1, 8)), *(f"wfg{number}" for number in range(1, 10)))
SPHERES = ("dtlz2", "dtlz3", "dtlz4", *(f"wfg{number}" for number in range(4, 10)))
TRUE_FRONT_POINTS = 2000


@dataclass(frozen=True)
class OnImages:
    """A problem whose accuracy is measured on images, with the evaluator that all runs on it share."""

    problem: Problem
    evaluator: Evaluator
    data: Data
    accuracy: int
    """The column of the measured accuracy."""

    @cached_property
    def strategy(self) -> Strategy:
        """The strategy of a search of this space, whose predictor the selectors get."""
        return resolve_name(self.problem.space.strategy)(self.problem.space)

    def remember(self, genes: Genes, values: Values) -> None:
        """Take over the values of a stored run, so that no other run measures them again."""
        is_known = np.isfinite(values).all(axis=1)
        self.evaluator.remember(genes[is_known], dict(zip(self.problem.names, values[is_known].T, strict=True)))


@dataclass(frozen=True)
class BenchmarkProblem:
    """A problem with one fixed scale, so that the hypervolumes of all runs on it can be compared."""

    names: list[str]
    variation: Variation
    goal: Goal
    values: Callable[[Genes], Values]
    tables: list[Any] | None
    """The rows of the tables behind the values. None in a test problem."""
    scale: Scale
    true_front: Costs | None = None
    """The Pareto front on the scale, if it is known."""
    is_complete: bool = False
    """Whether `true_front` is the whole front, and not a sample of it."""
    columns: Sequence[str] = ()
    """The names of the columns that are constrained but are not objectives."""
    texts: Callable[[Genes], list[str]] | None = None
    images: OnImages | None = None

    def evaluate(self, genes: Genes, _generation: int = 0) -> Batch:
        """Return the values, costs and constraint violations of `genes`."""
        return self.goal.batch(genes, self.values(genes))

    def scaled(self, batch: Batch) -> Costs:
        """Return the costs of the feasible points of a batch, on the scale."""
        return self.on_scale(batch.values[batch.violation == 0])

    def on_scale(self, values: Values) -> Costs:
        """Convert objective values to costs that are 0 at the best end of the scale and 1 at the worst."""
        return on_scale(values, self.goal, self.scale)

    def off_scale(self, scaled: Costs) -> Values:
        """Convert costs on the scale back to objective values."""
        best, worst = np.sort(self.goal.costs(np.array(self.scale).T), axis=0)
        return self.goal.costs(best + scaled * np.where(worst > best, worst - best, 1))

    def archive(self, budget: int, seed: int) -> EvaluationArchive:
        """Return the archive through which another library's algorithm evaluates this problem."""
        has_limits = bool(np.isfinite(self.goal.lowest).any() or np.isfinite(self.goal.highest).any())
        return EvaluationArchive(
            self.variation, self.evaluate, self.on_scale, len(self.names), budget, seed, has_limits=has_limits
        )


def space_problem(
    options: ProblemOptions, context: Context | None = None, attempts: Attempts | None = None
) -> BenchmarkProblem:
    """Return the problem of searching an architecture space.

    Where every architecture can be listed, the scale runs from the true front's ideal point to its nadir point.
    Problems with the same `context` share its images and its adapted model, and with the same `attempts` their
    expensive values.
    """
    problem = search_problem(options, context.folder, data=context.data) if context else search_problem(options)
    if any(objective.adapt for objective in problem.objectives):
        raise InputError("top1 trains a supernet as it searches; compare selectors on it with `archfront search`")
    evaluator, searched = Evaluator(map, partial(reference_sample, problem), attempts), len(problem.goal.signs)
    feasible_points(problem, evaluator, problem.names, 1)

    def values(genes: Genes) -> Values:
        return evaluator(problem.objectives, genes).values

    tables = [source.content.table.rows for source in problem.columns.sources]
    with_scale = partial(BenchmarkProblem, problem.names[:searched], problem.variation, problem.goal, values, tables)
    with_scale = partial(with_scale, columns=problem.names[searched:], texts=problem.space.texts)
    if (accuracy := accuracy_column(problem)) is not None and (data := problem.context.data):
        with_scale = partial(with_scale, images=OnImages(problem, evaluator, data, accuracy))
    everything = problem.variation.all_points()
    if everything is None or any(objective.is_expensive for objective in problem.objectives):
        return with_scale(fixed_scale(problem, evaluator))
    known = problem.goal.batch(everything, values(everything))
    known = known.take(np.flatnonzero(known.violation == 0))
    front = np.unique(known.values[non_dominated(known.costs), :searched], axis=0)
    scale = [
        options.range.get(name, (column.min(), column.max()))
        for name, column in zip(problem.names, front.T, strict=False)
    ]
    return with_scale(scale, on_scale(front, problem.goal, scale), is_complete=True)


def accuracy_column(problem: Problem) -> int | None:
    """Return the objective that is an accuracy measured on the problem's images, if there is one."""
    searched = problem.config.objectives
    measured = (name for name in (BALANCED, "top1") if name in searched and not problem.columns.find(name))
    return next(map(searched.index, measured), None)


def pymoo_problem(name: str, count: int) -> BenchmarkProblem:
    """Return one of pymoo's DTLZ or WFG problems with `count` objectives, scaled by its known nadir point."""
    if is_wfg := name.startswith("wfg"):
        position = max(4, 2 * (count - 1))
        problem = get_problem(name, n_var=position + 20, n_obj=count, k=position)
    else:
        problem = get_problem(name, n_var=count - 1 + {"dtlz1": 5, "dtlz7": 20}.get(name, 10), n_obj=count)
    nadir = 2.0 * np.arange(1, count + 1) if is_wfg else np.full(count, 0.5 if name == "dtlz1" else 1.0)
    if name == "dtlz7":
        nadir[-1] = 2 * count
    front = None
    if name == "dtlz1" or name in SPHERES:
        inner = np.random.default_rng(0).dirichlet(np.ones(count), TRUE_FRONT_POINTS)
        front = np.concatenate([reference_directions(count, count), inner])
        front /= np.linalg.norm(front, ord=2 if name in SPHERES else 1, axis=1, keepdims=True)
    names = [f"f{number + 1}" for number in range(count)]
    return BenchmarkProblem(
        names,
        ContinuousVariation(problem),
        Goal([1] * count),
        problem.evaluate,
        None,
        [(0, end) for end in nadir],
        front,
    )
