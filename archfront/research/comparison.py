"""Run every algorithm with every seed and number of objectives, on equal budgets, storing each run as it ends."""

import json
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from archfront.common.errors import InputError, unknown_name
from archfront.common.executors import Executor
from archfront.common.files import digest, validated
from archfront.common.folders import refuse_overwriting, shell_path
from archfront.common.messages import log, notice, progress
from archfront.evolution.arrays import Costs
from archfront.evolution.goal import Goal
from archfront.evolution.hypervolume import hypervolume
from archfront.evolution.pareto import non_dominated
from archfront.evolution.selectors.astar import Diversity
from archfront.evolution.selectors.catalogue import SELECTORS
from archfront.migrations.comparisons import old_results, old_shared_options
from archfront.problem.options import ProblemOptions, SelectorOptions
from archfront.problem.resolve import search_problem
from archfront.research.algorithms import Algorithm, built_in, find_algorithm
from archfront.research.options import ComparisonOptions
from archfront.research.problems import TEST_PROBLEMS, TRUE_FRONT_POINTS, BenchmarkProblem, pymoo_problem, space_problem
from archfront.research.single_run import (
    EFFORT,
    UNIFORM_POINTS,
    HypervolumeIndicator,
    Trials,
    distances,
    run_search,
    run_uniform_selection,
)
from archfront.store.comparison import ComparisonStore, RunResult
from archfront.store.database import sole_writer

UNIFORM = "uniform"
OUTPUTS = ("runs.csv", "summary.csv", "pairs.csv", "trials.csv", "summary.tex", "pairs.tex", "report.html", "figures")
FEWEST_GENERATIONS, GENERATIONS, POPULATION = 15, 30, 40
ALPHAS, NORMS = (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0), (1.0, 2.0, np.inf)
SMS_IS_SLOW_FROM = 6
MAY_CHANGE = {"selectors", "counts", "seeds", "seed", "ablation", "screen", "ref", "imagenet"}
"""The options in which a later command may differ, and still keep the runs in its folder."""


class RunId(NamedTuple):
    """Identifies one run of a comparison."""

    objectives: int
    algorithm: Algorithm
    seed: int


@dataclass
class Comparison:
    """The options, algorithms and problems of a comparison, and the results of its finished runs."""

    options: ComparisonOptions
    algorithms: list[Algorithm]
    problems: dict[int, BenchmarkProblem]
    results: dict[RunId, RunResult] = field(default_factory=dict)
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

    @cached_property
    def ablated(self) -> list[Algorithm]:
        """The variants of the A* selector that `--ablation` adds."""
        if not self.options.ablation:
            return []
        readings = product(get_args(Diversity), ALPHAS)
        by_alpha = [SelectorOptions(selector="astar", alpha=alpha, diversity=reading) for reading, alpha in readings]
        by_norm = [SelectorOptions(selector="astar", p=p) for p in NORMS]
        return [built_in(options, self.options.screen) for options in (*by_alpha, *by_norm)]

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


def run_comparison(comparison: Comparison, folder: Path, executor: Executor) -> None:
    """Make every run that the folder's store lacks, and fill in `comparison.results`."""
    comparison.folder, counts = folder, comparison.options.counts
    algorithms = [*comparison.algorithms, *comparison.ablated]
    run_ids = [
        RunId(count, algorithm, seed) for seed, count, algorithm in product(comparison.seeds, counts, algorithms)
    ]
    with sole_writer(folder):
        if not ((folder / ComparisonStore.file_name).exists() or old_shared_options(folder)):
            refuse_overwriting(folder, OUTPUTS)
        shared = {name: value for name, value in comparison.options.stored_values().items() if name not in MAY_CHANGE}
        store = ComparisonStore.open_or_create(folder, shared)
        keys, results = _stored_results(comparison, store, run_ids)
        left = [run_id for run_id in run_ids if run_id not in results]
        if results:
            log.info("%d of the %d runs are already finished.", len(results), len(run_ids))
        try:
            with progress("Comparing", len(run_ids), len(results)) as advance:
                for run_id, (result, trials) in zip(left, executor(partial(_run_one, comparison), left), strict=True):
                    result.trials_file = f"trials/{keys[run_id]}.npz"
                    trials.save(folder / result.trials_file)
                    store.write({keys[run_id]: result.model_dump_json()})
                    results[run_id] = result
                    advance(1)
        except KeyboardInterrupt:
            out = shell_path(folder)
            log.info("Stopped. Finished runs are kept; the same command with --out %s goes on from them.", out)
            raise
    comparison.results = {run_id: results[run_id] for run_id in run_ids}
    for count in counts:
        _add_shared_metrics(comparison, count)


