"""A comparison of algorithms over seeds and numbers of objectives: what is compared, and what was found."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from archfront.evolution.goal import Goal
from archfront.evolution.selectors.astar import Diversity
from archfront.problem.options import RunOptions, SelectorOptions
from archfront.research.algorithms import Algorithm
from archfront.research.options import ComparisonOptions
from archfront.research.problems import BenchmarkProblem, OnImages
from archfront.research.single_run import (
    UNIFORM_POINTS,
    HypervolumeIndicator,
    Trials,
)
from archfront.runs.engine import own_screen
from archfront.store.comparison import RunResult, TrainedWinner

UNIFORM = "uniform"
POPULATION = 40
ALPHAS, NORMS = (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0), (1.0, 2.0, np.inf)


class RunId(NamedTuple):
    """Identifies one run of a comparison."""

    objectives: int
    algorithm: Algorithm
    seed: int


class Winner(NamedTuple):
    """One of the networks that a run on images hands back."""

    arch: str
    top1_search: float
    trained: TrainedWinner


@dataclass
class Comparison:
    """The options, algorithms and problems of a comparison, and the results of its finished runs."""

    options: ComparisonOptions
    candidates: list[Algorithm]
    """The algorithms as the user named them, without pre-selection."""
    problems: dict[int, BenchmarkProblem]
    adapting: RunOptions | None = None
    """The timed search that comes first. The problems are made from its adapted model."""
    results: dict[RunId, RunResult] = field(default_factory=dict)
    winners: dict[RunId, list[Winner]] = field(default_factory=dict)
    folder: Path = Path()
    is_front_pooled: bool = False
    """Whether distances are to the best of all runs together, for lack of a true front."""

    @property
    def problem_name(self) -> str:
        """The name of the test problem or of the space."""
        return self.options.problem or self.options.space or ""

    @property
    def judged_set(self) -> str:
        """The points whose hypervolume ranks the algorithms, in words."""
        return "the points kept" if self.problem_name == UNIFORM else "everything evaluated"

    @property
    def reference_front(self) -> str:
        """The front to which distances are measured, in words."""
        return "the best of all runs together" if self.is_front_pooled else "the true one"

    @property
    def design(self) -> str:
        """What one run is, in words for a caption."""
        if self.problem_name == UNIFORM:
            return f"one selection from {UNIFORM_POINTS} uniform points"
        options = self.options
        return f"{options.budget:,} evaluations on {self.problem_name}, with a population of {options.population}"

    @property
    def seeds(self) -> range:
        """The seeds with which each algorithm runs."""
        return range(self.options.seed, self.options.seed + self.options.seeds)

    @property
    def images(self) -> OnImages | None:
        """The problem with the fewest objectives, if its accuracy is measured on images."""
        return self.problems[min(self.problems)].images if self.problems else None

    @cached_property
    def algorithms(self) -> list[Algorithm]:
        """The algorithms that are compared, each with its pre-selection."""
        return list(map(self._with_screen, self.candidates))

    def _with_screen(self, algorithm: Algorithm) -> Algorithm:
        """Give a selector `--screen`. On images `auto` is the predictor that `search` would give it."""
        screen: str = "none" if algorithm.library else self.options.screen
        name = algorithm.name if algorithm.code is None else ""
        if screen == "auto":
            images = self.images
            screen = images.strategy.default_surrogate(name, shares_weights=False) if images else own_screen(name)
        return replace(algorithm, screen=screen)

    @cached_property
    def ablated(self) -> list[Algorithm]:
        """The variants of the A* selector that `--ablation` adds."""
        if not self.options.ablation:
            return []
        readings = product(get_args(Diversity), ALPHAS)
        by_alpha = [SelectorOptions(selector="astar", alpha=alpha, diversity=reading) for reading, alpha in readings]
        by_norm = [SelectorOptions(selector="astar", p=p) for p in NORMS]
        return [self._with_screen(Algorithm(options)) for options in (*by_alpha, *by_norm)]

    def names(self, objectives: int) -> list[str]:
        """Return the names of the objectives of the problem that has so many."""
        problem = self.problems.get(objectives)
        return problem.names if problem else [f"f{number + 1}" for number in range(objectives)]

    def ref(self, objectives: int) -> tuple[float, ...]:
        """Return the user's reference point, in the objectives' own units and signs; empty if none was given."""
        return (self.options.ref * objectives)[:objectives]

    def indicator(self, objectives: int) -> HypervolumeIndicator:
        """Return how hypervolume is measured: against `--ref` if given, else on the problem's scale."""
        problem = self.problems.get(objectives)
        goal = problem.goal if problem else Goal([1] * objectives)
        if ref := self.ref(objectives):
            return HypervolumeIndicator(goal, goal.costs, goal.costs(np.array(ref)))
        return HypervolumeIndicator(goal, problem.on_scale if problem else goal.costs)

    def trials(self, run_id: RunId) -> Trials | None:
        """Load a finished run's trials, if they were kept."""
        file = self.results[run_id].trials_file
        return Trials.load(self.folder / file) if file else None

    def population(self, objectives: int) -> int:
        """Return the population size. On `uniform` it is the paper's: 20 up to four objectives, and 25 above."""
        return self.options.population or (
            POPULATION if self.problem_name != UNIFORM else 20 if objectives <= 4 else 25
        )

    def series(self, objectives: int, algorithm: Algorithm, figure: str) -> list[float]:
        """Return one metric of an algorithm for each seed."""
        values = (self.results[RunId(objectives, algorithm, seed)].figures.get(figure) for seed in self.seeds)
        return [np.nan if value is None else value for value in values]
