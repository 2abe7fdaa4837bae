"""Detect how a folder labels its images (class folders, tables, lists or file names), and list them."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from archfront.common.errors import InputError
from archfront.datasets.imagenet import WORDNET_ID, are_imagenet_ids
from archfront.datasets.images import relative_name
from archfront.datasets.listings.class_folders import ignored_entries, list_class_folders, split_folders
from archfront.datasets.listings.image_index import folder_split
from archfront.datasets.listings.label_lists import find_lists, list_from_lists
from archfront.datasets.listings.label_tables import TABLE_SUFFIXES, DisagreeingTables, list_tables
from archfront.datasets.listings.listing import SCORED_SPLITS, Listing, split_named
from archfront.datasets.listings.tree import Folder, read_tree
from archfront.datasets.notes import Note, skipped
from archfront.datasets.reading import AS_FOUND, Reading


def list_images(source: Path, reading: Reading = AS_FOUND, known: Collection[str] = ()) -> Listing:
    """List the labelled images of a folder, or those that a table or a list names.

    A lone folder of images is a class if its name is `known`.
    """
    if not source.is_dir():
        return _list_file(source)
    tree = read_tree(source)
    try:
        listing = _list_folder(tree, tree.all_unreadable())
    except DisagreeingTables:
        raise
    except InputError as error:
        if not (flat := _list_flat(tree)).splits:
            raise _with_causes(str(error), flat.notes) from error
        return flat
    if len(listing.classes) < 2 and not are_imagenet_ids(listing.classes) and not listing.classes <= set(known):
        # What looked like one class is the folder in which all the images lie.
        if (flat := _list_flat(tree)).splits:
            return flat
        if find_lists(tree):
            refusal = f"{tree.path} has one class, {min(listing.classes)!r}, and no text file in it labels the images"
            raise _with_causes(refusal, flat.notes or listing.notes)
    return listing


def _list_file(source: Path) -> Listing:
    tree = read_tree(source.parent)
    as_table = list_tables(tree, [source], defer_to_folders=False)
    listing = as_table if as_table.splits else list_from_lists(tree, [source])
    if not listing.splits:
        raise _with_causes(f"{source} gives no image a class", listing.notes or as_table.notes)
    return replace(listing, notes=listing.notes + tree.all_unreadable())


def _list_flat(tree: Folder) -> Listing:
    """Label images that are in no class folders, from lists or from the WordNet ids in their names."""
    listing = list_from_lists(tree, find_lists(tree))
    if not listing.splits:
        ids = {file: WORDNET_ID.findall(Path(file).name) for file in tree.all_images()}
        named = {file: found[0] for file, found in ids.items() if found}
        if 2 * len(named) > len(ids):
            listing = Listing(
                tree.path, {}, [skipped(file, "its name has no WordNet id") for file in ids if not ids[file]]
            )
            for file, name in named.items():
                split = folder_split(relative_name(file, str(tree.path)))
                listing.splits.setdefault(split if split in SCORED_SPLITS else "train", {})[file] = name
    return replace(listing, notes=listing.notes + tree.all_unreadable())


def with_listed_splits(listing: Listing, source: Path) -> Listing:
    """Add the splits that only a list labels, as Tiny ImageNet's validation split is."""
    if not listing.unlabelled:
        return listing
    tree = read_tree(source)
    # Beside class folders of other names, a list's numbers could stand for any of them.
    takes_numbers = are_imagenet_ids(listing.classes)
    splits, notes = dict(listing.splits), listing.notes
    for folder in listing.unlabelled:
        split = str(split_named(folder.name))
        paths = [path for path in find_lists(tree) if folder in path.parents or split_named(path.stem) == split]
        listed = list_from_lists(tree, paths)
        labels = {file: name for own in listed.splits.values() for file, name in own.items()}
        labels = {file: name for file, name in labels.items() if folder in Path(file).parents}
        if labels and (takes_numbers or set(labels.values()) <= listing.classes):
            splits[split] = labels
            notes = [note for note in notes if note.subject != str(folder)]
        notes = notes + listed.notes
    return Listing(listing.root, splits, notes)


def _list_folder(folder: Folder, notes: list[Note]) -> Listing:
    inner = _wrapped(folder)
    tables = _tables([folder, *(child for child in folder.children if child is not inner)])
    listing = list_tables(folder, tables, defer_to_folders=True) if tables else Listing(folder.path)
    notes = notes + listing.notes
    if listing.splits:
        return Listing(folder.path, listing.splits, notes)
    if inner:
        return _list_folder(inner, notes + ignored_entries(folder))
    try:
        listing = list_class_folders(folder)
    except InputError as error:
        raise _with_causes(str(error), notes) from error
    return replace(listing, notes=notes + listing.notes)


def _wrapped(folder: Folder) -> Folder | None:
    """Return the single subfolder that holds the whole data set, if there is one and it is not a split."""
    if len(folder.filled) != 1:
        return None
    inner = folder.filled[0]
    if split_named(inner.name) and len(split_folders(inner)) < 2:
        return None
    return inner if inner.filled or (_tables([inner]) and not _tables([folder])) else None


def _tables(folders: list[Folder]) -> list[Path]:
    paths = [Path(file) for folder in folders for file in folder.others if file.lower().endswith(TABLE_SUFFIXES)]
    # A competition's sample submission looks like labels for the test images, but they are made up.
    return [path for path in paths if "submission" not in path.name.lower()]


def _with_causes(message: str, notes: list[Note]) -> InputError:
    return InputError("\n".join([message, *map(str, notes[:3])]))
