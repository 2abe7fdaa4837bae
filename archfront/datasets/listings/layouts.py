"""Decide how a folder keeps its data set: inside a wrapper, with tables of labels, or in class folders."""

from pathlib import Path

from archfront.common.errors import InputError
from archfront.datasets.listings.class_folders import list_class_folders, passed_over, split_folders
from archfront.datasets.listings.label_tables import TABLE_SUFFIXES, list_tables
from archfront.datasets.listings.listing import Listing, split_named
from archfront.datasets.listings.tree import Folder, read_tree
from archfront.datasets.notes import Note


def list_images(source: Path) -> Listing:
    """`source` is a folder, or a table of the images in its folder."""
    tree = read_tree(source if source.is_dir() else source.parent)
    if source.is_dir():
        listing = _list_folder(tree, tree.all_unreadable())
    else:
        listing = list_tables(tree, [source], defer_to_folders=False)
        listing.notes += tree.all_unreadable()
    if not listing.splits:
        raise _with_causes(f"{source} gives no image a class", listing.notes)
    return listing


def _list_folder(folder: Folder, notes: list[Note]) -> Listing:
    inner = _wrapped(folder)
    tables = _tables([folder, *(child for child in folder.children if child is not inner)])
    listing = list_tables(folder, tables, defer_to_folders=True) if tables else Listing(folder.path)
    notes = notes + listing.notes
    if listing.splits:
        return Listing(folder.path, listing.splits, notes)
    if inner:
        return _list_folder(inner, notes + passed_over(folder))
    try:
        listing = list_class_folders(folder)
    except InputError as error:
        raise _with_causes(str(error), notes) from error
    return Listing(folder.path, listing.splits, notes + listing.notes)


def _wrapped(folder: Folder) -> Folder | None:
    """The only folder with images, if the data set is inside it. A lone split is no wrapper: its name matters."""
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