def _stored_results(
    comparison: Comparison, store: ComparisonStore, run_ids: list[RunId]
) -> tuple[dict[RunId, str], dict[RunId, RunResult]]:
    """Return each run's key in the store, and the stored results that can serve this command.

    A changed table or profile changes the keys, so that the runs of the old one are never taken for the new.
    """
    tables = next((problem.tables for problem in comparison.problems.values()), None)
    tables_digest = digest(json.dumps(tables))
    described = {run_id: _description(comparison, run_id) for run_id in run_ids}
    keys = {run_id: digest(json.dumps([run, tables_digest], sort_keys=True)) for run_id, run in described.items()}
    old = old_results(comparison.folder, {keys[run_id]: run for run_id, run in described.items()}, tables)
    stored = {key: validated(RunResult, result, "a stored run is damaged: ") for key, result in old.items()}
    stored |= store.results()

    def is_usable(result: RunResult) -> bool:
        # Without its trials, a run cannot be measured against --ref.
        return (comparison.folder / result.trials_file).exists() if result.trials_file else not comparison.options.ref

    return keys, {run_id: stored[key] for run_id, key in keys.items() if key in stored and is_usable(stored[key])}


def _description(comparison: Comparison, run_id: RunId) -> dict[str, Any]:
    """Return all that decides a run, beside the options that the folder's runs share."""
    count, algorithm, seed = run_id
    problem = comparison.problems.get(count)
    return algorithm.options.model_dump() | {
        "objectives": count,
        "seed": seed,
        "screen": algorithm.screen,
        "code": algorithm.fingerprint,
        "scale": np.array(problem.scale, dtype=float).tolist() if problem else None,
    }


def _add_shared_metrics(comparison: Comparison, count: int) -> None:
    """Add the metrics that depend on --ref or on the other runs, and so are not stored."""
    results = {run_id: result for run_id, result in comparison.results.items() if run_id.objectives == count}
    problem, indicator = comparison.problems.get(count), comparison.indicator(count)
    if comparison.options.ref:
        for run_id, result in results.items():
            if trials := comparison.trials(run_id):
                indicator.measure(result, trials, comparison.population(count))
    if not any(result.figures["hypervolume"] for result in results.values()):
        log.warning("at %d objectives no run found a point that beats the reference point; change --ref", count)
    if not problem:
        return
    most = max(result.evaluations for result in results.values())
    if short := {run_id.algorithm.name for run_id, result in results.items() if result.evaluations < most}:
        log.warning("%s stopped proposing new points before the budget was spent", ", ".join(sorted(short)))
    if problem.is_complete and problem.true_front is not None:
        best = hypervolume(indicator.costs(problem.off_scale(problem.true_front)), indicator.reference, EFFORT).value
        for result in results.values() if best else ():
            result.figures["hypervolume_gap"] = 1 - (result.figures["hypervolume"] or 0) / best
    compared = [run_id for run_id in results if run_id.algorithm in comparison.algorithms]
    if problem.true_front is None and all(results[run_id].trials_file for run_id in compared):
        fronts = {run_id: _front(problem, trials) for run_id in compared if (trials := comparison.trials(run_id))}
        pooled = np.unique(np.concatenate(list(fronts.values())), axis=0)
        pooled = np.random.default_rng(0).permutation(pooled[non_dominated(pooled)])[:TRUE_FRONT_POINTS]
        for run_id, front in fronts.items():
            results[run_id].figures |= distances(front, pooled)
        comparison.is_front_pooled = True


def _front(problem: BenchmarkProblem, trials: Trials) -> Costs:
    found = problem.scaled(problem.goal.batch(trials.genes, trials.values))
    return found[non_dominated(found)]


