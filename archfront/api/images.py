"""`data` and `predict`. Neither imports torch, except to read ImageNet's labels."""

from collections.abc import Iterable
from pathlib import Path

import pandas

from archfront.common.files import validated
from archfront.common.folders import user_path
from archfront.common.messages import log
from archfront.datasets.sources import load_data
from archfront.datasets.survey import check_pixels, class_counts, file_splits
from archfront.deploy.predict import ImageSource, predict_table
from archfront.problem.settings import TrainingSettings


def data(folder: str | Path, *, seed: int = 0, files: bool = False, imagenet: bool | None = None) -> pandas.DataFrame:
    """What is understood of a folder of images: each class's counts, or with `files` each image's class and split."""
    settings = validated(TrainingSettings, {"seed": seed, "imagenet": imagenet})
    found = load_data(user_path(folder), settings.seed, imagenet=settings.imagenet, quiet=True)
    for warning in [*found.warnings, *check_pixels(found)]:
        log.warning("%s", warning)
    return pandas.DataFrame(file_splits(found) if files else class_counts(found))


def predict(model: str | Path, images: ImageSource | Iterable[ImageSource]) -> pandas.DataFrame:
    """Classify files, folders, PIL images or arrays with a winner's or an export's file and its card."""
    return pandas.DataFrame(predict_table(user_path(model), images))
