"""Read classes from the names of files, such as `cat.12.jpg` or `n01440764_tench.JPEG`."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection

from archfront.datasets.imagenet import WORDNET_ID
from archfront.datasets.images import relative_name
from archfront.datasets.listings.image_index import comparable, folder_split, inner_split
from archfront.datasets.listings.listing import SCORED_SPLITS, Labels, Listing
from archfront.datasets.listings.tree import Folder
from archfront.datasets.listings.vocabulary import kind_of
from archfront.datasets.notes import skipped

FEWEST_IMAGES = 3
_FORMS = (
    # A number that is set apart comes first, so that `mp3_player_7` keeps its own digit.
    re.compile(r"([^\W\d_].*?)[-_. (]+\d+(?![^\W_]).*"),
    re.compile(r"([^\W\d_]\D*?)[-_. (]*\d.*"),
    re.compile(r"\d[\d\W_]*([^\W\d_]\D*)"),
    re.compile(r"(\d+)[-_. ]+\d+"),
)


def name_class(file: str) -> str | None:
    """Return the words before the number in a file's name, or else those after it, or else the first of two numbers."""
    stem = comparable(file.rpartition(os.sep)[2].rpartition(".")[0])
    return next((found[1] for form in _FORMS if (found := form.fullmatch(stem))), None)


def evident_name_classes(files: Collection[str]) -> set[str]:
    """Return the classes that the files' names give, if most names fall into two or more of some size."""
    counts = Counter(filter(None, map(name_class, files)))
    common = [count for name, count in counts.items() if count >= FEWEST_IMAGES and (name.isdecimal() or kind_of(name))]
    return set(counts) if len(common) > 1 and 2 * sum(common) > len(files) else set()


def list_by_name(tree: Folder) -> Listing:
    """Label each image by the words in its name."""
    labels = {file: name for file in tree.all_images() if (name := name_class(file))}
    return _listing(tree, labels, "its name is not a class and a number", inner_split)


def list_by_wordnet_id(tree: Folder) -> Listing:
    """Label each image by the WordNet id in its name. Unless most have one, there are no splits."""
    files = tree.all_images()
    labels = {file: found[0] for file in files if (found := WORDNET_ID.search(file.rpartition(os.sep)[2]))}
    if 2 * len(labels) <= len(files):
        return Listing(tree.path)
    return _listing(tree, labels, "its name has no WordNet id", folder_split)


def _listing(tree: Folder, labels: Labels, reason: str, split_of: Callable[[str], str | None]) -> Listing:
    listing = Listing(tree.path, notes=[skipped(file, reason) for file in tree.all_images() if file not in labels])
    for file, name in labels.items():
        split = split_of(relative_name(file, str(tree.path)))
        listing.splits.setdefault(split if split in SCORED_SPLITS else "train", {})[file] = name
    return listing
