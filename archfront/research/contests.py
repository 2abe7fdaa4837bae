"""One contender on one problem with one seed, and what is measured of it."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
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
from archfront.evolution.selectors.custom import reporting_user_errors, seeded_globals
from archfront.research.arenas import Arena
from archfront.research.contenders import Contender, adapter_of
from archfront.runs.engine import Engine, SurrogateInputs
from archfront.store.comparison import RunResult

CURVE_POINTS = 10
UNIFORM_POINTS = 500
# Estimates of one comparison share their sample of directions, so differences are surer than the values.
EFFORT = 1 / 8
# One more than the random trials with which Optuna's samplers begin.
WARM_UP = 11

_warmed: set[tuple[Contender, int, int]] = set()


class Trials(NamedTuple):
    """Everything that a run evaluated, in order."""

    genes: Genes
    values: Values
    final: Indexes
    """The rows of its last population."""

    def save(self, path: Path) -> None:
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **self._asdict())

    @classmethod
    def load(cls, path: Path) -> "Trials":
        try:
            with np.load(path, allow_pickle=False) as stored:
                return cls(*(stored[name] for name in cls._fields))
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged; delete it to run it again") from error


@dataclass(frozen=True)
class Yardstick:
    """How hypervolume is taken: of which costs, and against what."""

    goal: Goal
    costs: Callable[[Values], Costs]
    reference: Costs | float = REFERENCE

    def feasible(self, values: Values) -> Costs:
        return self.costs(values[self.goal.violation(values) == 0])

    def measure(self, contest: RunResult, trials: Trials, population: int) -> None:
        """Set the contest's hypervolumes."""
        found, final = (
            hypervolume(self.feasible(values), self.reference, EFFORT)
            for values in (trials.values, trials.values[trials.final])
        )
        generations = np.unique(np.linspace(1, -(-len(trials.values) // population), CURVE_POINTS).round())
        contest.curve = [
            (end, hypervolume(self.feasible(trials.values[:end]), self.reference, EFFORT / 8).value)
            for end in (population * generations[:-1].astype(int)).tolist()
        ]
        contest.curve.append((contest.evaluations, found.value))
        contest.figures |= {"hypervolume": found.value, "final_hypervolume": final.value}
        contest.is_exact = found.exact and final.exact


def search_contest(
    arena: Arena, contender: Contender, population: int, budget: int, seed: int
) -> tuple[RunResult, Trials]:
    def run(evaluations: int) -> tuple[list[Batch], Indexes]:
        play = _run_outside if contender.library else _run_ours
        return play(arena, contender, population, evaluations, seed)

    # Once in a process it runs a little beforehand, so that imports and caches cost no contender anything.
    if (key := (contender, len(arena.names), population)) not in _warmed:
        run(WARM_UP if contender.library == "optuna" else 2 * population)
        _warmed.add(key)
    with threadpool_limits(1):
        began, began_cpu = time.perf_counter(), time.process_time()
        batches, final = run(budget)
        costs: dict[str, float | None] = {"seconds": time.perf_counter() - began}
        costs["cpu_seconds"] = time.process_time() - began_cpu
        if not contender.library:
            search = _search(arena, contender, population, seed)
            costs["peak_mb"] = _peak_megabytes(lambda: _replay(search, [batches[0], *batches[1:][-2:]]))
    everything = concatenated(batches)
    trials = Trials(everything.genes, everything.values, final)
    outcome = _outcome(Yardstick(arena.goal, arena.on_scale), trials, len(trials.genes), population, costs)
    if arena.true_front is not None:
        outcome.figures |= distances(arena.scaled(everything), arena.true_front)
    return outcome, trials


def distances(found: Costs, front: Costs) -> dict[str, float | None]:
    if not len(found) or not len(front):
        return {}
    found = found[non_dominated(found)]
    return {
        "igd_plus": float(moocore.igd_plus(found, ref=front)),
        "epsilon": float(moocore.epsilon_additive(found, ref=front)),
    }


def _search(arena: Arena, contender: Contender, population: int, seed: int) -> Search:
    # Every evaluation is charged here, so a surrogate predicts every column.
    width = len(arena.names) + len(arena.columns)
    surrogate = SurrogateInputs(range(width), lambda genes: np.zeros((len(genes), width)), arena.variation.features)
    engine = Engine(arena.variation, arena.goal, population, contender.make_selector, contender.screen, surrogate)
    return engine.new_search(seed)


def _run_ours(
    arena: Arena, contender: Contender, population: int, budget: int, seed: int
) -> tuple[list[Batch], Indexes]:
    search = _search(arena, contender, population, seed)
    batches = list(search.run(arena.evaluate, budget))
    assert search.population is not None
    rows = {genes.tobytes(): row for row, genes in enumerate(concatenated(batches).genes)}
    return batches, np.array([rows[genes.tobytes()] for genes in search.population.genes], dtype=np.intp)


def _run_outside(
    arena: Arena, contender: Contender, population: int, budget: int, seed: int
) -> tuple[list[Batch], Indexes]:
    archive, library = arena.archive(budget, seed), adapter_of(str(contender.library))
    with reporting_user_errors(contender.name), seeded_globals(seed):
        final = library.run(contender.code, archive, population)
    return archive.batches, final


def uniform_points(count: int, seed: int) -> Costs:
    return np.random.default_rng([seed, count]).random((UNIFORM_POINTS, count))


def uniform_contest(count: int, contender: Contender, keep: int, seed: int) -> tuple[RunResult, Trials]:
    """The experiment of the A* paper: one pick from uniform points. Its trials are the points kept."""
    points = uniform_points(count, seed)
    contender.make_selector(seed)(points, keep)
    began = time.perf_counter()
    kept = points[contender.make_selector(seed)(points, keep)]
    costs: dict[str, float | None] = {"seconds": time.perf_counter() - began}
    costs["peak_mb"] = _peak_megabytes(lambda: contender.make_selector(seed)(points, keep))
    trials = Trials(kept, kept, np.arange(keep))
    outcome = _outcome(Yardstick(Goal([1] * count), np.asarray), trials, UNIFORM_POINTS, keep, costs)
    outcome.figures["area_3d"] = hull_area(kept[:, :3])
    return outcome, trials


def hull_area(points: Costs) -> float | None:
    """Our reading of the paper's "3D area": the surface area of the convex hull of the first three objectives."""
    try:
        return float(ConvexHull(points).area) if points.shape[1] == 3 else None
    except QhullError:
        return None


def _outcome(
    yardstick: Yardstick, trials: Trials, evaluations: int, population: int, costs: dict[str, float | None]
) -> RunResult:
    final = yardstick.feasible(trials.values[trials.final])
    figures = dict.fromkeys(("hypervolume", "final_hypervolume", "igd_plus", "epsilon")) | {
        "spread": float(pdist(final).mean()) if len(final) > 1 else None,
        "distance_to_ideal": float(np.linalg.norm(final, axis=1).mean()) if len(final) else None,
    }
    outcome = RunResult(
        figures=figures | costs, is_exact=True, evaluations=evaluations, curve=[], population=final.round(4).tolist()
    )
    yardstick.measure(outcome, trials, population)
    return outcome


def _replay(search: Search, batches: list[Batch]) -> None:
    for batch in batches:
        search.absorb(batch)
    search.propose()


def _peak_megabytes(work: Callable[[], object]) -> float:
    """Apart from the timed run, since tracing slows it."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
