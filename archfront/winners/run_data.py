"""The images that a run's networks are fitted to and tested on, wherever they lie now."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.datasets.history import NO_HISTORY, History
from archfront.datasets.imagenet import is_imagenet_classifier
from archfront.datasets.images import Data
from archfront.datasets.sources import load_data, load_test_data
from archfront.problem.settings import ProblemSettings, TrainingSettings
from archfront.store.records import Trained
from archfront.store.run import StoredRun

NO_DATA = "accuracy is measured on images: give --data"


def fitting_data(run: StoredRun, given: TrainingSettings, arch: str | None = None) -> Data:
    """Load `--data`, or else the images that `arch` or the run was trained on, and never those that only scored it."""
    trained = _trained(run, arch)
    source, imagenet = _source(run, given, trained)
    mirror = run.settings.mirror if given.mirror is None else given.mirror
    history = history_of(run, source) or NO_HISTORY
    data = load_data(source, run.settings.seed, run.plan.split_rule, imagenet=imagenet, mirror=mirror, history=history)
    if trained and trained.classes == data.classes:
        data = replace(data, keeps_class=trained.keeps_class | data.keeps_class)
        data = data.with_levels(trained.preprocessing.levels or data.test.levels)
    return data


def testing_data(run: StoredRun, given: TrainingSettings, arch: str) -> Data:
    """Load every image of `--data`, or else of the run's own, that can test a trained network."""
    trained = run.results.trained[arch]
    source, imagenet = _source(run, given, trained)
    if not (history := history_of(run, source)):
        return fitting_data(run, given, arch)
    return load_test_data(source, trained.classes, history, run.settings.seed, imagenet=imagenet)


def history_of(run: StoredRun, source: str) -> History | None:
    """Return the images that the run has used. A run from before version 3 learns them from its own folders."""
    if run.results.history:
        return run.results.history
    folders = {run.settings.data, *(each.training_data or each.data for each in run.results.trained.values())}
    history = NO_HISTORY
    for folder in sorted(filter(None, folders)):
        if not (data := _as_it_was(run, folder, folder) or _as_it_was(run, folder, source)):
            log.warning(
                "this run is of a release that did not record its training images, and %s is gone or has changed. "
                "The split is made from file names, so renamed training images would count as test images",
                folder,
            )
            return None
        history = history.after(data)
    run.results.history = history
    return history


def follow_data(run: StoredRun, source: str) -> None:
    """Point a run at the folder to which its images were moved."""
    if not run.settings.data:
        raise InputError("--data has no use here: the run was searched without images")
    run.refuse_later_settings()
    source = str(ProblemSettings(data=source).anchored().data)
    if (
        run.stored_plan
        and run.plan.images
        and not run.was_searched_on(fitting_data(run, TrainingSettings(data=source)))
    ):
        raise InputError(f"{source} does not hold the images that the run began with, under their names")
    run.move_data(run.settings.data, source)


def follow_if_moved(run: StoredRun, data: Data) -> None:
    """Let a run remember `data` in place of its own folder, if that is gone and this one has its test images."""
    history = run.results.history
    if not history or run.later_settings or set(data.test.contents) != set(history.tested.split()):
        return
    for folder in {run.settings.data, *(each.training_data or each.data for each in run.results.trained.values())}:
        if folder and Path(folder).is_absolute() and not Path(folder).exists():
            run.move_data(folder, data.name)


def reading_for(classes: Sequence[str]) -> bool | None:
    """Return `imagenet` for new images of a trained network. It may have an output for each of a few WordNet ids."""
    return None if is_imagenet_classifier(classes) else False


def _trained(run: StoredRun, arch: str | None) -> Trained | None:
    return run.results.trained.get(arch or "") or next(reversed(run.results.trained.values()), None)


def _source(run: StoredRun, given: TrainingSettings, trained: Trained | None) -> tuple[str, bool | None]:
    """Return where the images are, and whether their labels are ImageNet's."""
    usual = (trained.training_data or trained.data) if trained else run.settings.data
    if not (source := ProblemSettings(data=given.data).anchored().data or usual):
        raise InputError(NO_DATA)
    if not given.data and Path(source).is_absolute() and not Path(source).exists():
        raise InputError(f"{source} is gone; say with --data where the images are now")
    if given.imagenet is not None:
        return source, given.imagenet
    if not trained:
        return source, run.settings.imagenet if source == usual else None
    is_own = source == usual or not Path(str(usual)).exists()
    return source, is_imagenet_classifier(trained.classes) if is_own else reading_for(trained.classes)


def _as_it_was(run: StoredRun, folder: str, place: str) -> Data | None:
    """Load the run's `folder` from `place`, unless it has changed. Only a searched one can be recognised elsewhere."""
    is_checked = folder == run.settings.data and bool(run.plan.images)
    with suppress(InputError):
        if is_checked or place == folder:
            data = load_data(place, run.settings.seed, run.plan.split_rule, quiet=True)
            return data if not is_checked or run.was_searched_on(data) else None
    return None
