"""Files with their classes and splits, and the names that people give to splits."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from archfront.common.errors import InputError
from archfront.datasets.notes import Note

SPLIT_WORDS = {
    "train": ("train", "training", "trn", "trainval"),
    "validation": ("val", "valid", "validate", "validation", "dev", "eval", "evaluation"),
    "test": ("test", "tests", "testing", "holdout"),
    "unlabelled": ("pred", "predict", "prediction", "predictions", "unlabeled", "unlabelled", "inference"),
}
SCORED_SPLITS = ("validation", "test")
NOT_USED = "not used for labels"
_SPLIT_OF_WORD = {
    word + ending: split
    for split, words in SPLIT_WORDS.items()
    for word in words
    for ending in ("", "set", "data", "dataset", "images")
}

Labels = dict[str, str]
"""The class of each file."""


class UnclearLabels(InputError):
    """Tables or lists give classes in more than one way, so only the user can choose."""


@dataclass
class Listing:
    """A data set's files with their classes, by split, and warnings about the rest."""

    root: Path
    splits: dict[str, Labels] = field(default_factory=dict)
    """Images with no split of their own are under `train`."""
    notes: list[Note] = field(default_factory=list)
    unlabelled: list[Path] = field(default_factory=list)
    """The folders of splits whose images are not in class folders."""
    class_roots: dict[str, Path] = field(default_factory=dict)
    """The folder that holds each split's class folders, if those give the classes."""
    groups: dict[str, str] = field(default_factory=dict)
    """Each file's cell in the column that `--group` names, if a table has that column."""

    @property
    def classes(self) -> set[str]:
        """The names of all classes, in any split."""
        return {name for labels in self.splits.values() for name in labels.values()}

    @property
    def files(self) -> list[str]:
        """The labelled files, in any split."""
        return [file for labels in self.splits.values() for file in labels]

    def relabelled(self, class_of: Callable[[str, str], str | None]) -> "Listing":
        """Return a copy with the class that `class_of` gives each file and its class. None leaves a file out."""
        splits = {
            split: {file: new for file, name in labels.items() if (new := class_of(file, name))}
            for split, labels in self.splits.items()
        }
        return replace(self, splits={split: labels for split, labels in splits.items() if labels})


def split_named(name: str) -> str | None:
    """Return the split that a name such as `Train`, `val2017` or `seg_test` stands for, if any."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    splits = {_SPLIT_OF_WORD[word] for word in map(str.lower, words) if word in _SPLIT_OF_WORD}
    if splits == {"train", "validation"}:
        return "train"
    return splits.pop() if len(splits) == 1 else None
