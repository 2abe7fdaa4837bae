"""The tables of `archfront data`, which show how a data set was read."""

import os
from pathlib import Path

import numpy as np

from archfront.common.messages import progress
from archfront.datasets.decoding import decoding_error
from archfront.datasets.images import Data, Images, relative_name
from archfront.datasets.notes import skipped
from archfront.tables.writer import Columns


def class_counts(data: Data) -> Columns:
    """Count the images of each class in each split. `train` includes those that a search holds out of it."""
    counts = {split: np.zeros(len(data.classes), dtype=int) for split in ("train", "validation", "test")}
    for split, images in data.splits.items():
        counts[split] = np.bincount(images.labels, minlength=len(data.classes))
    present = np.flatnonzero(sum(counts.values()))
    names = [data.classes[label] for label in present]
    return {"class": names} | {split: count[present].tolist() for split, count in counts.items()}


def file_splits(data: Data) -> Columns:
    """List each image with its class and split. Paths are relative to the folder that the user gave."""
    table: Columns = {"file": [], "class": [], "split": []}
    for split, images in data.splits.items():
        table["file"] += _files(images, Path(data.name))
        table["class"] += [data.classes[label] for label in images.labels]
        table["split"] += [split] * len(images)
    return table


def check_pixels(data: Data) -> list[str]:
    """Decode the images that loading did not, and return a message for each that is broken."""
    files = [file for images in data.splits.values() if not images.is_checked for file in images.sources]
    broken = []
    with progress("Decoding images", len(files)) as advance:
        for file in files:
            if isinstance(file, str) and (reason := decoding_error(file)):
                broken.append(str(skipped(file, reason)))
            advance(1)
    return broken


def _files(images: Images, source: Path) -> list[str]:
    is_wrapped = images.root.startswith(f"{source}{os.sep}")
    return [relative_name(file, str(source)) for file in images.sources] if is_wrapped else images.names()
