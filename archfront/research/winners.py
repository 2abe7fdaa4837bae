"""Pick the winners of each run of a comparison on images, and train and time each distinct network once."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from archfront.common.errors import DivergedError
from archfront.common.executors import Executor
from archfront.common.files import digest
from archfront.common.messages import log
from archfront.evolution.arrays import Genes
from archfront.objectives.catalogue import COSTS
from archfront.research.comparison import Comparison, RunId, Winner
from archfront.research.problems import OnImages
from archfront.store.comparison import WINNER, ComparisonStore, TrainedWinner
from archfront.weights.catalogue import source_of
from archfront.winners.spreading import better_than_cheaper, spread_by_cost_ratio, spread_evenly

GROUP_SIZE = 8
"""So many are trained and timed together, and then stored."""


def train_winners(comparison: Comparison, store: ComparisonStore, executor: Executor) -> None:
    """Fill in `comparison.winners`, training those that the store lacks. The runs of the ablation have none."""
    if not (images := comparison.images) or not comparison.options.winners:
        return
    picks = {
        run_id: _picks(comparison, run_id) for run_id in comparison.results if run_id.algorithm in comparison.algorithms
    }
    data = [images.data.search_fingerprint, images.data.test.fingerprint]
    keys = {arch: WINNER + digest(json.dumps([arch, data])) for picked in picks.values() for arch in picked}
    trained = store.winners()
    if left := [arch for arch, key in keys.items() if key not in trained]:
        log.info("Training %d distinct winners; %d more are stored.", len(left), len(keys) - len(left))
    for start in range(0, len(left), GROUP_SIZE):
        group = left[start : start + GROUP_SIZE]
        measured = _train_and_time(images, images.problem.space.parse_all(group), executor)
        new = {keys[arch]: winner for arch, winner in zip(group, measured, strict=True)}
        store.write({key: winner.model_dump_json() for key, winner in new.items()})
        trained |= new
    comparison.winners = {
        run_id: [Winner(arch, top1, trained[keys[arch]]) for arch, top1 in picked.items()]
        for run_id, picked in picks.items()
    }


def _picks(comparison: Comparison, run_id: RunId) -> dict[str, float]:
    """Return a run's most accurate network and cheaper ones, each with its accuracy in the search."""
    problem, trials = comparison.problems[run_id.objectives], comparison.trials(run_id)
    images, count = problem.images, comparison.options.winners
    assert images and count
    if not trials or not (is_feasible := problem.goal.violation(trials.values) == 0).any():
        return {}
    genes, values = trials.genes[is_feasible], trials.values[is_feasible]
    columns = (column for column, name in enumerate(problem.names) if name in COSTS or images.problem.is_latency(name))
    cost = next(columns, None)
    top1, costs = values[:, images.accuracy], _counted(images, "macs", genes) if cost is None else values[:, cost]
    front = better_than_cheaper(-top1, costs)
    if costs.min() > 0:
        rows = front[spread_by_cost_ratio(top1[front], costs[front], count, 100 / len(images.data.classes))]
    else:
        rows = front[spread_evenly(costs[front], count)]
    return dict(zip(images.problem.space.texts(genes[rows]), top1[rows].tolist(), strict=True))


def _counted(images: OnImages, name: str, genes: Genes) -> np.ndarray:
    return images.evaluator.values(images.problem.objective(name), genes)


def _train_and_time(images: OnImages, genes: Genes, executor: Executor) -> list[TrainedWinner]:
    from archfront.deploy.devices.measure import stopwatch_for, time_with_retries
    from archfront.deploy.devices.this_machine import timing_lock
    from archfront.deploy.runtime import local_runtime
    from archfront.deploy.spec import spec_of
    from archfront.winners.builder import ROUNDS

    context, runtime = images.problem.context, local_runtime(images.problem.config.runtime, "float32")
    source = source_of(context.space)(context.space, images.data, context.weights, genes, context.folder)
    with _without_new_checkpoints(context.folder):
        outcomes = list(source.finished(genes, context.epochs, executor))
    finished = {place: each for place, each in enumerate(outcomes) if not isinstance(each, DivergedError)}
    if len(finished) < len(genes):
        log.warning("the training of %d winners diverged, so they have no top1", len(genes) - len(finished))
    with timing_lock(), runtime.timing():
        calls = [runtime.timed_call(spec_of(each.network)) for each in finished.values()]
        timings = dict(zip(finished, time_with_retries(stopwatch_for(runtime), calls, ROUNDS), strict=True))
    sizes = zip(_counted(images, "macs", genes), _counted(images, "params", genes), strict=True)
    return [
        TrainedWinner(
            top1=finished[place].accuracy.top1 if place in finished else None,
            macs=int(macs),
            params=int(params),
            latency_ms=timings[place].milliseconds if place in finished else None,
        )
        for place, (macs, params) in enumerate(sizes)
    ]


@contextmanager
def _without_new_checkpoints(run: Path | None) -> Iterator[None]:
    """Remove what training adds to the timed search's folder. Hundreds of winners' weights would fill gigabytes."""

    def checkpoints() -> set[Path]:
        return set(run.glob("checkpoints/*")) if run else set()

    before = checkpoints()
    try:
        yield
    finally:
        for file in checkpoints() - before:
            file.unlink()
