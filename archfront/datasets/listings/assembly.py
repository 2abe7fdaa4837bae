"""From labelled files to a data set with classes, training images and test images."""

from dataclasses import replace

import numpy as np

from archfront.common.errors import InputError
from archfront.datasets.imagenet import are_imagenet_classes, imagenet_classes
from archfront.datasets.images import Data, Images, SplitRule
from archfront.datasets.listings.contents import Samples
from archfront.datasets.listings.listing import Labels, Listing
from archfront.datasets.notes import Note, skipped
from archfront.datasets.splitting import TEST_SHARE, drawn_for_test


def without_faulty(listing: Listing, samples: Samples) -> Listing:
    faults = [skipped(file, sample.fault) for file, sample in samples.items() if sample.fault]
    splits = {
        split: {file: name for file, name in labels.items() if not samples[file].fault}
        for split, labels in listing.splits.items()
    }
    lost = _class_names(listing.splits) - _class_names(splits)
    if len(_class_names(splits)) < 2 and faults:
        raise InputError(f"{listing.root} has readable images of fewer than two classes; {faults[0]}")
    notes = [*faults, *(skipped(name, "a class with no readable images") for name in sorted(lost)), *listing.notes]
    return Listing(listing.root, {split: labels for split, labels in splits.items() if labels}, notes)


def assemble(name: str, listing: Listing, seed: int, split_rule: SplitRule) -> Data:
    is_imagenet = are_imagenet_classes(_class_names(listing.splits))
    classes = imagenet_classes() if is_imagenet else _own_classes(listing)
    parts = {split: _images(labels, classes, str(listing.root)) for split, labels in listing.splits.items()}
    training = parts.get("train")
    scored = parts.get("test") or parts.get("validation")
    data = Data(name, classes, training, scored or parts["train"], seed, is_imagenet, split_rule=split_rule)
    if scored:
        return replace(data, validation=parts["validation"]) if len(parts) == 3 else data
    images = data.train
    if split_rule == "shuffled":
        training, test = images.split(TEST_SHARE, seed)
    else:
        training, test = images.divide(drawn_for_test(images.names(), images.labels, seed))
    return replace(data, training=training, test=test, unsplit=images)


def split_notes(data: Data, listing: Listing) -> list[Note]:
    if listing.splits.keys() == {"validation", "test"}:
        return [skipped("the validation split", "there are no training images, so only the test split is scored")]
    untested = np.setdiff1d((data.training or data.test).labels, data.test.labels)
    return [Note("classes with no test images", data.classes[label]) for label in untested]


def _own_classes(listing: Listing) -> list[str]:
    every = _class_names(listing.splits)
    classes = set(listing.splits["train"].values()) if "train" in listing.splits else every
    if unseen := every - classes:
        file = next(file for labels in listing.splits.values() for file in labels if labels[file] == min(unseen))
        raise InputError(f"{file} has the class {min(unseen)!r}, which the training split lacks")
    if len(classes) < 2:
        raise InputError(f"{listing.root} has one class, {min(classes)!r}; a classifier needs two or more")
    return sorted(classes)


def _class_names(splits: dict[str, Labels]) -> set[str]:
    return {name for labels in splits.values() for name in labels.values()}


def _images(labels: Labels, classes: list[str], root: str) -> Images:
    indexes = {name: index for index, name in enumerate(classes)}
    numbers = np.array([indexes[name] for name in labels.values()], dtype=np.int64)
    return Images(np.array(list(labels), dtype=object), numbers, root)
