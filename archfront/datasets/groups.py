"""Decide which photos show one object, and keep each object out of all splits but one."""

import json
import re
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from archfront.common.cache import cached_values
from archfront.common.errors import InputError, excerpt
from archfront.common.files import digest
from archfront.datasets.decoding import BrokenImageError, open_image, opened
from archfront.datasets.images import Data, Images, relative_name
from archfront.datasets.levels import used_levels
from archfront.datasets.listings.contents import Samples
from archfront.datasets.listings.listing import Listing
from archfront.datasets.notes import Note
from archfront.datasets.splitting import draw_test_set

Groups = dict[str, int]
"""The number of the object that each file shows."""

LIKENESS_VERSION = 2
"""Raise it with any change to `likeness.py`, so that cached groups are found again."""
THUMBNAIL_SIDE = 32
"""Images this small, as CIFAR's are, come in great numbers and show little, so their likeness is not measured."""

# Roboflow names an image's augmented copies NAME_jpg.rf.HASH.jpg.
_AUGMENTED_COPY = re.compile(r"(.+)\.rf\.[0-9a-f]{16,}\.\w+")


def find_groups(listing: Listing, samples: Samples, group: str | None) -> Groups:
    """Number the objects of a data set's files, as `--group` says or else by their likeness. `none` numbers none."""
    labels = {file: name for split in listing.splits.values() for file, name in split.items()}
    if group == "none":
        return {}
    if group is None:
        copies = [
            (match := _AUGMENTED_COPY.fullmatch(Path(file).name)) and (name, match[1]) for file, name in labels.items()
        ]
        keys: list[Iterable[Hashable]] = [_by_likeness(labels, samples), copies]
    elif listing.groups:
        keys = [[listing.groups.get(file) or None for file in labels]]
    else:
        keys = [_by_pattern(group, [relative_name(file, str(listing.root)) for file in labels])]
    contents = [(name, samples[file].content) for file, name in labels.items()]
    return dict(zip(labels, _joined([*keys, contents], len(labels)), strict=True))


def _by_pattern(pattern: str, names: list[str]) -> list[Hashable]:
    """Return what a regular expression captures of each name, or else what it matches."""
    try:
        matches = list(map(re.compile(pattern).search, names))
    except re.error as error:
        raise InputError(f"--group {excerpt(pattern)} is neither a column nor a regular expression: {error}") from error
    if not any(matches):
        raise InputError(
            f"--group {excerpt(pattern)} is no column of a table of labels, and matches no file, such as {names[0]}"
        )
    return [match and (match.groups() or match[0]) for match in matches]


def _by_likeness(labels: dict[str, str], samples: Samples) -> list[Hashable]:
    """Return each file's object. The answer follows from contents and classes alone, and is cached."""
    distinct = dict(sorted({(samples[file].content, name): file for file, name in labels.items()}.items()))
    numbers = np.unique([name for _, name in distinct], return_inverse=True)[1]
    files = Images(np.array(list(distinct.values()), dtype=object), numbers)
    if _are_thumbnails(files):
        return []

    def compute(_: str) -> list[float]:
        from archfront.datasets.likeness import find_objects

        levels = used_levels(files)

        def open_photo(row: int) -> Image.Image | None:
            try:
                return open_image(files.sources[row], levels)
            except BrokenImageError:
                return None

        return find_objects(open_photo, numbers).tolist()

    name = f"objects-{LIKENESS_VERSION}-{digest(json.dumps(list(distinct)))}"
    (objects,) = cached_values(name, ["objects"], compute).values()
    found = dict(zip(distinct, objects, strict=True))
    return [found[samples[file].content, name] for file, name in labels.items()]


def _are_thumbnails(images: Images) -> bool:
    sides = []
    for file in images.sample(25, seed=0).sources:
        with suppress(BrokenImageError), opened(file) as image:
            sides.append(max(image.size))
    return not sides or bool(np.median(sides) <= THUMBNAIL_SIDE)


def _joined(keys: list[Iterable[Hashable]], count: int) -> list[int]:
    """Number rows so that two which share a key in any of the lists share a number. None is no key."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = np.arange(count)[:, None].repeat(len(keys), axis=1)
    for column, own in enumerate(keys):
        first: dict[Hashable, int] = {}
        for row, key in enumerate(own):
            if key is not None:
                links[row, column] = first.setdefault(key, row)
    graph = coo_array((np.ones(links.size), (np.arange(count).repeat(len(keys)), links.ravel())), (count, count))
    return connected_components(graph, directed=False)[1].tolist()


def with_new_objects_to_test(data: Data) -> tuple[Data, list[Note]]:
    """Make sure that enough of a data set's own test and validation splits shows objects that training does not.

    Where most of a split does not, a fifth of the shared objects are left out of training, as if it were split anew.
    """
    notes = []
    for name in ("test", "validation"):
        held_out, training = getattr(data, name), data.training
        if not held_out or not training or held_out.groups is None or training.groups is None:
            continue
        if np.isin(held_out.groups, training.groups).mean() > 0.5:
            is_drawn = draw_test_set(training.names(), training.labels, data.seed, training.groups)
            is_left_out = is_drawn & np.isin(training.groups, held_out.groups)
            problem = f"left out of training, since most {name} images show objects that are also in the training split"
            notes += [Note(problem, training.name(row)) for row in np.flatnonzero(is_left_out).tolist()]
            data = replace(data, training=training.take(np.flatnonzero(~is_left_out)))
    if data.validation and data.training and data.training.groups is not None:
        is_new = ~np.isin(data.validation.objects, data.training.groups)
        problem = "left out of validation, since they seem to show an object of the training images"
        notes += [Note(problem, data.validation.name(row)) for row in np.flatnonzero(~is_new).tolist()]
        data = replace(data, validation=data.validation.take(np.flatnonzero(is_new)) or None)
    return data, notes


def without_repeats(data: Data, seen: Collection[int]) -> tuple[Data, list[Note]]:
    """Move the test images of the `seen` objects to `data.repeats`."""
    if data.test.groups is None or not (is_repeat := np.isin(data.test.groups, list(seen))).any():
        return data, []
    if is_repeat.all():
        raise InputError(
            f"every test image of {data.name} shows an object that the network learns from, so its accuracy on new "
            "objects cannot be measured. Add photos of other objects, or give --group none if that is as intended"
        )
    test, repeats = data.test.divide(is_repeat)
    problem = "left out of top-1, since they seem to show an object of the training images"
    return replace(data, test=test, repeats=repeats), [Note(problem, name) for name in repeats.names()]
