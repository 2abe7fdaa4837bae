"""Load a data set: a folder of images, a table or list of them, or a public one by name."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from archfront.common.errors import InputError, unknown_name
from archfront.common.folders import user_path
from archfront.common.messages import log, progress
from archfront.datasets.augmentation import Change
from archfront.datasets.decoding import damage_of
from archfront.datasets.history import NO_HISTORY, History
from archfront.datasets.imagenet import are_imagenet_ids, imagenet_classes
from archfront.datasets.imagenet_labels import with_wordnet_ids
from archfront.datasets.images import SPLIT_RULE, Data, Images, SplitRule
from archfront.datasets.levels import used_levels
from archfront.datasets.listings.assembly import assemble, assemble_test, split_notes, without_faulty
from archfront.datasets.listings.contents import Samples, copies_across_splits, fingerprint, sample_files
from archfront.datasets.listings.label_lists import LIST_SUFFIXES
from archfront.datasets.listings.layouts import list_images
from archfront.datasets.listings.listing import Listing
from archfront.datasets.listings.shuffled_layout import list_for_shuffling
from archfront.datasets.named import NAMED, load_named
from archfront.datasets.notes import Note, log_notes, skipped

MOST_CHECKED = 20_000
"""Training images that are decoded beforehand. Test and validation images all are."""


class _Listed(NamedTuple):
    listing: Listing
    samples: Samples
    is_imagenet: bool


def load_data(
    source: str | Path,
    seed: int = 0,
    split_rule: SplitRule = SPLIT_RULE,
    *,
    imagenet: bool | None = None,
    mirror: bool | None = None,
    history: History = NO_HISTORY,
    quiet: bool = False,
) -> Data:
    """Load and split a data set, to fit networks to.

    `imagenet` says whether the labels are ImageNet's classes, and `mirror` whether mirroring keeps a class; None
    leaves each to the data. Unless `quiet`, a summary of the warnings is logged.
    """
    if split_rule not in get_args(SplitRule):
        raise unknown_name("split rule", split_rule, get_args(SplitRule))
    if path := _on_disk(source, imagenet):
        listing, samples, is_imagenet = _listed(path, split_rule, imagenet)
        data = assemble(str(path), listing, samples, seed, split_rule, is_imagenet=is_imagenet)
        whole = fingerprint(data, samples)
        if split_rule == SPLIT_RULE:
            data = data.with_levels(used_levels(data.training or data.test))
        notes = [*copies_across_splits(data), *split_notes(data, listing), *listing.notes]
    else:
        data, notes = load_named(str(source), seed), []
        whole = fingerprint(data, {})
    data = _without_damaged(history.applied_to(data), notes)
    if not quiet:
        log_notes(notes)
    # ImageNet's networks are trained with every change, and scored on its own crop.
    settled: dict[Change, bool] = dict.fromkeys(get_args(Change) if data.is_imagenet else (), True) | data.keeps_class
    if mirror is not None:
        settled["mirror"] = mirror
    return replace(data, warnings=tuple(map(str, notes)), fingerprint=whole, keeps_class=settled)


def load_test_data(
    source: str | Path,
    classes: list[str] | None,
    history: History,
    seed: int = 0,
    *,
    imagenet: bool | None = None,
) -> Data:
    """Load all the images that can test a finished network with these `classes`, or with those of the data."""
    if not (path := _on_disk(source, imagenet)):
        data = load_data(source, seed, history=history)
        if classes not in (None, data.classes):
            raise InputError(f"{source} has other classes than the network")
        return data
    listing, samples, is_imagenet = _listed(path, SPLIT_RULE, imagenet, known=classes or ())
    classes = classes or (imagenet_classes() if is_imagenet else sorted(listing.classes))
    given, notes = assemble_test(str(path), listing, samples, classes), list(listing.notes)
    data = history.applied_to(given)
    if seen := len(given.test) - len(data.test):
        log.info("%s of the images are left out: the network learnt from them or was chosen on them.", f"{seen:,}")
    data = _without_damaged(data, notes)
    log_notes(notes)
    return data


def _on_disk(source: str | Path, imagenet: bool | None) -> Path | None:
    """Return None for a public data set."""
    path = user_path(source).absolute()
    if path.is_dir() or (path.is_file() and path.suffix.lower() in LIST_SUFFIXES):
        return path
    if str(source) not in NAMED:
        raise InputError(f"the data {source} is neither a folder, a file of labels nor one of {', '.join(NAMED)}")
    if imagenet:
        raise InputError(f"{source} has classes of its own, and not ImageNet's")
    return None


def _listed(path: Path, split_rule: SplitRule, imagenet: bool | None, known: Collection[str] = ()) -> _Listed:
    if split_rule == "shuffled" and path.is_dir():
        listing = list_for_shuffling(path)
    else:
        listing = list_images(path, joins_lists=split_rule == SPLIT_RULE, known=known)
    samples = sample_files([file for labels in listing.splits.values() for file in labels])
    if split_rule != "shuffled":
        listing = without_faulty(listing, samples)
    # Runs that began under an earlier rule took numbers for classes of their own.
    if imagenet is None and split_rule != SPLIT_RULE and not are_imagenet_ids(listing.classes):
        imagenet = False
    relabelled = with_wordnet_ids(listing, imagenet)
    return _Listed(relabelled or listing, samples, bool(relabelled))


def _without_damaged(data: Data, notes: list[Note]) -> Data:
    """Leave out the files that cannot be decoded, and note them. This follows the split, so it moves no other image."""

    def sound(images: Images) -> Images:
        reasons = []
        with progress("Decoding images", len(images)) as advance:
            for source in images.sources:
                reasons.append(damage_of(source) if isinstance(source, str) else None)
                advance(1)
        notes.extend(skipped(file, reason) for file, reason in zip(images.sources, reasons, strict=True) if reason)
        if all(reasons):
            raise InputError(f"{data.name} has a split with no readable image; {notes[-1]}")
        return images.take(np.flatnonzero([reason is None for reason in reasons]))

    if training := data.training:
        training = sound(training) if len(training) <= MOST_CHECKED else replace(training, is_checked=False)
    return replace(
        data, training=training, validation=data.validation and sound(data.validation), test=sound(data.test)
    )
