"""Read classes and splits from the names of folders."""

from collections.abc import Collection
from pathlib import Path

from archfront.common.errors import InputError
from archfront.datasets.listings.listing import SPLIT_WORDS, Labels, Listing, split_named
from archfront.datasets.listings.tree import Folder
from archfront.datasets.notes import Note, skipped

LOOSE = "skipped (not in a class folder)"


def list_class_folders(root: Folder) -> Listing:
    """List a data set laid out as CLASS/image or SPLIT/CLASS/image."""
    listing = Listing(root.path)
    splits = split_folders(root)
    if not splits:
        listing.splits["train"] = _classes(root, listing.notes)
        listing.class_roots["train"] = root.path
        nested = [child for child in root.filled if split_named(child.name) == "train" and not child.images]
        listing.notes += [Note("read as one class, not as a split", str(child.path)) for child in nested]
        return listing
    listing.notes += ignored_entries(root)
    listing.notes += [skipped(child.path, "not in a split") for child in root.filled if child not in splits.values()]
    known: set[str] = set()
    for split, outer in splits.items():
        folder = _unwrapped(outer, known)
        names = {child.name for child in folder.filled}
        # Unlabelled images are often put in one folder, such as test/unknown, to please a loader.
        if known and len(names) < 2 and not names & known:
            listing.notes.append(skipped(outer.path, f"its images are not in class folders, so they give no {split}"))
            listing.unlabelled.append(outer.path)
        else:
            listing.splits[split] = _classes(folder, listing.notes)
            listing.class_roots[split] = folder.path
            known |= names
    return listing


def split_folders(root: Folder) -> dict[str, Folder]:
    """Return the folder of each split; nothing if the folders are classes, even one called `train` or `test_tube`."""
    named = {split: [child for child in root.filled if split_named(child.name) == split] for split in SPLIT_WORDS}
    named = {split: folders for split, folders in named.items() if folders}
    has_others = sum(map(len, named.values())) < len(root.filled)
    has_classes = any(folder.filled for folders in named.values() for folder in folders)
    is_paired_or_alone = len(named) > 1 or len(root.filled) == 1
    # Any one of these signs also occurs among classes.
    if sum([is_paired_or_alone, has_classes, not has_others]) < 2:
        return {}
    return {split: _split_folder(folders, split) for split, folders in named.items() if split != "unlabelled"}


def ignored_entries(folder: Folder) -> list[Note]:
    """Return notes on the loose images and empty folders that lie beside a folder's splits or data set."""
    empty = [child for child in folder.children if not (child.images or child.filled or child.unreadable)]
    return [*_loose_images(folder), *(skipped(child.path, "a folder with no images") for child in empty)]


def no_classes(folder: Path, *, has_images: bool) -> InputError:
    """Return the error for a folder that has no class folders."""
    if not has_images:
        return InputError(f"{folder} holds no class folders with images")
    return InputError(
        f"{folder} holds images but no class folders. Move each image into a folder named for its class, or add a "
        "CSV with the columns file and label. For ImageNet's flat val/, add Kaggle's LOC_val_solution.csv or "
        "Caffe's val.txt"
    )


def _split_folder(folders: list[Folder], split: str) -> Folder:
    """Choose among folders named for the same split, preferring one with class folders and a plain name."""
    labelled = [folder for folder in folders if folder.filled] or folders[:1]
    plain = [folder for folder in labelled if folder.name.lower() in SPLIT_WORDS[split]] or labelled
    if len(plain) > 1:
        raise InputError(f"{plain[0].path} and {plain[1].path} could each be the {split} split; rename or move one")
    return plain[0]


def _unwrapped(folder: Folder, classes: Collection[str]) -> Folder:
    """Descend through redundant folders, since archives often unpack as train/train/cat."""
    while len(folder.filled) == 1 and not folder.images and folder.filled[0].filled:
        if folder.filled[0].name in classes:
            break
        folder = folder.filled[0]
    return folder


def _classes(folder: Folder, notes: list[Note]) -> Labels:
    if not folder.filled:
        raise no_classes(folder.path, has_images=bool(folder.images))
    notes += _loose_images(folder)
    for child in folder.children:
        if child.images or child.filled:
            notes += child.all_others()
        elif not child.unreadable:
            notes.append(skipped(child.path, "a class folder with no images"))
    return {file: child.name for child in folder.filled for file in child.all_images()}


def _loose_images(folder: Folder) -> list[Note]:
    return [Note(LOOSE, file) for file in folder.images]