def _run_one(comparison: Comparison, run_id: RunId) -> tuple[RunResult, Trials]:
    population = comparison.population(run_id.objectives)
    if comparison.problem_name == UNIFORM:
        return run_uniform_selection(run_id.objectives, run_id.algorithm, population, run_id.seed)
    assert comparison.options.budget
    return run_search(
        comparison.problems[run_id.objectives], run_id.algorithm, population, comparison.options.budget, run_id.seed
    )


def prepare_comparison(options: ComparisonOptions) -> Comparison:
    """Find the algorithms, fill in the defaults, and make the problem for each number of objectives."""
    selectors = options.selectors or {name: name for name in SELECTORS}
    algorithms = [find_algorithm(label, code, options.screen) for label, code in selectors.items()]
    comparison = _with_problems(options.changed(selectors=selectors), algorithms)
    options, most = comparison.options, max(comparison.options.counts)
    if options.ref and len(options.ref) not in (1, most, len(options.objectives or ())):
        names = ", ".join(comparison.names(most))
        raise InputError(f"--ref needs one number for all objectives, or {most}: one for each of {names}")
    external = [algorithm for algorithm in comparison.algorithms if algorithm.library]
    if options.problem == UNIFORM and (external or options.screen not in ("auto", "none")):
        unfit = external[0].name if external else f"--screen {options.screen}"
        raise InputError(f"--problem uniform is one selection and no search, so {unfit} cannot be used")
    if external and options.screen not in ("auto", "none"):
        notice(
            f"--screen does not apply to the algorithms of other libraries: {', '.join(each.name for each in external)}"
        )
    if most >= SMS_IS_SLOW_FROM and "pymoo:sms" in selectors:
        notice(f"pymoo:sms takes exact hypervolumes, which are very slow from {SMS_IS_SLOW_FROM} objectives up")
    return comparison


def _with_problems(options: ComparisonOptions, algorithms: list[Algorithm]) -> Comparison:
    """Check the options, fill in population and budget, and return the comparison with its problems."""
    options = options.with_absolute_paths().changed(counts=tuple(sorted(set(options.counts))))
    if options.population == 1:
        raise InputError("--population is 1, and selectors are compared on 2 or more")
    if options.problem not in (None, UNIFORM, *TEST_PROBLEMS):
        raise unknown_name("problem", options.problem, [UNIFORM, *TEST_PROBLEMS])
    if options.problem:
        if given := [name for name in ("space", "objectives", "table", "max", "min") if getattr(options, name)]:
            raise InputError(f"--problem {options.problem} has objectives of its own, so --{given[0]} has no use")
        options = options.changed(counts=options.counts or (4, 5, 6))
    if options.problem == UNIFORM:
        if options.budget or (options.population or 0) >= UNIFORM_POINTS:
            raise InputError(
                f"--problem uniform makes one selection of --population from {UNIFORM_POINTS} points, and has no budget"
            )
        return Comparison(options, algorithms, {})

    population = options.population or (
        min(POPULATION, max(2, options.budget // FEWEST_GENERATIONS)) if options.budget else POPULATION
    )
    options = options.changed(population=population, budget=options.budget or GENERATIONS * population)
    if (options.budget or 0) < (fewest := FEWEST_GENERATIONS * population):
        raise InputError(
            f"selectors differ only over {FEWEST_GENERATIONS} generations or more: "
            f"raise --budget to {fewest}, or lower --population"
        )
    if options.problem:
        problems = {count: pymoo_problem(options.problem, count) for count in options.counts}
        return Comparison(options, algorithms, problems)
    widest = search_problem(ProblemOptions.taken_from(options))
    options = options.changed(**dict(widest.config))
    names = options.objectives or ()
    if max(counts := options.counts or (len(names),)) > len(names):
        raise InputError(f"--counts takes the first {max(counts)} of --objectives, and there are {len(names)}")
    problems = {}
    for count in counts:
        fewer = options.changed(objectives=names[:count], maximize=_still_maximized(options, names[count:]))
        problems[count] = space_problem(ProblemOptions.taken_from(fewer), widest.context.data)
    return Comparison(options.changed(counts=counts), algorithms, problems)


def _still_maximized(options: ComparisonOptions, unused: tuple[str, ...]) -> tuple[str, ...]:
    """Return `--maximize` without the unused objectives, except those that a constraint still reads."""
    return tuple(name for name in options.maximize if name not in unused or name in options.max | options.min)
