"""Run one algorithm on one problem with one seed, and measure its indicators, time and memory."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import moocore
import numpy as np
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits

from archfront.common.errors import InputError
from archfront.common.files import replacing
from archfront.evolution.arrays import Costs, Genes, Indexes, Values
from archfront.evolution.goal import Batch, Goal, concatenated
from archfront.evolution.hypervolume import REFERENCE, hypervolume
from archfront.evolution.loop import Search
from archfront.evolution.pareto import non_dominated
from archfront.evolution.preselection.by_predictor import PredictorPreselector
from archfront.evolution.selectors.custom import reporting_user_errors, seeded_globals
from archfront.research.algorithms import Algorithm, adapter_of
from archfront.research.problems import BenchmarkProblem
from archfront.runs.engine import Engine, SurrogateInputs
from archfront.store.comparison import RunResult

CURVE_POINTS = 10
UNIFORM_POINTS = 500
# Estimates of one comparison share their sample of directions, so differences are surer than the values.
EFFORT = 1 / 8
# One more than the random trials with which Optuna's samplers begin.
WARM_UP = 11

_warmed_up: set[tuple[Algorithm, int, int]] = set()


class Trials(NamedTuple):
    """Everything that a run evaluated, in order."""

    genes: Genes
    values: Values
    final: Indexes
    """The rows of its last population."""

    def save(self, path: Path) -> None:
        """Write the trials to an .npz file."""
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **self._asdict())

    @classmethod
    def load(cls, path: Path) -> "Trials":
        """Read trials that `save` wrote."""
        try:
            with np.load(path, allow_pickle=False) as stored:
                return cls(*(stored[name] for name in cls._fields))
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged; delete it to run it again") from error


class _Searched(NamedTuple):
    batches: list[Batch]
    final: Indexes
    spearman: list[float | None]


@dataclass(frozen=True)
class HypervolumeIndicator:
    """Measures hypervolume, given how values become costs and a reference point."""

    goal: Goal
    costs: Callable[[Values], Costs]
    reference: Costs | float = REFERENCE

    def feasible(self, values: Values) -> Costs:
        """Return the costs of the rows that meet the constraints."""
        return self.costs(values[self.goal.violation(values) == 0])

    def measure(self, result: RunResult, trials: Trials, population: int) -> None:
        """Fill in a result's hypervolumes: of all trials, of the last population, and over time."""
        found, final = (
            hypervolume(self.feasible(values), self.reference, EFFORT)
            for values in (trials.values, trials.values[trials.final])
        )
        generations = np.unique(np.linspace(1, -(-len(trials.values) // population), CURVE_POINTS).round())
        result.curve = [
            (end, hypervolume(self.feasible(trials.values[:end]), self.reference, EFFORT / 8).value)
            for end in (population * generations[:-1].astype(int)).tolist()
        ]
        result.curve.append((result.evaluations, found.value))
        result.figures |= {"hypervolume": found.value, "final_hypervolume": final.value}
        result.is_exact = found.exact and final.exact


def run_search(
    problem: BenchmarkProblem, algorithm: Algorithm, population: int, budget: int, seed: int
) -> tuple[RunResult, Trials]:
    """Search a problem for `budget` evaluations, and return the measurements and the trials."""

    evaluating = np.zeros(2)

    def timed_values(genes: Genes, values: Callable[[Genes], Values] = problem.values) -> Values:
        began = _clocks()
        found = values(genes)
        evaluating[:] += _clocks() - began
        return found

    def run(evaluations: int) -> _Searched:
        runner = _run_external if algorithm.library else _run_selector
        # Runs on images share their evaluations, so counting those would charge whichever came first.
        charged = replace(problem, values=timed_values) if problem.images else problem
        return runner(charged, algorithm, population, evaluations, seed)

    # A short warm-up, once in each process, keeps imports and cold caches out of the timings.
    if (key := (algorithm, len(problem.names), population)) not in _warmed_up:
        run(WARM_UP if algorithm.library == "optuna" else 2 * population)
        _warmed_up.add(key)
    with threadpool_limits(1):
        began = _clocks() - evaluating
        batches, final, spearman = run(budget)
        seconds, cpu_seconds = (_clocks() - evaluating - began).tolist()
        costs: dict[str, float | None] = {"seconds": seconds, "cpu_seconds": cpu_seconds}
        if not algorithm.library:
            search = _search(problem, algorithm, population, seed)
            costs["peak_mb"] = _peak_megabytes(lambda: _replay(search, [batches[0], *batches[1:][-2:]]))
    everything = concatenated(batches)
    trials = Trials(everything.genes, everything.values, final)
    result = _result(HypervolumeIndicator(problem.goal, problem.on_scale), trials, len(trials.genes), population, costs)
    if problem.true_front is not None:
        result.figures |= distances(problem.scaled(everything), problem.true_front)
    result.spearman = tuple(spearman)
    return result, trials


def _clocks() -> Values:
    return np.array([time.perf_counter(), time.process_time()])


def distances(found: Costs, front: Costs) -> dict[str, float | None]:
    """Return IGD+ and additive epsilon of the points found, against a reference front."""
    if not len(found) or not len(front):
        return {}
    found = found[non_dominated(found)]
    return {
        "igd_plus": float(moocore.igd_plus(found, ref=front)),
        "epsilon": float(moocore.epsilon_additive(found, ref=front)),
    }


def _search(problem: BenchmarkProblem, algorithm: Algorithm, population: int, seed: int) -> Search:
    surrogate: SurrogateInputs | None
    if images := problem.images:
        surrogate = images.strategy.surrogate_inputs(images.problem, images.evaluator, algorithm.screen)
    else:
        # Every column counts as expensive here, so a surrogate predicts them all.
        width, features = len(problem.names) + len(problem.columns), problem.variation.features
        surrogate = SurrogateInputs(range(width), lambda genes: np.zeros((len(genes), width)), features)
    engine = Engine(problem.variation, problem.goal, population, algorithm.make_selector, algorithm.screen, surrogate)
    return engine.new_search(seed)


def _run_selector(
    problem: BenchmarkProblem, algorithm: Algorithm, population: int, budget: int, seed: int
) -> _Searched:
    search, batches, spearman = _search(problem, algorithm, population, seed), [], []
    for batch in search.run(problem.evaluate, budget):
        batches.append(batch)
        # The predictors are fitted again only for the next generation.
        if problem.images and isinstance(search.preselector, PredictorPreselector):
            spearman.append(search.preselector.spearman(batch)[problem.images.accuracy])
    assert search.population is not None
    rows = {genes.tobytes(): row for row, genes in enumerate(concatenated(batches).genes)}
    final = np.array([rows[genes.tobytes()] for genes in search.population.genes], dtype=np.intp)
    return _Searched(batches, final, spearman)


def _run_external(
    problem: BenchmarkProblem, algorithm: Algorithm, population: int, budget: int, seed: int
) -> _Searched:
    archive, library = problem.archive(budget, seed), adapter_of(str(algorithm.library))
    with reporting_user_errors(algorithm.name), seeded_globals(seed):
        final = library.run(algorithm.code, archive, population)
    return _Searched(archive.batches, final, [])


def uniform_points(count: int, seed: int) -> Costs:
    """Return the random points in the unit cube from which `run_uniform_selection` selects."""
    return np.random.default_rng([seed, count]).random((UNIFORM_POINTS, count))


def run_uniform_selection(count: int, algorithm: Algorithm, keep: int, seed: int) -> tuple[RunResult, Trials]:
    """Run the A* paper's experiment: one selection from uniform points. Its trials are the points kept."""
    points = uniform_points(count, seed)
    algorithm.make_selector(seed)(points, keep)
    began = time.perf_counter()
    kept = points[algorithm.make_selector(seed)(points, keep)]
    costs: dict[str, float | None] = {"seconds": time.perf_counter() - began}
    costs["peak_mb"] = _peak_megabytes(lambda: algorithm.make_selector(seed)(points, keep))
    trials = Trials(kept, kept, np.arange(keep))
    result = _result(HypervolumeIndicator(Goal([1] * count), np.asarray), trials, UNIFORM_POINTS, keep, costs)
    result.figures["area_3d"] = hull_area(kept[:, :3])
    return result, trials


def hull_area(points: Costs) -> float | None:
    """Return the surface area of the points' convex hull, which is how the paper's "3D area" is read here."""
    try:
        return float(ConvexHull(points).area) if points.shape[1] == 3 else None
    except QhullError:
        return None


def _result(
    indicator: HypervolumeIndicator, trials: Trials, evaluations: int, population: int, costs: dict[str, float | None]
) -> RunResult:
    final = indicator.feasible(trials.values[trials.final])
    figures = dict.fromkeys(("hypervolume", "final_hypervolume", "igd_plus", "epsilon")) | {
        "spread": float(pdist(final).mean()) if len(final) > 1 else None,
        "distance_to_ideal": float(np.linalg.norm(final, axis=1).mean()) if len(final) else None,
    }
    result = RunResult(
        figures=figures | costs, is_exact=True, evaluations=evaluations, curve=[], population=final.round(4).tolist()
    )
    indicator.measure(result, trials, population)
    return result


def _replay(search: Search, batches: list[Batch]) -> None:
    for batch in batches:
        search.absorb(batch)
    search.propose()


def _peak_megabytes(work: Callable[[], object]) -> float:
    """Return the peak memory that `work` allocates. Tracing is slow, so the timed run is a separate one."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
