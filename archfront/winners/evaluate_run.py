"""Evaluate a run's winners: say what will be done, give each its weights, and store each score as it comes."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError
from archfront.common.folders import shell_path
from archfront.common.messages import log
from archfront.datasets.images import Data
from archfront.problem.settings import ProblemSettings, Settings
from archfront.reports.files import write_outputs
from archfront.reports.margins import margin_of
from archfront.spaces.space import Space
from archfront.store.run import StoredRun, writing
from archfront.tables.writer import Columns
from archfront.training.accuracy import RECALIBRATION_IMAGES
from archfront.training.durations import in_words, seconds_for
from archfront.training.recipes import Recipe
from archfront.weights.source import NO_WEIGHTS, WeightSource
from archfront.winners.builder import Builder
from archfront.winners.evaluate import accuracy_table, refuse_unused
from archfront.winners.files import write_winners
from archfront.winners.lookup import named_network
from archfront.winners.networks import stored_network
from archfront.winners.run_data import fitting_data, follow_if_moved, testing_data
from archfront.winners.selection import select_winners
from archfront.winners.trained import (
    finish_in_run,
    require_same_classes,
    run_weights,
    score_again,
    source_in_run,
)


def evaluate_run(folder: Path, winner: int | None, settings: ProblemSettings, trusted: Collection[Any]) -> Columns:
    """Evaluate one winner or all. Those with weights keep them, unless --weights or --epochs asks for new ones."""
    refuse_unused(settings, ("space", "resolution", "stem", "seed"), "a run has its own")
    with writing(folder) as run, settings.executor() as executor:
        space = run.space(trusted)
        builder = Builder(run, space)
        first = named_network(space, run.results.winners, winner, None) if run.results.winners else None
        asked = [first] if first and winner is not None else run.results.winners
        only_scores = settings.weights is None and settings.epochs is None and {*asked} <= run.results.trained.keys()
        data = testing_data(run, settings, first) if first and only_scores else fitting_data(run, settings, first)
        follow_if_moved(run, data)
        if not run.results.winners:
            _select_winners(run, builder, space)
        archs = run.results.winners if winner is None else [named_network(space, run.results.winners, winner, None)]
        epochs = run.settings.epochs if settings.epochs is None else settings.epochs
        kept = [arch for arch in archs if _keeps_weights(run, arch, settings, data, epochs)]
        for arch in kept:
            require_same_classes(run.results.trained[arch], data)

        def publish(arch: str) -> None:
            write_winners(run, builder, only=arch)
            write_outputs(run)
            log.info("Winner %d: %s.", run.results.winners.index(arch) + 1, _score_in_words(run, arch))

        source = None
        if fresh := [arch for arch in archs if arch not in kept]:
            source = source_in_run(run, space, space.parse_all(fresh), data, run_weights(run, settings.weights))
        elif not only_scores:
            # Nothing is fitted after all, so no image needs to be set apart.
            data = testing_data(run, settings, archs[0])
        _announce(run, space, kept, fresh, source, data, epochs)
        if source:
            finish_in_run(run, source, fresh, epochs, executor, publish)
        for arch in kept:
            with run.changing():
                score_again(run, arch, stored_network(run, space, arch), data)
                publish(arch)
        return accuracy_table(run, [arch for arch in archs if arch in run.results.trained])


def _select_winners(run: StoredRun, builder: Builder, space: Space) -> None:
    with run.changing():
        run.results.winners = select_winners(run, run.settings.winners or Settings().winners, builder.build, space)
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
    steps, loads = [], dict.fromkeys(kept, (len(data.test), 0))
    if source:
        epochs = source.recipe(None if source.is_ready else epochs).epochs
        calibrated = min(RECALIBRATION_IMAGES, len(data.calibration))
        loads |= dict.fromkeys(fresh, (calibrated + len(data.test), epochs and epochs * len(data.train)))
        steps += [f"start {_winners(len(fresh))} from {source.origin}", source.fitting(epochs)]
    steps.append(f"score {_winners(len(loads))} on {len(data.test):,} test images")
    sized = replace(space, classes=len(data.classes))
    seconds = sum(seconds_for(sized.module(space.parse(arch)), data.test, *load) for arch, load in loads.items())
    plan = ", ".join(steps[:-1]) + " and " * bool(steps[:-1]) + steps[-1]
    log.info("This will %s. It takes %s here, and each score is stored as it comes.", plan, in_words(seconds))


def _winners(count: int) -> str:
    return "1 winner" if count == 1 else f"{count} winners"


def _score_in_words(run: StoredRun, arch: str) -> str:
    trained = run.results.trained[arch]
    return f"top-1 {trained.top1:.1f}% ± {margin_of(trained.top1, trained.images):.1f} on {trained.images:,} images"


def _keeps_weights(run: StoredRun, arch: str, settings: ProblemSettings, data: Data, epochs: int | None) -> bool:
    """A shorter training never takes the place of a longer one, unless --weights starts on other classes."""
    if not (trained := run.results.trained.get(arch)):
        return False
    if settings.weights is None and settings.epochs is None:
        return True
    if epochs is None and run.plan.is_of_cuts:
        # These are tuned for an amount of work, and held-out images then choose.
        return False
    if epochs is None:
        epochs = 0 if data.is_imagenet else Recipe().epochs
    if trained.epochs <= epochs or (settings.weights and trained.classes != data.classes):
        return False
    number, start = run.results.winners.index(arch) + 1, settings.weights or NO_WEIGHTS
    again = (
        f". To start it again: `{run.command('train')} --winner {number} --replace --weights {shell_path(Path(start))}`"
    )
    log.warning(
        "winner %d keeps its weights, which were trained for more epochs: %d, not %d%s",
        *(number, trained.epochs, epochs, again if settings.weights or not run.plan.is_of_cuts else ""),
    )
    return True
