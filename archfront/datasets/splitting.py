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


def draw_test_set(names: Sequence[str], labels: NDArray[np.int64], seed: int) -> NDArray[np.bool_]:
    """Return the mask of the test images: about a fifth, decided for each image by its own name.

    Other images matter only if a class would lack training images, or the test set would be empty.
    """
    places = np.array([_place(name, seed) for name in names])
    is_eligible = np.ones(len(names), dtype=bool)
    for rows in _classes_in_order(labels, places):
        is_eligible[rows[-FEWEST_TRAINING:]] = False
    if not is_eligible.any():
        raise too_few_images()
    return is_eligible & ((places < TEST_SHARE) | (places == places[is_eligible].min()))


def draw_holdout(names: Sequence[str], labels: NDArray[np.int64], share: float, seed: int) -> NDArray[np.bool_]:
    """Return a mask of `share` of each class. Adding or removing an image displaces at most one other."""
    is_held_out = np.zeros(len(names), dtype=bool)
    for rows in _classes_in_order(labels, np.array([_uniform(f"holdout/{name}", seed) for name in names])):
        is_held_out[rows[: holdout_size(len(rows), share)]] = True
    return is_held_out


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


def too_few_images() -> InputError:
    """Return the error for a data set that is too small to split."""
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
