"""Accuracy on test images, for a network's file, a table's architectures or a timm model."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from archfront.common.errors import DivergedError, InputError
from archfront.common.messages import log
from archfront.datasets.history import NO_HISTORY, History
from archfront.datasets.images import SplitRule
from archfront.datasets.sources import load_data, load_test_data
from archfront.deploy.predict import Classifier
from archfront.deploy.scoring import file_accuracies
from archfront.problem.from_settings import scoring_problem
from archfront.problem.settings import ProblemSettings
from archfront.reports.margins import margin_of
from archfront.store.records import Trained
from archfront.store.run import StoredRun
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.writer import Columns
from archfront.training.accuracy import Accuracy
from archfront.weights import timm_models
from archfront.weights.catalogue import source_of
from archfront.winners.run_data import NO_DATA, reading_for

SCORED_AS_IT_IS = ("weights", "epochs", "mirror", "space", "resolution", "stem")


def evaluate_timm(target: str, settings: ProblemSettings) -> Columns:
    refuse_unused(settings, SCORED_AS_IT_IS, "a timm model is scored as it was published")
    data = load_test_data(_source(settings), None, NO_HISTORY, settings.seed, imagenet=settings.imagenet)
    return _table([target], [timm_models.score_timm(target.removeprefix("timm:"), data)], ["published by timm"])


def evaluate_file(model: Path, settings: ProblemSettings) -> Columns:
    """Score a network's file. Its card tells which images it learned from, and none of those is scored."""
    refuse_unused(settings, SCORED_AS_IT_IS, "a file is scored as it is")
    classifier, source = Classifier(model), _source(settings)
    card, classes = classifier.card, classifier.classes
    seed = settings.seed if "seed" in settings.model_fields_set else card.split.seed
    imagenet = reading_for(classes) if settings.imagenet is None else settings.imagenet
    history = History(card.split.seen or "")
    if card.split.seen is None:
        history = _presumed_history(source, seed, card.split.rule, classes)
    test = load_test_data(source, classes, history, seed, imagenet=imagenet).with_levels(classifier.steps.levels).test
    return _table([card.arch], file_accuracies([classifier.forward], test, classifier.steps), [card.weights])


def _presumed_history(source: str, seed: int, rule: SplitRule, classes: list[str]) -> History:
    """A card of an earlier release lists no images, so a folder with its classes may be the one that it learnt from."""
    with suppress(InputError):
        if (data := load_data(source, seed, rule, quiet=True)).unsplit and set(data.classes) <= set(classes):
            log.warning("the card does not list its training images, so only the test split of %s is scored", source)
            return History(" ".join(data.seen))
    return NO_HISTORY


def _source(settings: ProblemSettings) -> str:
    if not settings.data:
        raise InputError(NO_DATA)
    return settings.data


def evaluate_table(table: ArchitectureTable, settings: ProblemSettings) -> Columns:
    """Give each of a table's architectures its weights, and score it. Nothing is stored."""
    problem, genes = scoring_problem(settings.changed(objectives=("macs",)), table)
    if not (data := problem.context.data):
        raise InputError(NO_DATA)
    _ = data.calibration
    distinct, places = np.unique(genes, axis=0, return_inverse=True)
    source = source_of(problem.space)(problem.space, data, settings.weights, distinct)
    with settings.executor() as executor:
        rows = [
            (None, f"none: {each}") if isinstance(each, DivergedError) else (each.accuracy, each.origin)
            for each in source.finished(distinct, settings.epochs, executor)
        ]
    return _table(problem.space.texts(genes), *zip(*(rows[place] for place in places), strict=True))


def accuracy_table(run: StoredRun, archs: Sequence[str]) -> Columns:
    trained = [run.results.trained[arch] for arch in archs]
    return _table(archs, trained, [each.origin for each in trained])


def refuse_unused(settings: ProblemSettings, unused: Sequence[str], reason: str) -> None:
    if fields := settings.model_fields_set.intersection(unused):
        raise InputError(f"--{min(fields)} has no use here: {reason}")


def _table(
    archs: Sequence[str | None], scores: Sequence[Accuracy | Trained | None], origins: Sequence[str | None]
) -> Columns:
    """A network whose training diverged has None for its score."""
    return {
        "arch": list(archs),
        "top1": [each.top1 if each else np.nan for each in scores],
        "top5": [each.top5 if each else np.nan for each in scores],
        "weights": list(origins),
        "images": [each.images if each else 0 for each in scores],
        "top1_margin": [margin_of(each.top1, each.images) if each else np.nan for each in scores],
    }
