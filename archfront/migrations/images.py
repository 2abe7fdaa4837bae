"""Read images as earlier releases did, for the runs and cards that those stored.

A run keeps the split that it began with, or its test images would leak into training. Its images may be anywhere
when it is opened, so the old rules are applied when they are next read. Stored runs depend on every detail here.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.datasets.history import NO_HISTORY, History
from archfront.datasets.imagenet import are_imagenet_ids
from archfront.datasets.imagenet_labels import with_wordnet_ids
from archfront.datasets.images import CROP_FRACTION, Data
from archfront.datasets.listings.assembly import assemble, split_by_name, without_faulty
from archfront.datasets.listings.class_folders import no_classes
from archfront.datasets.listings.contents import Samples, sample_files
from archfront.datasets.listings.layouts import list_images
from archfront.datasets.listings.listing import Labels, Listing
from archfront.datasets.named import PublicData, load_named
from archfront.datasets.notes import Note
from archfront.datasets.preprocessing import Preprocessing
from archfront.datasets.reading import Reading
from archfront.datasets.sources import Reader, load_data, notes_on, path_of, read_data
from archfront.datasets.splitting import TEST_SHARE

SplitRule = Literal["shuffled", "by-name", "by-content-literal", "by-content"]
"""How a folder is listed, and split if it has no splits of its own: by versions 1, 2 and 3, and today."""
VERSION_3_SPLIT_RULE: SplitRule = "by-content-literal"
CURRENT_SPLIT_RULE: SplitRule = "by-content"
VERSION_1_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")


@dataclass(frozen=True, eq=False)
class Version3Data(Data):
    """Images as version 3 listed them: masks counted, `no_label` was a class, and subfolders were merged."""

    def __post_init__(self) -> None:
        # A network records this reading, and its test images are listed by it.
        object.__setattr__(self, "reading", self.reading._replace(is_literal=True))


@dataclass(frozen=True, eq=False)
class Version2Data(Version3Data):
    """Images as version 2 used them: photographs were always cropped."""

    full_fingerprint: str = ""
    """The fingerprint that version 2 stored, which covers the test images too."""

    @property
    def allows_centre_crop(self) -> bool:
        return True


class Version1Data(Version2Data, PublicData):
    """Images as version 1 used them: held out by shuffling, always cropped, and resized to a side rounded down."""

    def default_preprocessing(self, size: int) -> Preprocessing:
        return Preprocessing(size=size, resize=size if self.is_small else int(size / CROP_FRACTION), fit="crop")


def reader_for(rule: SplitRule) -> Reader:
    """Return the `read` argument of `load_data` that applies a split rule."""
    if rule == VERSION_3_SPLIT_RULE:
        return _read_as_version_3
    return read_data if rule == CURRENT_SPLIT_RULE else partial(_read_as_before, rule)


def were_searched(data: Data, fingerprint: str, folder: str | None) -> bool:
    """Tell whether these are the images of a run's search. Version 1 stored only their folder."""
    if not fingerprint:
        return data.name == folder
    return fingerprint == data.search_fingerprint or (
        isinstance(data, Version2Data) and fingerprint == data.full_fingerprint
    )


def is_same_test_set(fingerprints: tuple[str, str], folders: tuple[str | None, str | None]) -> bool:
    """Tell whether two accuracies are of one test set. Before version 3 only its folder was stored."""
    first, second = fingerprints if all(fingerprints) else folders
    return first == second


def recover_run_history(
    folders: Iterable[str], searched: str | None, fingerprint: str, moved_to: str, seed: int, rule: SplitRule
) -> History | None:
    """Find the images that a run from before version 3 has used, by splitting its `folders` again.

    The `searched` folder is known by its `fingerprint`, also at `moved_to`. Returns None if a folder is lost.
    """

    def load(place: str, checked: bool) -> Data | None:
        with suppress(InputError):
            data = load_data(place, seed, quiet=True, read=reader_for(rule))
            return data if not checked or were_searched(data, fingerprint, searched) else None
        return None

    history = NO_HISTORY
    for folder in sorted(folders):
        checked = folder == searched and bool(fingerprint)
        data = load(folder, checked) or (load(moved_to, checked) if checked else None)
        if not data:
            log.warning(
                "this run is of a release that did not record its training images, and %s is gone or has changed. "
                "The split is made from file names, so renamed training images would count as test images",
                folder,
            )
            return None
        history = history.after(data)
    return history


