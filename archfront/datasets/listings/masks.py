"""Find the segmentation masks that lie beside photos, by their names and then by their pixels."""

import os
import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import replace

import numpy as np
from PIL import Image

from archfront.datasets.decoding import BrokenImageError, opened
from archfront.datasets.listings.tree import Folder
from archfront.datasets.listings.vocabulary import words_of
from archfront.datasets.notes import Note, skipped

PAIRS_SAMPLED, SIDE = 12, 64
FEW_COLOURS, LEAST_COVER = 8, 0.85
"""A mask has so few colours over most of its area. The rest allows for soft edges and compression."""
_WORDS = (
    *("masks", "mask", "gt", "groundtruth", "ground_truth", "segmentations", "segmentation", "seg", "labels", "label"),
    *("annotations", "annotation", "anno", "trimaps", "trimap"),
)
_ANY = "|".join(_WORDS)
_MARKED = (re.compile(rf"(.+?)[-_. ]?(?:{_ANY})(?:[-_ ]?\d\d?)?", re.I), re.compile(rf"(?:{_ANY})[-_. ]?(.+)", re.I))
"""The names of masks, such as `7_mask_2` and `gt_7`, around the name of their photo."""
_SUFFIX_ORDER = (".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".png", ".gif")
"""Of two files with one name, the photo is likelier to have the earlier suffix."""

_Pairs = list[tuple[str, str]]
"""Files that may be masks, each with its photo."""


def without_masks(tree: Folder) -> tuple[Folder, list[Note]]:
    """Return a tree without its masks, and a note for each."""
    masks: list[str] = []
    notes = []
    for pairs in _pairs_in_folders(tree):
        if _are_masks(pairs):
            masks += [mask for mask, _ in pairs]
        elif _are_masks([(photo, mask) for mask, photo in pairs]):
            masks += [photo for _, photo in pairs]
        elif 4 * len(pairs) > len(tree.all_images()):
            problem = "named after another image, and kept since they do not look like masks; --exclude leaves them out"
            notes += [Note(problem, file) for file, _ in pairs]
    masks += _in_mask_folders(tree)
    notes += [skipped(file, "a mask of another image") for file in masks]
    return (_without(tree, set(masks)) if masks else tree), notes


def _pairs_in_folders(tree: Folder) -> list[_Pairs]:
    """Pair each file with the one beside it that it is named after, and group the pairs by how they differ."""
    kinds: dict[tuple[str, ...], _Pairs] = defaultdict(list)
    for folder in tree.walk():
        photos: dict[str, tuple[str, str]] = {}
        files = [(*_stem_and_suffix(file), file) for file in folder.images]
        for stem, suffix, file in sorted(files, key=lambda each: _rank(each[1])):
            if (first := photos.setdefault(stem, (suffix, file)))[1] != file:
                kinds[first[0], suffix].append((file, first[1]))
        for stem, suffix, file in files:
            if bare := _unmarked(stem, photos):
                kinds[(suffix,)].append((file, photos[bare][1]))
    return list(kinds.values())


def _in_mask_folders(tree: Folder) -> list[str]:
    """Return the images of the folders that are named for masks and hold those of photos elsewhere."""
    named: dict[str, list[str]] = defaultdict(list)
    for folder in tree.walk():
        for child in folder.filled:
            words = words_of(child.name)
            if "".join(words) in _WORDS or not set(_WORDS).isdisjoint(words):
                named[child.name] += child.all_images()
    masks = []
    for files in named.values():
        own = set(files)
        photos = {_stem_and_suffix(file)[0]: file for file in tree.all_images() if file not in own}
        stems = {file: _stem_and_suffix(file)[0] for file in files}
        found = {file: photos.get(stem) or photos.get(_unmarked(stem, photos)) for file, stem in stems.items()}
        pairs = [(file, photo) for file, photo in found.items() if photo]
        if 2 * len(pairs) > len(own) and _are_masks(pairs):
            masks += files
    return masks


def _unmarked(stem: str, photos: Container[str]) -> str:
    """Return the name of the photo that `stem` adds a word such as `mask` to, or an empty string."""
    return next((found[1] for form in _MARKED if (found := form.fullmatch(stem)) and found[1] in photos), "")


def _are_masks(pairs: _Pairs) -> bool:
    """Tell whether, in most of a sample, the first file has a few flat colours and its photo has many more."""
    verdicts = []
    for pair in pairs[:: -(-len(pairs) // PAIRS_SAMPLED)]:
        try:
            mask, photo = map(_colour_shares, pair)
        except BrokenImageError:
            continue
        is_plainer = len(photo) > len(mask) if photo[:FEW_COLOURS].sum() < LEAST_COVER else len(photo) > 4 * len(mask)
        verdicts.append(mask[:FEW_COLOURS].sum() >= LEAST_COVER and is_plainer)
    return 3 * sum(verdicts) > 2 * len(verdicts)


def _colour_shares(file: str) -> np.ndarray:
    """Return the share of a grid of pixels that each colour has, the largest first."""
    with opened(file) as image:
        pixels = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.NEAREST)).reshape(SIDE * SIDE, -1)
    return np.sort(np.unique(pixels, axis=0, return_counts=True)[1])[::-1] / len(pixels)


def _stem_and_suffix(file: str) -> tuple[str, str]:
    stem, _, suffix = file.rpartition(os.sep)[2].rpartition(".")
    return stem, f".{suffix.lower()}"


def _rank(suffix: str) -> int:
    return _SUFFIX_ORDER.index(suffix) if suffix in _SUFFIX_ORDER else 0


def _without(folder: Folder, files: set[str]) -> Folder:
    """Copy a tree without the files, and without the folders that held nothing else."""
    copies = [(child, _without(child, files)) for child in folder.children]
    children = [
        new for old, new in copies if new.images or new.children or new.others or not (old.images or old.filled)
    ]
    return replace(folder, images=[file for file in folder.images if file not in files], children=children)
