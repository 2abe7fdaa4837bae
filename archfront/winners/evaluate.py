"""Accuracy on test images, for a run's winners, a network's file, a table's architectures or a timm model."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from archfront.common.errors import DivergedError, InputError, excerpt
from archfront.common.folders import shell_path
from archfront.common.messages import log
from archfront.datasets.images import Data
from archfront.problem.from_settings import scoring_problem
from archfront.problem.settings import ProblemSettings, Settings
from archfront.reports.files import write_outputs
from archfront.store.run import StoredRun, writing
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.writer import Columns
from archfront.training.recipes import Recipe
from archfront.weights import timm_models
from archfront.weights.catalogue import source_of
from archfront.weights.source import NO_WEIGHTS
from archfront.winners.builder import Builder
from archfront.winners.files import write_winners
from archfront.winners.networks import stored_network
from archfront.winners.selection import select_winners
from archfront.winners.shipping.predict import Classifier
from archfront.winners.shipping.scoring import file_accuracies
from archfront.winners.trained import finish_in_run, required_data, run_data, run_weights, score_again


def evaluate_timm(target: str, settings: ProblemSettings) -> Columns:
    unused = ("weights", "epochs", "space", "resolution", "stem")
    _refuse(settings.model_fields_set, unused, "a timm model is scored as it was published")
    score = timm_models.score_timm(target.removeprefix("timm:"), required_data(settings.data, settings.seed))
    return {"arch": [target], "top1": [score.top1], "top5": [score.top5], "weights": ["published by timm"]}


def evaluate_file(model: Path, settings: ProblemSettings) -> Columns:
    """Images that have no split of their own are split as the run's were, so that none that it learned is scored."""
    _refuse(
        settings.model_fields_set, ("weights", "epochs", "space", "resolution", "stem"), "a file is scored as it is"
    )
    classifier = Classifier(model)
    card = classifier.card
    seed = settings.seed if "seed" in settings.model_fields_set else card.split.seed
    data = required_data(settings.data, seed, card.split.rule)
    if unknown := [name for name in data.classes if name not in classifier.classes]:
        raise InputError(f"{data.name} has the class {excerpt(unknown[0])}, which {model} does not know")
    places = np.array([classifier.classes.index(name) for name in data.classes])
    test = replace(data.test, labels=places[data.test.labels])
    (score,) = file_accuracies([classifier.forward], test, classifier.steps)
    return {"arch": [card.arch], "top1": [score.top1], "top5": [score.top5], "weights": [card.weights]}


def evaluate_table(table: ArchitectureTable, settings: ProblemSettings) -> Columns:
    """Nothing is stored."""
    problem, genes = scoring_problem(settings.changed(objectives=("macs",)), table)
    data = problem.context.data or required_data(None, settings.seed)
    _ = data.train
    distinct, places = np.unique(genes, axis=0, return_inverse=True)
    source = source_of(problem.space)(problem.space, data, settings.weights, distinct)
    with settings.executor() as executor:
        rows = [
            (np.nan, np.nan, f"none: {each}")
            if isinstance(each, DivergedError)
            else (each.accuracy.top1, each.accuracy.top5, each.origin)
            for each in source.finished(distinct, settings.epochs, executor)
        ]
    top1, top5, origins = map(list, zip(*(rows[place] for place in places), strict=True))
    return {"arch": problem.space.texts(genes), "top1": top1, "top5": top5, "weights": origins}


def evaluate_run(folder: Path, settings: ProblemSettings, trusted: Collection[Any]) -> Columns:
    """Winners that have weights are scored as they are, unless --weights or --epochs asks for new ones."""
    _refuse(settings.model_fields_set, ("space", "resolution", "stem", "seed"), "a run has its own")
    with writing(folder) as run, settings.executor() as executor, run.changing():
        space, data = run.space(trusted), run_data(run, settings.data, next(iter(run.results.winners), None))
        builder = Builder(run, space)
        if not run.results.winners:
            select_winners(run, run.settings.winners or Settings().winners, builder.build, space)
        if not (winners := run.results.winners):
            raise InputError(f"the run {folder} has no network that meets its constraints")
        epochs = run.settings.epochs if settings.epochs is None else settings.epochs
        kept = [arch for arch in winners if _keeps_weights(run, arch, settings, data, epochs)]
        score_again(run, {arch: stored_network(run, space, arch) for arch in kept}, data)
        weights = run_weights(run, settings.weights)
        finish_in_run(run, space, [arch for arch in winners if arch not in kept], data, weights, epochs, executor)
        write_winners(run, builder)
        write_outputs(run)
        return accuracy_table(run, [arch for arch in winners if arch in run.results.trained])


def _keeps_weights(run: StoredRun, arch: str, settings: ProblemSettings, data: Data, epochs: int | None) -> bool:
    """A shorter training never takes the place of a longer one, unless --weights starts on other classes."""
    if not (trained := run.results.trained.get(arch)):
        return False
    if settings.weights is None and settings.epochs is None:
        return True
    if epochs is None:
        epochs = 0 if data.is_imagenet else Recipe().epochs
    if trained.epochs <= epochs or (settings.weights and trained.classes != data.classes):
        return False
    number = run.results.winners.index(arch) + 1
    log.warning(
        "winner %d keeps its weights, which were trained for more epochs: %d, not %d. To start it again: %s",
        *(number, trained.epochs, epochs),
        f"{run.command('train')} --winner {number} --weights {shell_path(Path(settings.weights or NO_WEIGHTS))}",
    )
    return True


def accuracy_table(run: StoredRun, archs: Sequence[str]) -> Columns:
    trained = [run.results.trained[arch] for arch in archs]
    figures = {name: [getattr(each, name) for each in trained] for name in ("top1", "top5")}
    return {"arch": list(archs)} | figures | {"weights": [each.origin for each in trained]}


def _refuse(given: set[str], unused: Sequence[str], reason: str) -> None:
    if fields := given.intersection(unused):
        raise InputError(f"--{min(fields)} has no use here: {reason}")