def recover_card_history(source: str, seed: int, rule: SplitRule, classes: list[str]) -> History:
    """Guess the training images of a card that lists none: a folder with its classes may be the one it learnt from."""
    with suppress(InputError):
        data = load_data(source, seed, quiet=True, read=reader_for(rule))
        if data.unsplit and set(data.classes) <= set(classes):
            log.warning("the card does not list its training images, so only the test split of %s is scored", source)
            return History(" ".join(data.seen))
    return NO_HISTORY


def _read_as_version_3(
    source: str | Path, seed: int, imagenet: bool | None, reading: Reading
) -> tuple[Data, list[Note]]:
    data, notes = read_data(source, seed, imagenet, reading._replace(is_literal=True))
    return (Version3Data(**_values(data)) if path_of(source, imagenet) else data), notes


def _read_as_before(
    rule: SplitRule, source: str | Path, seed: int, imagenet: bool | None, reading: Reading
) -> tuple[Data, list[Note]]:
    if not (path := path_of(source, imagenet)):
        return _convert(load_named(str(source), seed), Version1Data, {}), []
    is_version_1 = rule == "shuffled"
    if is_version_1 and path.is_dir():
        listing = _list_as_version_1(path)
    else:
        listing = list_images(path, reading._replace(is_literal=True))
    samples = sample_files([file for labels in listing.splits.values() for file in labels])
    if not is_version_1:
        listing = without_faulty(listing, samples)
    # Numbers were classes of their own, and never ImageNet's.
    if imagenet is None and not are_imagenet_ids(listing.classes):
        imagenet = False
    relabelled = with_wordnet_ids(listing, imagenet)
    listing, split = relabelled or listing, _split_by_shuffling if is_version_1 else split_by_name
    data = assemble(str(path), listing, samples, seed, is_imagenet=bool(relabelled), split=split)
    return _convert(data, Version1Data if is_version_1 else Version2Data, samples), notes_on(data, listing)


def _convert(data: Data, kind: type[Version2Data], samples: Samples) -> Data:
    digest = hashlib.sha256(json.dumps(data.classes).encode())
    for split, images in data.splits.items():
        digest.update(json.dumps([split, images.names(), images.labels.tolist()]).encode())
        for source in images.sources:
            digest.update(samples[source].digest if isinstance(source, str) else np.asarray(source).tobytes())
    return kind(**_values(data), full_fingerprint=digest.hexdigest()[:16])


def _values(data: Data) -> dict[str, Any]:
    return {field.name: getattr(data, field.name) for field in fields(Data)}


def _split_by_shuffling(data: Data) -> Data:
    training, test = data.train.split(TEST_SHARE, data.seed)
    return replace(data, training=training, test=test, unsplit=data.train)


def _list_as_version_1(root: Path) -> Listing:
    parts = {folder.name.lower(): folder for folder in _subfolders(root)}
    scored = parts.get("val") or parts.get("test")
    if "train" in parts:
        folders = {"train": parts["train"], "test": scored}
    elif scored and parts.keys() <= {"val", "test"}:
        folders = {"test": scored}
    else:
        folders = {"train": root}
    return Listing(root, {split: _labels(folder) for split, folder in folders.items() if folder})


def _labels(folder: Path) -> Labels:
    labels = {file: child.name for child in _subfolders(folder) for file in _image_files(child)}
    if not labels:
        raise no_classes(folder, has_images=bool(_image_files(folder)))
    return labels


def _subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and not _is_hidden(child.name))


def _image_files(folder: Path) -> list[str]:
    files = []
    for parent, children, names in os.walk(folder):
        children[:] = [child for child in children if not _is_hidden(child)]
        images = (name for name in names if name.lower().endswith(VERSION_1_SUFFIXES) and not _is_hidden(name))
        files += [f"{parent}{os.sep}{name}" for name in images]
    return sorted(files)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))
