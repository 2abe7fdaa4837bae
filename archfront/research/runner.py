"""Run every algorithm with every seed and number of objectives, on equal budgets, storing each run as it ends."""

import json
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from archfront.common.errors import InputError
from archfront.common.executors import Executor
from archfront.common.files import digest, validated
from archfront.common.folders import refuse_overwriting, shell_path
from archfront.common.messages import log, progress
from archfront.evolution.arrays import Costs
from archfront.evolution.hypervolume import hypervolume
from archfront.evolution.pareto import non_dominated
from archfront.migrations.comparisons import old_results, old_shared_options
from archfront.problem.options import ExecutionOptions, RunOptions
from archfront.research.comparison import UNIFORM, Comparison, RunId
from archfront.research.preparation import space_problems
from archfront.research.problems import TRUE_FRONT_POINTS, BenchmarkProblem
from archfront.research.single_run import (
    EFFORT,
    Trials,
    distances,
    run_search,
    run_uniform_selection,
)
from archfront.research.winners import train_winners
from archfront.runs.driver import resume_run, start_run
from archfront.runs.plan import prepare_run
from archfront.store.comparison import ComparisonStore, RunResult
from archfront.store.database import FILE, sole_writer

ADAPTED = "adapted"
"""The folder of the timed search that `--time` runs first."""
TABLES = [f"{name}.{suffix}" for name in ("summary", "pairs", "iterations", "winners") for suffix in ("csv", "tex")]
OUTPUTS = (*TABLES, "runs.csv", "trials.csv", "report.html", "figures", ADAPTED)
MAY_CHANGE = {"selectors", "counts", "seeds", "seed", "ablation", "screen", "ref", "imagenet", "winners"}
"""The options in which a later command may differ, and still keep the runs in its folder."""


def run_comparison(comparison: Comparison, folder: Path, execution: ExecutionOptions) -> None:
    """Make every run and train every winner that the folder's store lacks, and fill them in."""
    comparison.folder = folder
    with sole_writer(folder):
        is_new = not ((folder / ComparisonStore.file_name).exists() or old_shared_options(folder))
        if is_new:
            refuse_overwriting(folder, OUTPUTS)
        shared = {name: value for name, value in comparison.options.stored_values().items() if name not in MAY_CHANGE}
        store = ComparisonStore.open_or_create(folder, shared)
        try:
            if comparison.adapting:
                _adapt(comparison, comparison.adapting, execution)
            with execution.executor() as executor:
                _run_all(comparison, store, executor)
                train_winners(comparison, store, executor)
        except InputError:
            if comparison.adapting and is_new and not (folder / ADAPTED).exists():
                # The search was refused, and the corrected command must not be taken for another comparison.
                (folder / store.file_name).unlink()
            raise
        except KeyboardInterrupt:
            out = shell_path(folder)
            log.info("Stopped. Finished runs are kept; the same command with --out %s goes on from them.", out)
            raise
    for count in comparison.options.counts:
        _add_shared_metrics(comparison, count)


def _adapt(comparison: Comparison, options: RunOptions, execution: ExecutionOptions) -> None:
    """Run or finish the timed search, and make the problems inside the model that it adapted."""
    folder = comparison.folder / ADAPTED
    if (folder / FILE).exists():
        run = resume_run(folder, None, None, None, options.objectives or (), execution)
    else:
        run = start_run(options, folder, execution)
    comparison.problems = space_problems(prepare_run(run, map).problem, comparison.options.counts)


def _run_all(comparison: Comparison, store: ComparisonStore, executor: Executor) -> None:
    algorithms = [*comparison.algorithms, *comparison.ablated]
    run_ids = [
        RunId(count, algorithm, seed)
        for seed, count, algorithm in product(comparison.seeds, comparison.options.counts, algorithms)
    ]
    keys, comparison.results = _stored_results(comparison, store, run_ids)
    results = comparison.results
    left = [run_id for run_id in run_ids if run_id not in results]
    if results:
        log.info("%d of the %d runs are already finished.", len(results), len(run_ids))
    if comparison.images and left:
        # The runs take turns in this process, so that they can share evaluations, and the workers make those.
        _share_evaluations(comparison, executor)
        executor = map
    with progress("Comparing", len(run_ids), len(results)) as advance:
        for run_id, (result, trials) in zip(left, executor(partial(_run_one, comparison), left), strict=True):
            result.trials_file = f"trials/{keys[run_id]}.npz"
            trials.save(comparison.folder / result.trials_file)
            store.write({keys[run_id]: result.model_dump_json()})
            results[run_id] = result
            advance(1)
    comparison.results = {run_id: results[run_id] for run_id in run_ids}


def _share_evaluations(comparison: Comparison, executor: Executor) -> None:
    for count, problem in comparison.problems.items():
        assert problem.images
        problem.images.evaluator.executor = executor
        for run_id in comparison.results:
            if run_id.objectives == count and (trials := comparison.trials(run_id)):
                problem.images.remember(trials.genes, trials.values)


def _stored_results(
    comparison: Comparison, store: ComparisonStore, run_ids: list[RunId]
) -> tuple[dict[RunId, str], dict[RunId, RunResult]]:
    """Return each run's key in the store, and the stored results that can serve this command.

    A changed table, profile or set of images changes the keys, so that old runs are never taken for new ones.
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
    images = {"images": problem.images.data.search_fingerprint} if problem and problem.images else {}
    return (
        algorithm.options.model_dump()
        | images
        | {
            "objectives": count,
            "seed": seed,
            "screen": algorithm.screen,
            "code": algorithm.fingerprint,
            "scale": np.array(problem.scale, dtype=float).tolist() if problem else None,
        }
    )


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
