"""Splits that follow from each image's name or content, and the seed."""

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
"""For each class: one to learn from and one to choose on."""

_LAST_NUMBER = re.compile(r"(.*?)([0-9]+)([^0-9/]*?(?:\.\w+)?)", re.DOTALL)


def drawn_for_test(names: Sequence[str], labels: NDArray[np.int64], seed: int) -> NDArray[np.bool_]:
    """About a fifth. Other images matter only if a class would lack training images, or the test set be empty."""
    places = np.array([_place(name, seed) for name in names])
    is_spare = np.ones(len(names), dtype=bool)
    for rows in _classes_in_order(labels, places):
        is_spare[rows[-FEWEST_TRAINING:]] = False
    if not is_spare.any():
        raise too_few_images()
    return is_spare & ((places < TEST_SHARE) | (places == places[is_spare].min()))


def drawn_for_holdout(names: Sequence[str], labels: NDArray[np.int64], share: float, seed: int) -> NDArray[np.bool_]:
    """`share` of each class. One image more or less displaces at most one other."""
    is_apart = np.zeros(len(names), dtype=bool)
    for rows in _classes_in_order(labels, np.array([_uniform(f"holdout/{name}", seed) for name in names])):
        is_apart[rows[: count_apart(len(rows), share)]] = True
    return is_apart


def drawn_by_content(digests: Sequence[str], labels: NDArray[np.int64], count: int, seed: int) -> NDArray[np.bool_]:
    """Draw about `count` images at even steps through the classes. Copies stay together, and one image is left."""
    distinct, first, places = np.unique(digests, return_index=True, return_inverse=True)
    order = np.lexsort((np.array([_uniform(digest, seed) for digest in distinct]), labels[first]))
    count = min(len(order) - 1, round(count * len(order) / len(digests)))
    is_drawn = np.zeros(len(order), dtype=bool)
    is_drawn[order[((np.arange(count) + _uniform("start", seed)) * len(order) / max(1, count)).astype(int)]] = True
    return is_drawn[places]


def count_apart(count: int, share: float) -> int:
    """A class of two images or more is on both sides."""
    return min(count - 1, max(1, round(share * count)))


def too_few_images() -> InputError:
    return InputError(
        "there are too few images to hold some out: give each class three or more"
        + advice("--imagenet", ". If the labels are ImageNet's classes, give {}")
    )


def _classes_in_order(labels: NDArray[np.int64], places: NDArray[np.float64]) -> list[NDArray[np.intp]]:
    order = np.lexsort((places, labels))
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _place(name: str, seed: int) -> float:
    """Uniform in [0, 1). Five files numbered in a row take a fifth each, which keeps small classes in proportion."""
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
