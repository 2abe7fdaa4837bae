"""Split images by hashing their names or contents with the seed, so that adding images moves few others."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.common.messages import advice

ONE_IN = 5
TEST_SHARE = 1 / ONE_IN
FEWEST_TRAINING = 2
"""Images that each class keeps out of the test set: one to train on and one to validate on."""

_LAST_NUMBER = re.compile(r"(.*?)([0-9]+)([^0-9/]*?(?:\.\w+)?)", re.DOTALL)


def draw_test_set(
    names: Sequence[str], labels: NDArray[np.int64], seed: int, groups: NDArray[np.int64] | None = None
) -> NDArray[np.bool_]:
    """Return the mask of the test images: about a fifth of the objects, each decided by its own name.

    Other images matter only if a class would lack training images, or the test set would be empty. Objects with several
    shots are often few, so those of each class are drawn in exact proportion.
    """
    names, labels, members = _by_object(names, labels, groups)
    places = np.array([_place(name, seed) for name in names])
    several = np.flatnonzero(np.bincount(members) > 1)
    for rows in _classes_in_order(labels[several], places[several]):
        places[several[rows]] = (np.arange(len(rows)) + 0.5) / max(1, len(rows))
    is_eligible = np.ones(len(names), dtype=bool)
    for rows in _classes_in_order(labels, places):
        is_eligible[rows[-FEWEST_TRAINING:]] = False
    if not is_eligible.any():
        raise too_few_images(are_grouped=bool(len(several)))
    return (is_eligible & ((places < TEST_SHARE) | (places == places[is_eligible].min())))[members]


def draw_holdout(
    names: Sequence[str], labels: NDArray[np.int64], share: float, seed: int, groups: NDArray[np.int64] | None = None
) -> NDArray[np.bool_]:
    """Return a mask of `share` of each class's objects. Adding or removing one displaces at most one other."""
    names, labels, members = _by_object(names, labels, groups)
    is_held_out = np.zeros(len(names), dtype=bool)
    for rows in _classes_in_order(labels, np.array([_uniform(f"holdout/{name}", seed) for name in names])):
        is_held_out[rows[: holdout_size(len(rows), share)]] = True
    return is_held_out[members]


def fold_numbers(labels: NDArray[np.int64], groups: NDArray[np.int64] | None, folds: int) -> NDArray[np.intp]:
    """Return each image's fold of a cross-validation. The objects of each class are dealt to the folds in turn."""
    _, own, members = _by_object([""] * len(labels), labels, groups)
    return (np.argsort(np.argsort(own, kind="stable")) % folds)[members]


def _by_object(
    names: Sequence[str], labels: NDArray[np.int64], groups: NDArray[np.int64] | None
) -> tuple[Sequence[str], NDArray[np.int64], NDArray[np.intp]]:
    """Return a name and a class for each object, and each image's index among the objects.

    An object that is in several classes, as a patient may be, counts for the rarest.
    """
    if groups is None:
        return names, labels, np.arange(len(labels))
    order = np.lexsort((np.array(names), np.bincount(labels)[labels]))
    first = np.sort(order[np.unique(groups[order], return_index=True)[1]])
    index = dict(zip(groups[first].tolist(), range(len(first)), strict=True))
    return [names[row] for row in first], labels[first], np.array([index[group] for group in groups.tolist()])


def draw_by_content(digests: Sequence[str], labels: NDArray[np.int64], count: int, seed: int) -> NDArray[np.bool_]:
    """Return a mask of about `count` images, spread evenly over the classes, with copies on the same side."""
    distinct, first, places = np.unique(digests, return_index=True, return_inverse=True)
    order = np.lexsort((np.array([_uniform(digest, seed) for digest in distinct]), labels[first]))
    count = min(len(order) - 1, round(count * len(order) / len(digests)))
    is_drawn = np.zeros(len(order), dtype=bool)
    is_drawn[order[((np.arange(count) + _uniform("start", seed)) * len(order) / max(1, count)).astype(int)]] = True
    return is_drawn[places]


def holdout_size(count: int, share: float) -> int:
    """Return how many images of a class to hold out, leaving at least one on each side if it has two."""
    return min(count - 1, max(1, round(share * count)))


def too_few_images(*, are_grouped: bool = False) -> InputError:
    """Return the error for a data set that is too small to split."""
    if are_grouped:
        return InputError(
            "the photos show too few different objects to test on new ones: give a class three or more. "
            "If accuracy on other shots of the same objects is what you want, give --group none"
        )
    return InputError(
        "there are too few images to hold some out: give each class three or more"
        + advice("--imagenet", ". If the labels are ImageNet's classes, give {}")
    )


def _classes_in_order(labels: NDArray[np.int64], places: NDArray[np.float64]) -> list[NDArray[np.intp]]:
    order = np.lexsort((places, labels))
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _place(name: str, seed: int) -> float:
    """Hash a name to [0, 1). Five consecutively numbered files fall in a fifth each, which balances small classes."""
    own = _uniform(name, seed)
    if not (numbered := _LAST_NUMBER.fullmatch(name)):
        return own
    before, digits, after = numbered.groups()
    group, member = divmod(int(digits), ONE_IN)
    first = int(ONE_IN * _uniform(f"group/{before}{group}{after}", seed))
    return ((first + member) % ONE_IN + own) / ONE_IN


def _uniform(text: str, seed: int) -> float:
    # macOS stores accents decomposed, and a copy from there must split alike.
    content = os.fsencode(f"{seed}/{unicodedata.normalize('NFC', text)}")
    return int.from_bytes(hashlib.sha256(content).digest()[:6]) / 2**48
