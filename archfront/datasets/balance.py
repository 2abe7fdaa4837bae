"""Uneven classes: the weights that even them out, and accuracy in which each class counts the same."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from archfront.common.errors import unknown_name

BALANCED, RECALL = "balanced_top1", "recall:"
"""The name of the objective that is the mean recall, and the start of the name of one class's."""
UNEVEN_RATIO = 2
"""Classes are uneven if the largest has more than this many times the images of the smallest."""


def is_uneven(labels: NDArray[np.int64]) -> bool:
    """Tell whether the classes that occur differ enough in size to be weighted."""
    counts = np.unique(labels, return_counts=True)[1]
    return bool(counts.max() > UNEVEN_RATIO * counts.min())


def class_weights(labels: NDArray[np.int64], classes: int) -> NDArray[np.float32]:
    """Return the weights under which uneven classes count the same; ones if they are about even."""
    if not is_uneven(labels):
        return np.ones(classes, dtype=np.float32)
    return (len(labels) / classes / np.bincount(labels, minlength=classes).clip(1)).astype(np.float32)


def recalls(labels: ArrayLike, predicted: ArrayLike) -> dict[int, float]:
    """Return the recall, in percent, of each class that occurs."""
    classes, indexes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    hits = np.bincount(indexes, np.asarray(labels) == np.asarray(predicted))
    return dict(zip(classes.tolist(), (100 * hits / counts).tolist(), strict=True))


def balanced_accuracy(labels: ArrayLike, predicted: ArrayLike) -> float:
    """Return the mean recall of the classes that occur, in percent."""
    return float(np.mean(list(recalls(labels, predicted).values())))


def class_index(name: str, classes: list[str]) -> int:
    """Return the index of the class that the user names, or raise InputError."""
    if name not in classes:
        raise unknown_name("class", name, classes)
    return classes.index(name)


def required_recalls(limits: Mapping[str, float], classes: list[str]) -> dict[int, float]:
    """Return the recall that the lower `limits` ask of each class that they name."""
    named = {name.removeprefix(RECALL): value for name, value in limits.items() if name.startswith(RECALL)}
    return {class_index(name, classes): value for name, value in named.items()}
