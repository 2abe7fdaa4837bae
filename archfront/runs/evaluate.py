"""`archfront evaluate` on a run: give the winners trained weights, and store each test score as it comes."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError
from archfront.common.executors import Executor
from archfront.common.folders import shell_path
from archfront.common.messages import log
from archfront.datasets.images import Data
from archfront.problem.options import ProblemOptions
from archfront.reports.files import write_outputs
from archfront.reports.margins import margin_of
from archfront.runs.strategy import Strategy, strategy_of
from archfront.spaces.space import Space
from archfront.store.run import StoredRun, writing
from archfront.tables.writer import Columns
from archfront.training.accuracy import RECALIBRATION_IMAGES
from archfront.training.durations import estimate_seconds, format_duration
from archfront.weights.source import NO_WEIGHTS, WeightSource
from archfront.winners.builder import Builder
from archfront.winners.evaluate import accuracy_table, refuse_unused
from archfront.winners.files import write_winners
from archfront.winners.lookup import named_network
from archfront.winners.networks import stored_network
from archfront.winners.run_data import fitting_data, follow_if_moved, testing_data
from archfront.winners.selection import note_changed_winners
from archfront.winners.trained import (
    require_same_classes,
    rescore,
    run_weights,
    source_in_run,
    train_and_store,
)


def evaluate_run(
    folder: Path, winner: int | None, options: ProblemOptions, trusted: Collection[Any], executor: Executor
) -> Columns:
    """Evaluate one winner or all. Those with weights keep them, unless --weights or --epochs asks for new ones."""
    refuse_unused(options, ("space", "resolution", "stem", "seed"), "a run has its own")
    with writing(folder) as run:
        space = run.space(trusted)
        builder, strategy = Builder(run, space), strategy_of(run, space)
        first = named_network(space, run.results.winners, winner, None) if run.results.winners else None
        asked = [first] if first and winner is not None else run.results.winners
        only_scores = options.weights is None and options.epochs is None and {*asked} <= run.results.trained.keys()
        data = testing_data(run, options, first) if first and only_scores else fitting_data(run, options, first)
        follow_if_moved(run, data)
        if not run.results.winners:
            _select_winners(run, builder, strategy)
        archs = run.results.winners if winner is None else [named_network(space, run.results.winners, winner, None)]
        epochs = run.config.epochs if options.epochs is None else options.epochs
        kept = [arch for arch in archs if _keeps_weights(run, strategy, arch, options, data, epochs)]
        for arch in kept:
            require_same_classes(run.results.trained[arch], data)

        def publish(arch: str) -> None:
            write_winners(run, builder, only=arch)
            write_outputs(run)
            log.info("Winner %d: %s.", run.results.winners.index(arch) + 1, _score_in_words(run, arch))

        source = None
        if fresh := [arch for arch in archs if arch not in kept]:
            source = source_in_run(run, space, space.parse_all(fresh), data, run_weights(run, options.weights))
        elif not only_scores:
            # Nothing is fitted after all, so no image needs to be set apart.
            data = testing_data(run, options, archs[0])
        _announce(run, space, kept, fresh, source, data, epochs)
        if source:
            train_and_store(run, source, fresh, epochs, executor, publish)
        for arch in kept:
            with run.transaction():
                rescore(run, arch, stored_network(run, space, arch), data)
                publish(arch)
        return accuracy_table(run, [arch for arch in archs if arch in run.results.trained])


def _select_winners(run: StoredRun, builder: Builder, strategy: Strategy) -> None:
    with run.transaction():
        count = run.config.winners or Space.default_winners
        run.results.winners = strategy.select_winners(run, count, builder.build)
        note_changed_winners(run, run.results.winners, count)
        if not run.results.winners:
            raise InputError(f"the run {run.folder} has no network that meets its constraints")
        write_winners(run, builder)
        write_outputs(run)


def _announce(
    run: StoredRun,
    space: Space,
    kept: Sequence[str],
    fresh: Sequence[str],
    source: WeightSource | None,
    data: Data,
    epochs: int | None,
) -> None:
    """Log what the evaluation will do and how long it should take."""
    steps, loads = [], dict.fromkeys(kept, (len(data.test), 0))
    if source:
        epochs = source.recipe(None if source.needs_no_training else epochs).epochs
        calibrated = min(RECALIBRATION_IMAGES, len(data.calibration))
        loads |= dict.fromkeys(fresh, (calibrated + len(data.test), epochs and epochs * len(data.train)))
        steps += [f"start {_winners(len(fresh))} from {source.origin}", source.describe_fitting(epochs)]
    steps.append(f"score {_winners(len(loads))} on {len(data.test):,} test images")
    sized = replace(space, classes=len(data.classes))
    seconds = sum(estimate_seconds(sized.module(space.parse(arch)), data.test, *load) for arch, load in loads.items())
    plan = ", ".join(steps[:-1]) + " and " * bool(steps[:-1]) + steps[-1]
    log.info("This will %s. It takes %s here, and each score is stored as it comes.", plan, format_duration(seconds))


def _winners(count: int) -> str:
    return "1 winner" if count == 1 else f"{count} winners"


def _score_in_words(run: StoredRun, arch: str) -> str:
    trained = run.results.trained[arch]
    return f"top-1 {trained.top1:.1f}% ± {margin_of(trained.top1, trained.objects):.1f} on {trained.images:,} images"


def _keeps_weights(
    run: StoredRun, strategy: Strategy, arch: str, options: ProblemOptions, data: Data, epochs: int | None
) -> bool:
    """Tell whether a winner is scored without new training. A shorter training never replaces a longer one."""
    if not (trained := run.results.trained.get(arch)):
        return False
    if options.weights is None and options.epochs is None:
        return True
    default_epochs = strategy.default_epochs(data)
    epochs = default_epochs if epochs is None else epochs
    if epochs is None or trained.epochs <= epochs or (options.weights and trained.classes != data.classes):
        return False
    number, start = run.results.winners.index(arch) + 1, options.weights or NO_WEIGHTS
    again = (
        f". To start it again: `{run.command('train')} --winner {number} --replace --weights {shell_path(Path(start))}`"
    )
    log.warning(
        "winner %d keeps its weights, which were trained for more epochs: %d, not %d%s",
        *(number, trained.epochs, epochs, again if options.weights or default_epochs is not None else ""),
    )
    return True
