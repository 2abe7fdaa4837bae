"""Measure accuracy outside a run: of a network's file, a table's architectures or a timm model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from archfront.common.errors import DivergedError, InputError
from archfront.common.executors import Executor
from archfront.datasets.balance import balanced_accuracy
from archfront.datasets.history import NO_HISTORY, History
from archfront.datasets.images import Images
from archfront.datasets.sources import load_test_data
from archfront.deploy.predict import Classifier
from archfront.deploy.scoring import file_accuracies
from archfront.migrations.images import recover_card_history
from archfront.problem.options import ProblemOptions
from archfront.problem.resolve import scoring_problem
from archfront.reports.margins import margin_of
from archfront.store.run import StoredRun
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.writer import Columns
from archfront.training.accuracy import Accuracy
from archfront.weights import timm_models
from archfront.weights.catalogue import source_of
from archfront.winners.answers import top1_with_repeats
from archfront.winners.run_data import NO_DATA, imagenet_option_for

COLUMNS, OPTIONAL = ("top1", "top5", "weights", "images", "top1_margin"), ("balanced_top1", "top1_with_repeats")
SCORED_AS_IT_IS = ("weights", "epochs", "mirror", "space", "resolution", "stem")


def evaluate_timm(target: str, options: ProblemOptions) -> Columns:
    """Score a pretrained timm model, named `timm:NAME`, on the test images."""
    refuse_unused(options, SCORED_AS_IT_IS, "a timm model is scored as it was published")
    data = load_test_data(
        _source(options), None, NO_HISTORY, options.seed, imagenet=options.imagenet, reading=options.reading
    )
    score = timm_models.score_timm(target.removeprefix("timm:"), data)
    return _table([target], [_row(score, data.test, "published by timm")])


def evaluate_file(model: Path, options: ProblemOptions) -> Columns:
    """Score a network's file, leaving out the images that its card says it was trained on."""
    refuse_unused(options, SCORED_AS_IT_IS, "a file is scored as it is")
    classifier, source = Classifier(model), _source(options)
    card, classes = classifier.card, classifier.classes
    seed = options.seed if "seed" in options.model_fields_set else card.split.seed
    imagenet = imagenet_option_for(classes) if options.imagenet is None else options.imagenet
    history, reading = History(card.split.seen or ""), options.reading
    reading = reading._replace(group=reading.group or card.split.group)
    if card.split.seen is None:
        history = recover_card_history(source, seed, card.split.rule, classes)
    data = load_test_data(source, classes, history, seed, imagenet=imagenet, reading=reading)
    data = data.with_levels(classifier.preprocessing.levels)

    def score(images: Images) -> list[Accuracy]:
        return file_accuracies([classifier.forward], images, classifier.preprocessing)

    (accuracy,) = score(data.test)
    repeats = top1_with_repeats(accuracy.top1, data, score)
    return _table([card.arch], [_row(accuracy, data.test, card.weights) | {"top1_with_repeats": repeats}])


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
        _row(None, data.test, f"none: {each}")
        if isinstance(each, DivergedError)
        else _row(each.accuracy, data.test, each.origin)
        for each in source.finished(distinct, options.epochs, executor)
    ]
    return _table(problem.space.texts(genes), [rows[place] for place in places])


def accuracy_table(run: StoredRun, archs: Sequence[str]) -> Columns:
    """Return the stored test accuracies of networks of a run."""
    rows = [
        dict(each)
        | {"weights": each.origin, "top1_margin": margin_of(each.top1, each.objects)}
        | {"balanced_top1": each.answers and balanced_accuracy(each.answers.labels, each.answers.predicted)}
        for each in (run.results.trained[arch] for arch in archs)
    ]
    return _table(archs, rows)


def refuse_unused(options: ProblemOptions, unused: Sequence[str], reason: str) -> None:
    """Raise InputError, with `reason`, if the user gave any of the `unused` options."""
    if fields := options.model_fields_set.intersection(unused):
        raise InputError(f"--{min(fields)} has no use here: {reason}")


def _row(score: Accuracy | None, test: Images, origin: str | None) -> dict[str, Any]:
    """Return a network's row of the table. One whose training diverged has no score."""
    if not score:
        return {"top1": np.nan, "top5": np.nan, "weights": origin, "images": 0, "top1_margin": np.nan}
    row = {"top1": score.top1, "top5": score.top5, "weights": origin, "images": score.images}
    balanced = balanced_accuracy(test.labels, score.predicted)
    return row | {"top1_margin": margin_of(score.top1, test.effective_count), "balanced_top1": balanced}


def _table(archs: Sequence[str | None], rows: Sequence[dict[str, Any]]) -> Columns:
    """Return the table of accuracies, without the optional columns that no row has a value for."""
    optional = [name for name in OPTIONAL if any(row.get(name) is not None for row in rows)]
    return {"arch": list(archs)} | {name: [row.get(name) for row in rows] for name in (*COLUMNS, *optional)}
