"""Decide whether a data set's labels are ImageNet's classes, and turn them into WordNet ids."""

import re
from collections.abc import Collection
from dataclasses import replace
from statistics import median

import numpy as np

from archfront.common.errors import InputError, excerpt
from archfront.common.messages import advice, log, notice
from archfront.datasets.decoding import open_image
from archfront.datasets.imagenet import CLASS_COUNT, WORDNET_ID, are_imagenet_ids, imagenet_classes
from archfront.datasets.listings.listing import Listing
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised
from archfront.datasets.small_model import SMALL_MODEL, load_small_model

CHECKED_IMAGES = 48
# The model is right on two thirds of ImageNet. It agrees with shifted or unrelated labels on a few in a hundred.
LEAST_AGREEMENT = 0.25
FEWEST_CLASSES = 10


def with_wordnet_ids(listing: Listing, imagenet: bool | None) -> Listing | None:
    """Return the listing with ImageNet's WordNet ids as labels, or None if its classes are its own.

    `imagenet` is the user's word. Without it WordNet ids mean ImageNet, and numbers that could be its class
    indexes are checked against a pretrained model.
    """
    if imagenet is False:
        return None
    labels = {file: name for split in listing.splits.values() for file, name in split.items()}
    numbers = {file: int(name) for file, name in labels.items() if re.fullmatch(r"-?[0-9]{1,9}", name)}
    texts = {name for file, name in labels.items() if file not in numbers}
    if not imagenet and not (are_imagenet_ids(texts) if texts else _could_be_indexes(numbers.values())):
        return None
    first = _first_label(listing, numbers, is_imagenet=bool(imagenet or texts)) if numbers else 0
    if first is None:
        return None
    classes = imagenet_classes()
    examples = {name: file for file, name in labels.items() if name in texts}
    ids = {name: _wordnet_id(name, file) for name, file in examples.items()}
    for file, number in numbers.items():
        if not 0 <= number - first < CLASS_COUNT:
            raise InputError(
                f"{file} has the label {number}, and ImageNet's classes are {first} to {first + CLASS_COUNT - 1}"
                + advice("--no-imagenet", ". If the labels are not ImageNet's, give {}")
            )
        ids[labels[file]] = classes[number - first]
    splits = {split: {file: ids[name] for file, name in own.items()} for split, own in listing.splits.items()}
    return replace(listing, splits=splits)


def _wordnet_id(name: str, file: str) -> str:
    if (found := WORDNET_ID.search(name)) and are_imagenet_ids([found[0]]):
        return found[0]
    raise InputError(
        f"{file} has the class {excerpt(name)}, which is not one of ImageNet's. Those are given as a number "
        "from 0 to 999, or as a WordNet id such as n01440764"
    )


def _could_be_indexes(numbers: Collection[int]) -> bool:
    """Sets with classes of their own, such as CIFAR-100's, are seldom numbered as high."""
    distinct = set(numbers)
    return len(distinct) >= FEWEST_CLASSES and max(distinct) >= CLASS_COUNT / 2 and median(distinct) < CLASS_COUNT


def _first_label(listing: Listing, numbers: dict[str, int], *, is_imagenet: bool) -> int | None:
    """Return the label of ImageNet's first class, 0 or 1. None means that the numbers are other classes."""
    if is_imagenet and min(numbers.values()) <= 0:
        return 0
    agreements = _agreements(numbers, is_required=not is_imagenet)
    first = int(np.argmax(agreements))
    evidence = f"{SMALL_MODEL} agrees with {agreements[first]:.0%} of a sample of them"
    if agreements[first] >= LEAST_AGREEMENT:
        if first or not is_imagenet:
            notice(f"the labels are read as ImageNet's classes, counted from {first}: {evidence}")
        return first
    if not is_imagenet:
        remedy = advice("--imagenet", "; {} overrides this")
        notice(f"the numbered labels are read as classes of their own, since {evidence}{remedy}")
        return None
    if max(numbers.values()) == CLASS_COUNT:
        raise InputError(
            f"the labels in {listing.root} start at 1 and reach 1000, but do not seem to be ImageNet's class indexes "
            f"plus one: {evidence}. The devkit's numbers are in another order. Label the images with WordNet ids, "
            "or from 0 to 999 in the order of those ids"
        )
    log.warning("the labels are read as ImageNet's classes, counted from 0, although %s", evidence)
    return 0


def _agreements(numbers: dict[str, int], *, is_required: bool) -> list[float]:
    """Return the share of labels that a pretrained model agrees with: if they start at 0, and if they start at 1.

    `numbers` has each file's label. If the model cannot be loaded, that is an error only if it `is_required`.
    """
    import torch

    remedy = advice("--imagenet", ", or give {} or --no-imagenet")
    try:
        model = load_small_model("check whether the labels are ImageNet's class indexes", remedy)
    except InputError:
        if is_required:
            raise
        return [0, 0]
    files, steps = list(numbers), Preprocessing(size=224, resize=256, interpolation="bicubic")
    files = [files[row] for row in np.random.default_rng(0).permutation(len(files))[:CHECKED_IMAGES]]
    pixels = normalised(np.stack([fitted(open_image(file), steps) for file in files]), steps)
    with torch.no_grad():
        predicted = model(torch.from_numpy(pixels)).argmax(dim=1).numpy()
    labels = np.array([numbers[file] for file in files])
    return [float(np.mean(labels - first == predicted)) for first in (0, 1)]
