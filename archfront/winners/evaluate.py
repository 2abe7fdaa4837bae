"""Measure accuracy outside a run: of a network's file, a table's architectures or a timm model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from archfront.common.errors import DivergedError, InputError
from archfront.common.executors import Executor
from archfront.datasets.history import NO_HISTORY, History
from archfront.datasets.sources import load_test_data
from archfront.deploy.predict import Classifier
from archfront.deploy.scoring import file_accuracies
from archfront.migrations.images import recover_card_history
from archfront.problem.options import ProblemOptions
from archfront.problem.resolve import scoring_problem
from archfront.reports.margins import margin_of
from archfront.store.records import Trained
from archfront.store.run import StoredRun
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.writer import Columns
from archfront.training.accuracy import Accuracy
from archfront.weights import timm_models
from archfront.weights.catalogue import source_of
from archfront.winners.run_data import NO_DATA, imagenet_option_for

SCORED_AS_IT_IS = ("weights", "epochs", "mirror", "space", "resolution", "stem")


def evaluate_timm(target: str, options: ProblemOptions) -> Columns:
    """Score a pretrained timm model, named `timm:NAME`, on the test images."""
    refuse_unused(options, SCORED_AS_IT_IS, "a timm model is scored as it was published")
    data = load_test_data(
        _source(options), None, NO_HISTORY, options.seed, imagenet=options.imagenet, reading=options.reading
    )
    return _table([target], [timm_models.score_timm(target.removeprefix("timm:"), data)], ["published by timm"])


def evaluate_file(model: Path, options: ProblemOptions) -> Columns:
    """Score a network's file, leaving out the images that its card says it was trained on."""
    refuse_unused(options, SCORED_AS_IT_IS, "a file is scored as it is")
    classifier, source = Classifier(model), _source(options)
    card, classes = classifier.card, classifier.classes
    seed = options.seed if "seed" in options.model_fields_set else card.split.seed
    imagenet = imagenet_option_for(classes) if options.imagenet is None else options.imagenet
    history = History(card.split.seen or "")
    if card.split.seen is None:
        history = recover_card_history(source, seed, card.split.rule, classes)
    test = (
        load_test_data(source, classes, history, seed, imagenet=imagenet, reading=options.reading)
        .with_levels(classifier.preprocessing.levels)
        .test
    )
    return _table([card.arch], file_accuracies([classifier.forward], test, classifier.preprocessing), [card.weights])


def _source(options: ProblemOptions) -> str:
    if not options.data:
        raise InputError(NO_DATA)
    return options.data


def evaluate_table(table: ArchitectureTable, options: ProblemOptions, executor: Executor) -> Columns:
    """Give each of a table's architectures its weights, and score it. Nothing is stored."""
    problem, genes = scoring_problem(options.changed(objectives=("macs",)), table)
    if not (data := problem.context.data):
        raise InputError(NO_DATA)
    data.require_calibration()
    distinct, places = np.unique(genes, axis=0, return_inverse=True)
    source = source_of(problem.space)(problem.space, data, options.weights, distinct)
    rows = [
        (None, f"none: {each}") if isinstance(each, DivergedError) else (each.accuracy, each.origin)
        for each in source.finished(distinct, options.epochs, executor)
    ]
    return _table(problem.space.texts(genes), *zip(*(rows[place] for place in places), strict=True))


def accuracy_table(run: StoredRun, archs: Sequence[str]) -> Columns:
    """Return the stored test accuracies of networks of a run."""
    trained = [run.results.trained[arch] for arch in archs]
    return _table(archs, trained, [each.origin for each in trained])


def refuse_unused(options: ProblemOptions, unused: Sequence[str], reason: str) -> None:
    """Raise InputError, with `reason`, if the user gave any of the `unused` options."""
    if fields := options.model_fields_set.intersection(unused):
        raise InputError(f"--{min(fields)} has no use here: {reason}")


def _table(
    archs: Sequence[str | None], scores: Sequence[Accuracy | Trained | None], origins: Sequence[str | None]
) -> Columns:
    """Return the table of accuracies. A network whose training diverged has None for its score."""
    return {
        "arch": list(archs),
        "top1": [each.top1 if each else np.nan for each in scores],
        "top5": [each.top5 if each else np.nan for each in scores],
        "weights": list(origins),
        "images": [each.images if each else 0 for each in scores],
        "top1_margin": [margin_of(each.top1, each.images) if each else np.nan for each in scores],
    }
