"""The tables of `archfront data`, which show how a data set was read."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from archfront.common.errors import InputError
from archfront.common.messages import progress
from archfront.datasets.decoding import decoding_error
from archfront.datasets.images import Data, Images, relative_name
from archfront.datasets.notes import Note, skipped
from archfront.tables.writer import Columns

SHEET_ROWS, SHEET_COLUMNS, THUMBNAIL = 30, 10, 112


def class_counts(data: Data) -> Columns:
    """Count the images of each class in each split. `train` includes those that a search holds out of it."""
    counts = {split: np.zeros(len(data.classes), dtype=int) for split in ("train", "validation", "test")}
    for split, images in data.splits.items():
        counts[split] = np.bincount(images.labels, minlength=len(data.classes))
    present = np.flatnonzero(sum(counts.values()))
    names = [data.classes[label] for label in present]
    return {"class": names} | {split: count[present].tolist() for split, count in counts.items()}


def file_splits(data: Data) -> Columns:
    """List each image with its class, split and group. Paths are relative to the folder that the user gave."""
    table: Columns = {"file": [], "class": [], "split": [], "group": []}
    numbers: dict[object, int] = {}
    for split, images in (data.splits | ({"repeat": data.repeats} if data.repeats else {})).items():
        objects = [(split, row) for row in range(len(images))] if images.groups is None else images.groups.tolist()
        table["group"] += [numbers.setdefault(each, len(numbers) + 1) for each in objects]
        table["file"] += _files(images, Path(data.name))
        table["class"] += [data.classes[label] for label in images.labels]
        table["split"] += [split] * len(images)
    return table


def repeated_objects(data: Data) -> list[list[tuple[Images, int]]]:
    """Return the images of each object that has several, as (split, row), the largest group first."""
    shots: dict[int, list[tuple[Images, int]]] = defaultdict(list)
    for images in filter(None, [*data.splits.values(), data.repeats]):
        for row, group in enumerate([] if images.groups is None else images.groups.tolist()):
            shots[group].append((images, row))
    return sorted((each for each in shots.values() if len(each) > 1), key=len, reverse=True)


def describe_groups(data: Data) -> str | None:
    """Say how many objects the images show; None if they were not grouped."""
    if data.test.groups is None:
        return None
    sizes, total = list(map(len, repeated_objects(data))), sum(map(len, [*data.splits.values(), data.repeats or ()]))
    if not sizes:
        return f"The {total:,} images form {total:,} groups: no object was found in more than one."
    return (
        f"The {total:,} images form {total - sum(sizes) + len(sizes):,} groups, one for each object. {len(sizes):,} of "
        f"them have several images, {sizes[0]:,} at most, and each of those is kept in one split."
    )


def group_sheet(data: Data) -> Image.Image:
    """Draw a row of thumbnails for each of the groups, taken evenly from the largest to the smallest."""
    if not (groups := repeated_objects(data)):
        raise InputError("no object has several images, so there is no sheet to draw")
    groups = [groups[index] for index in np.unique(np.linspace(0, len(groups) - 1, SHEET_ROWS).astype(int))]
    step, caption = THUMBNAIL + 4, 18
    sheet = Image.new("RGB", (SHEET_COLUMNS * step, len(groups) * (step + caption)), "white")
    for number, shots in enumerate(groups):
        top, (images, row) = number * (step + caption), shots[0]
        ImageDraw.Draw(sheet).text((2, top + 4), f"{len(shots)} images: {images.name(row)} and others", "black")
        for column, (images, row) in enumerate(shots[:: -(-len(shots) // SHEET_COLUMNS)]):
            sheet.paste(ImageOps.contain(images.open(row), (THUMBNAIL, THUMBNAIL)), (column * step + 2, top + caption))
    return sheet


def check_pixels(data: Data) -> list[Note]:
    """Decode the images that loading did not, and return a note for each that is broken."""
    files = [file for images in data.splits.values() if not images.is_checked for file in images.sources]
    broken = []
    with progress("Decoding images", len(files)) as advance:
        for file in files:
            if isinstance(file, str) and (reason := decoding_error(file)):
                broken.append(skipped(file, reason))
            advance(1)
    return broken


def _files(images: Images, source: Path) -> list[str]:
    is_wrapped = images.root.startswith(f"{source}{os.sep}")
    return [relative_name(file, str(source)) for file in images.sources] if is_wrapped else images.names()
