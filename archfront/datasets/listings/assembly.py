"""Turn a listing of labelled files into a data set with training and test images."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from archfront.common.errors import InputError, excerpt
from archfront.datasets.imagenet import CLASS_COUNT, imagenet_classes, is_imagenet_classifier
from archfront.datasets.images import Data, Images
from archfront.datasets.listings.contents import Samples
from archfront.datasets.listings.listing import Listing
from archfront.datasets.notes import Note, skipped
from archfront.datasets.splitting import TEST_SHARE, draw_by_content, draw_test_set

MOST_SET_APART = 2000
"""The most images of a validation set that are kept for calibration. OFA recomputes batch norm on as many."""
FEWEST_TO_TRAIN_ON, VALIDATION_IMAGES = 5, 50
"""Images of each class. ImageNet's validation set has 50."""


def without_faulty(listing: Listing, samples: Samples) -> Listing:
    """Remove the unreadable files from a listing, and note each."""
    faults = [skipped(file, sample.fault) for file, sample in samples.items() if sample.fault]
    splits = {
        split: {file: name for file, name in labels.items() if not samples[file].fault}
        for split, labels in listing.splits.items()
    }
    readable = replace(listing, splits={split: labels for split, labels in splits.items() if labels})
    lost = listing.classes - readable.classes
    if len(readable.classes) < min(2, len(listing.classes)):
        raise InputError(f"{listing.root} has readable images of too few classes; {faults[0]}")
    notes = [*faults, *(skipped(name, "a class with no readable images") for name in sorted(lost)), *listing.notes]
    return replace(readable, notes=notes)


def split_by_name(data: Data) -> Data:
    """Draw test images from a folder that has no splits, by the names of its files."""
    images = data.train
    training, test = images.divide(draw_test_set(images.names(), images.labels, data.seed, images.groups))
    return replace(data, training=training, test=test, unsplit=images)


def split_folder(data: Data) -> Data:
    """Draw test images from a folder that has no splits: ImageNet's by content, and others by name."""
    if data.is_imagenet:
        return _split_by_content(data, is_validation_set=_is_validation_set(data.test))
    return split_by_name(data)


def assemble(
    name: str,
    listing: Listing,
    samples: Samples,
    seed: int,
    *,
    is_imagenet: bool,
    split: Callable[[Data], Data] = split_folder,
    groups: Mapping[str, int] | None = None,
) -> Data:
    """Make a data set of listed files. It keeps their own splits, and `split` makes some where they have none."""
    classes = imagenet_classes() if is_imagenet else _own_classes(listing)
    parts = {part: _images(listing, part, classes, samples, groups) for part in listing.splits}
    training = parts.get("train")
    scored = parts.get("test") or parts.get("validation")
    data = Data(name, classes, training, scored or parts["train"], seed, is_imagenet)
    if not scored:
        return split(data)
    if training:
        return replace(data, validation=parts["validation"]) if len(parts) == 3 else data
    return _split_by_content(data, is_validation_set=True) if is_imagenet else data


def assemble_test(name: str, listing: Listing, samples: Samples, classes: list[str], groups: Mapping[str, int]) -> Data:
    """Make test images of a data set's own test or validation split, or else of all its images."""
    split = next(split for split in ("test", "validation", "train") if split in listing.splits)
    if unknown := set(listing.splits[split].values()) - set(classes):
        remedy = ". If the labels are ImageNet's classes, give --imagenet" if is_imagenet_classifier(classes) else ""
        raise InputError(f"{name} has the class {excerpt(min(unknown))}, which the network does not know{remedy}")
    return Data(
        name, classes, None, _images(listing, split, classes, samples, groups), 0, is_imagenet_classifier(classes)
    )


def _is_validation_set(images: Images) -> bool:
    """Tell a validation set that is not named as one by how few images each class has."""
    classes = len(np.unique(images.labels))
    each = len(images) / classes
    return each < FEWEST_TO_TRAIN_ON or (each <= VALIDATION_IMAGES and classes > CLASS_COUNT / 2)


def _split_by_content(data: Data, *, is_validation_set: bool) -> Data:
    """Split ImageNet's images so that every layout of them gives the same parts, in the same shuffled order."""
    images = data.test.take(np.lexsort((data.test.labels, np.array(data.test.contents))))
    count = min(MOST_SET_APART, len(images) // 2) if is_validation_set else round((1 - TEST_SHARE) * len(images))
    is_held_out = draw_by_content(images.contents, images.labels, count, data.seed)
    apart, test = (images.take(np.flatnonzero(side)) for side in (is_held_out, ~is_held_out))
    training, validation = (None, apart or None) if is_validation_set else (apart or None, None)
    return replace(data, training=training, validation=validation, test=test, unsplit=images)


def split_notes(data: Data, listing: Listing) -> list[Note]:
    """Return warnings about an unused validation split, or classes that have no test images."""
    if listing.splits.keys() == {"validation", "test"}:
        return [skipped("the validation split", "there are no training images, so only the test split is scored")]
    if data.unsplit and not data.training:
        return []
    untested = np.setdiff1d((data.training or data.test).labels, data.test.labels)
    return [Note("classes with no test images", data.classes[label]) for label in untested]


def _own_classes(listing: Listing) -> list[str]:
    every = listing.classes
    classes = set(listing.splits["train"].values()) if "train" in listing.splits else every
    if unseen := every - classes:
        file = next(file for labels in listing.splits.values() for file in labels if labels[file] == min(unseen))
        raise InputError(
            f"{file} has the class {min(unseen)!r}, which the training split lacks; --exclude leaves images out"
        )
    if len(classes) < 2:
        raise InputError(f"{listing.root} has one class, {min(classes)!r}; a classifier needs two or more")
    return sorted(classes)


def _images(
    listing: Listing, split: str, classes: list[str], samples: Samples, groups: Mapping[str, int] | None
) -> Images:
    labels, indexes = listing.splits[split], {name: index for index, name in enumerate(classes)}
    numbers = np.array([indexes[name] for name in labels.values()], dtype=np.int64)
    digests = np.array([samples[file].content for file in labels])
    objects = np.array([groups[file] for file in labels]) if groups else None
    return Images(np.array(list(labels), dtype=object), numbers, str(listing.root), digests=digests, groups=objects)
