"""Load a data set: a folder of images, a table or list of them, or a public one by name."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from archfront.common.errors import InputError
from archfront.common.folders import user_path
from archfront.common.messages import log, progress
from archfront.datasets.augmentation import Change
from archfront.datasets.decoding import decoding_error
from archfront.datasets.groups import find_groups, with_new_objects_to_test, without_repeats
from archfront.datasets.history import NO_HISTORY, History
from archfront.datasets.imagenet import imagenet_classes
from archfront.datasets.imagenet_labels import with_wordnet_ids
from archfront.datasets.images import Data, Images
from archfront.datasets.levels import used_levels
from archfront.datasets.listings.assembly import assemble, assemble_test, split_notes, without_faulty
from archfront.datasets.listings.contents import Samples, copies_across_splits, sample_files
from archfront.datasets.listings.exports import EXPORT_SUFFIXES
from archfront.datasets.listings.label_lists import LIST_SUFFIXES
from archfront.datasets.listings.layouts import list_images, with_listed_splits
from archfront.datasets.listings.listing import Listing
from archfront.datasets.named import NAMED, load_named
from archfront.datasets.notes import Note, log_notes, skipped
from archfront.datasets.reading import AS_FOUND, Reading

MOST_CHECKED = 20_000
"""The largest training set that is decoded beforehand to find damaged files. Other splits always are."""

Reader = Callable[[str | Path, int, bool | None, Reading], tuple[Data, list[Note]]]
"""A function like `read_data`."""


def read_data(source: str | Path, seed: int, imagenet: bool | None, reading: Reading) -> tuple[Data, list[Note]]:
    """List a data set's images and split them. Return them with notes on what was left out."""
    if not (path := path_of(source, imagenet)):
        return load_named(str(source), seed), []
    listing, samples, is_imagenet = _listed(path, imagenet, reading)
    groups = _groups(listing, samples, reading, is_imagenet=is_imagenet)
    data = assemble(str(path), listing, samples, seed, is_imagenet=is_imagenet, groups=groups)
    notes = notes_on(data, listing)
    data, left_out = with_new_objects_to_test(data)
    return data.with_levels(used_levels(data.training or data.test)), notes + left_out


def _groups(listing: Listing, samples: Samples, reading: Reading, *, is_imagenet: bool) -> dict[str, int]:
    """Return each file's object. ImageNet is a benchmark, whose every image counts."""
    return {} if is_imagenet else find_groups(listing, samples, reading.group)


def notes_on(data: Data, listing: Listing) -> list[Note]:
    """Return what a user should know about a data set's files and splits."""
    return [*copies_across_splits(data), *split_notes(data, listing), *listing.notes]


def load_data(
    source: str | Path,
    seed: int = 0,
    *,
    imagenet: bool | None = None,
    reading: Reading = AS_FOUND,
    mirror: bool | None = None,
    history: History = NO_HISTORY,
    quiet: bool = False,
    read: Reader = read_data,
) -> Data:
    """Load a data set and split it for training.

    `imagenet` says whether the labels are ImageNet's classes, and `mirror` whether mirroring keeps a class; None
    leaves each to the data. Unless `quiet`, a summary of the warnings is logged.
    """
    data, notes = read(source, seed, imagenet, reading)
    data = history.applied_to(data)
    seen = [each for images in (data.training, data.validation) if images for each in images.objects.tolist()]
    data, repeats = without_repeats(data, seen)
    data, damaged = _without_damaged(data)
    notes += repeats + damaged
    if not quiet:
        log_notes(notes)
    # ImageNet's networks are trained with every change, and scored on its own crop.
    decided: dict[Change, bool] = dict.fromkeys(get_args(Change) if data.is_imagenet else (), True) | data.keeps_class
    if mirror is not None:
        decided["mirror"] = mirror
    return replace(data, warnings=tuple(map(str, notes)), keeps_class=decided, reading=reading)


def load_test_data(
    source: str | Path,
    classes: list[str] | None,
    history: History,
    seed: int = 0,
    *,
    imagenet: bool | None = None,
    reading: Reading = AS_FOUND,
) -> Data:
    """Load all the images that can test a finished network with these `classes`, or with those of the data."""
    if not (path := path_of(source, imagenet)):
        data = load_data(source, seed, history=history)
        if classes not in (None, data.classes):
            raise InputError(f"{source} has other classes than the network")
        return data
    listing, samples, is_imagenet = _listed(path, imagenet, reading, known=classes or ())
    classes = classes or (imagenet_classes() if is_imagenet else sorted(listing.classes))
    groups = _groups(listing, samples, reading, is_imagenet=is_imagenet)
    given = assemble_test(str(path), listing, samples, classes, groups)
    data = history.applied_to(given)
    if seen := len(given.test) - len(data.test):
        log.info("%s of the images are left out: the network learnt from them or was chosen on them.", f"{seen:,}")
    learnt = set(history.seen.split())
    data, repeats = without_repeats(data, {group for file, group in groups.items() if samples[file].content in learnt})
    data, damaged = _without_damaged(data)
    log_notes([*listing.notes, *repeats, *damaged])
    return data


def path_of(source: str | Path, imagenet: bool | None) -> Path | None:
    """Return the folder or list that `source` names, or None for a public data set."""
    path = user_path(source).absolute()
    if path.is_dir() or (path.is_file() and path.suffix.lower() in (*LIST_SUFFIXES, *EXPORT_SUFFIXES)):
        return path
    if str(source) not in NAMED:
        raise InputError(f"the data {source} is neither a folder, a file of labels nor one of {', '.join(NAMED)}")
    if imagenet:
        raise InputError(f"{source} has classes of its own, and not ImageNet's")
    return None


def _listed(
    path: Path, imagenet: bool | None, reading: Reading, known: Collection[str] = ()
) -> tuple[Listing, Samples, bool]:
    """List the readable files, and tell whether their classes are ImageNet's."""
    listing = with_listed_splits(list_images(path, reading, known), path, reading)
    samples = sample_files([file for labels in listing.splits.values() for file in labels])
    listing = without_faulty(listing, samples)
    relabelled = with_wordnet_ids(listing, imagenet)
    return relabelled or listing, samples, bool(relabelled)


def _without_damaged(data: Data) -> tuple[Data, list[Note]]:
    """Leave out the files that cannot be decoded, and note them. This follows the split, so it moves no other image."""
    notes: list[Note] = []

    def decodable(images: Images) -> Images:
        reasons = []
        with progress("Decoding images", len(images)) as advance:
            for source in images.sources:
                reasons.append(decoding_error(source) if isinstance(source, str) else None)
                advance(1)
        notes.extend(skipped(file, reason) for file, reason in zip(images.sources, reasons, strict=True) if reason)
        if all(reasons):
            raise InputError(f"{data.name} has a split with no readable image; {notes[-1]}")
        return images.take(np.flatnonzero([reason is None for reason in reasons]))

    if training := data.training:
        training = decodable(training) if len(training) <= MOST_CHECKED else replace(training, is_checked=False)
    validation, test = data.validation and decodable(data.validation), decodable(data.test)
    repeats = data.repeats and decodable(data.repeats)
    return replace(data, training=training, validation=validation, test=test, repeats=repeats), notes
