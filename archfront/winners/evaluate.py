"""Accuracy on test images, for a network's file, a table's architectures or a timm model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from archfront.common.errors import DivergedError, InputError, excerpt
from archfront.datasets.images import SPLIT_RULE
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
from archfront.winners.shipping.predict import Classifier
from archfront.winners.shipping.scoring import file_accuracies
from archfront.winners.trained import reading_for, required_data

SCORED_AS_IT_IS = ("weights", "epochs", "space", "resolution", "stem")


def evaluate_timm(target: str, settings: ProblemSettings) -> Columns:
    refuse_unused(settings, SCORED_AS_IT_IS, "a timm model is scored as it was published")
    data = required_data(settings.data, settings.seed, SPLIT_RULE, settings.imagenet)
    return _table([target], [timm_models.score_timm(target.removeprefix("timm:"), data)], ["published by timm"])


def evaluate_file(model: Path, settings: ProblemSettings) -> Columns:
    """Score a network's file. Its card tells which images it learned from, and none of those is scored."""
    refuse_unused(settings, SCORED_AS_IT_IS, "a file is scored as it is")
    classifier = Classifier(model)
    card = classifier.card
    seed = settings.seed if "seed" in settings.model_fields_set else card.split.seed
    imagenet = reading_for(classifier.classes) if settings.imagenet is None else settings.imagenet
    data = required_data(settings.data, seed, card.split.rule, imagenet).testing_all_but(card.split.seen)
    if unknown := [name for name in data.classes if name not in classifier.classes]:
        remedy = ". If the labels are ImageNet's classes, give --imagenet" if imagenet is None else ""
        raise InputError(f"{data.name} has the class {excerpt(unknown[0])}, which {model} does not know{remedy}")
    places = np.array([classifier.classes.index(name) for name in data.classes])
    test = replace(data.test, labels=places[data.test.labels])
    return _table([card.arch], file_accuracies([classifier.forward], test, classifier.steps), [card.weights])


def evaluate_table(table: ArchitectureTable, settings: ProblemSettings) -> Columns:
    """Give each of a table's architectures its weights, and score it. Nothing is stored."""
    problem, genes = scoring_problem(settings.changed(objectives=("macs",)), table)
    data = problem.context.data or required_data(None, settings.seed, SPLIT_RULE, None)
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
