"""Load the images that a run's networks are trained and tested on, and follow them when they are moved."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from archfront.common.errors import InputError
from archfront.datasets.history import History
from archfront.datasets.imagenet import is_imagenet_classifier
from archfront.datasets.images import Data
from archfront.datasets.reading import Reading
from archfront.datasets.sources import load_test_data
from archfront.migrations.images import recover_run_history
from archfront.problem.options import TrainingOptions, absolute
from archfront.store.records import Trained
from archfront.store.run import StoredRun

NO_DATA = "accuracy is measured on images: give --data"


def fitting_data(run: StoredRun, given: TrainingOptions, arch: str | None = None) -> Data:
    """Load the images to train on: `--data`, or else those that `arch` or the run was trained on.

    A folder that was only used to test a network is never the default.
    """
    trained = _trained(run, arch)
    source, imagenet = _source(run, given, trained)
    recover_history(run, source)
    data = run.load_images(
        source,
        imagenet=imagenet,
        reading=_reading(run, given, trained),
        mirror=run.config.mirror if given.mirror is None else given.mirror,
    )
    if trained and trained.classes == data.classes:
        data = replace(data, keeps_class=trained.keeps_class | data.keeps_class)
        data = data.with_levels(trained.preprocessing.levels or data.test.levels)
    return data


def testing_data(run: StoredRun, given: TrainingOptions, arch: str) -> Data:
    """Load the images to test a trained network on: all of `--data`, or of the run's own, that it never saw."""
    trained = run.results.trained[arch]
    source, imagenet = _source(run, given, trained)
    if not (history := recover_history(run, source)):
        return fitting_data(run, given, arch)
    return load_test_data(
        source, trained.classes, history, run.config.seed, imagenet=imagenet, reading=_reading(run, given, trained)
    )


def recover_history(run: StoredRun, source: str) -> History | None:
    """Return the images that the run has used. An old run finds them again in its folders, or at `source`."""
    if not run.results.history:
        config, plan = run.config, run.plan
        run.results.history = recover_run_history(
            _folders(run), config.data, plan.images, source, config.seed, plan.split_rule
        )
    return run.results.history


def _folders(run: StoredRun) -> set[str]:
    """Return the images that the run was searched or trained on."""
    trained_on = (trained.training_data or trained.data for trained in run.results.trained.values())
    return set(filter(None, [run.config.data, *trained_on]))


def follow_data(run: StoredRun, source: str) -> None:
    """Point a run at the folder to which its images were moved."""
    if not run.options.data:
        raise InputError("--data has no use here: the run was searched without images")
    run.refuse_later_settings()
    source = absolute(source)
    has_fingerprint = run.stored_plan and run.plan.images
    if has_fingerprint and not run.was_searched_on(fitting_data(run, TrainingOptions(data=source))):
        raise InputError(f"{source} does not hold the images that the run began with, under their names")
    run.move_data(run.options.data, source)


def follow_if_moved(run: StoredRun, data: Data) -> None:
    """Point a run at `data` if the run's own folder is gone and `data` has exactly its test images."""
    history = run.results.history
    if not history or run.later_settings or set(data.test.contents) != set(history.tested.split()):
        return
    for folder in _folders(run):
        if Path(folder).is_absolute() and not Path(folder).exists():
            run.move_data(folder, data.name)


def imagenet_option_for(classes: Sequence[str]) -> bool | None:
    """Return the `imagenet` option with which to read new images for a network that has these classes.

    A network trained on a few folders named by WordNet ids has one output for each, and not all of
    ImageNet's.
    """
    return None if is_imagenet_classifier(classes) else False


def _trained(run: StoredRun, arch: str | None) -> Trained | None:
    return run.results.trained.get(arch or "") or next(reversed(run.results.trained.values()), None)


def _source(run: StoredRun, given: TrainingOptions, trained: Trained | None) -> tuple[str, bool | None]:
    """Return where the images are, and whether their labels are ImageNet's."""
    usual = (trained.training_data or trained.data) if trained else run.config.data
    if not (source := absolute(given.data) if given.data else usual):
        raise InputError(NO_DATA)
    if not given.data and Path(source).is_absolute() and not Path(source).exists():
        raise InputError(f"{source} is gone; say with --data where the images are now")
    if given.imagenet is not None:
        return source, given.imagenet
    if not trained:
        return source, run.config.imagenet if source == usual else None
    is_own = source == usual or not Path(str(usual)).exists()
    return source, is_imagenet_classifier(trained.classes) if is_own else imagenet_option_for(trained.classes)


def _reading(run: StoredRun, given: TrainingOptions, trained: Trained | None) -> Reading:
    """Return how to read the images: as the user says now, and else, if they are the run's own, as before."""
    usual = (trained.training_data or trained.data) if trained else run.config.data
    if given.data and usual and absolute(given.data) != usual and Path(usual).exists():
        return given.reading
    before = trained.reading if trained else run.config.reading
    return before._replace(**{name: value for name, value in given.reading._asdict().items() if value})
