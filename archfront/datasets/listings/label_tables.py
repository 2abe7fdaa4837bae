"""Read labels and splits from CSV files that name the images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from archfront.common.errors import InputError
from archfront.datasets.imagenet import WORDNET_ID
from archfront.datasets.listings.image_index import ImageIndex, comparable, folder_split
from archfront.datasets.listings.label_columns import box_column, row_classes, row_splits
from archfront.datasets.listings.listing import Listing, split_named
from archfront.datasets.listings.tree import Folder
from archfront.datasets.notes import Note, skipped
from archfront.tables.reader import Table, read_table

TABLE_SUFFIXES = (".csv", ".tsv")
ROWS_SAMPLED = 200


class DisagreeingTables(InputError):
    """Two tables label the same image, and differ."""


class _Entry(NamedTuple):
    name: str
    classes: list[str]
    split: str | None


def list_tables(root: Folder, tables: Sequence[Path], *, defer_to_folders: bool) -> Listing:
    """Label images from tables. If none of them can be used, there are no splits, and the notes say why."""
    listing, index = Listing(root.path), ImageIndex(root)
    entries: list[_Entry] = []
    given: dict[str, tuple[Path, set[str]]] = {}
    for path in tables:
        try:
            table, column = _with_file_column(read_table(path), index)
            classes = row_classes(table, column)
        except InputError as error:
            listing.notes.append(Note("not used for labels", str(error)))
            continue
        found, notes = _entries(table, column, classes, index)
        if defer_to_folders and _repeats_folders(found):
            listing.notes.append(Note("not used for labels, since there are class folders", str(path)))
        else:
            _require_agreement(given, path, found)
            entries += found
            listing.notes += notes
    if entries:
        _label(listing, entries, index)
    return listing


def _require_agreement(given: dict[str, tuple[Path, set[str]]], path: Path, entries: list[_Entry]) -> None:
    """Add a table's classes to those `given` so far, and raise an error if two tables disagree."""
    classes: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        classes[entry.name].update(entry.classes)
    for name, own in classes.items():
        if own and (earlier := given.setdefault(name, (path, own)))[1] != own:
            raise DisagreeingTables(
                f"{earlier[0]} and {path} give {name} different classes; give one of them in place of the folder"
            )


def _with_file_column(table: Table, index: ImageIndex) -> tuple[Table, int]:
    """Return the table and the column that names the most images, preferring file names to bare numbers."""
    sample = table.rows[:: max(1, len(table.rows) // ROWS_SAMPLED)]

    def match_quality(column: int) -> tuple[int, bool, bool]:
        cells = {row[column] for row in sample if index.find(row[column], table.path)}
        return len(cells), any("." in cell for cell in cells), bool(table.header[column])

    column = max(range(len(table.header)), key=match_quality)
    # A column of classes may match a few files by chance, such as 0.jpg and 1.jpg.
    count, has_suffixes, _ = match_quality(column)
    if not has_suffixes and 2 * count < len(sample) and (not count or box_column(table) is None):
        raise InputError(f"{table.path} has no column that names the images in {index.root}")
    if len(table.header) == 2 and index.find(table.header[column], table.path):
        header = ["file", "label"] if column == 0 else ["label", "file"]
        table = replace(table, header=header, rows=[table.header, *table.rows], lines=[1, *table.lines])
    return table, column


def _entries(table: Table, column: int, classes: list[list[str]], index: ImageIndex) -> tuple[list[_Entry], list[Note]]:
    own_split = folder_split(table.path.relative_to(index.root).as_posix()) or split_named(table.path.stem)
    splits: Sequence[str | None] = row_splits(table) or [own_split] * len(table.rows)
    entries, notes = [], []
    for row, given, split in zip(table.rows, classes, splits, strict=True):
        names = index.find(row[column], table.path, split)
        if len(names) == 1:
            entries.append(_Entry(names[0], given, split))
        else:
            found = "several images have that name" if names else "there is no such image"
            notes.append(skipped(row[column], f"it is in {table.path.name}, but {found}"))
    return entries, notes


def _repeats_folders(entries: list[_Entry]) -> bool:
    """Tell whether a table adds nothing to the class folders, as an index or a table of predictions does."""
    folders = {folder for entry in entries for folder in entry.name.split("/")[:-1]}
    classes = {comparable(name) for entry in entries for name in entry.classes}
    adds_splits = any(entry.split not in (None, folder_split(entry.name)) for entry in entries)
    return 2 * len(classes & folders) > len(classes) and not adds_splits


def _label(listing: Listing, entries: list[_Entry], index: ImageIndex) -> None:
    """Add each image that has exactly one class to the listing, and note the others."""
    classes: dict[str, set[str]] = defaultdict(set)
    splits: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        classes[entry.name].update(entry.classes)
        if entry.split:
            splits[entry.name].add(entry.split)
    in_split_folders = all(map(folder_split, classes))
    if classes and all(WORDNET_ID.fullmatch(each) for given in classes.values() for each in given):
        # Kaggle's table has only those training images that have boxes. The others are named by their class.
        for name in index.files.keys() - classes.keys():
            classes[name].update(WORDNET_ID.findall(name) if folder_split(name) == "train" else ())
    for name, file in index.files.items():
        if len(classes[name]) != 1:
            reason = "it is given several classes" if classes[name] else "no table gives its class"
            listing.notes.append(skipped(file, reason))
            continue
        usual = str(folder_split(name)) if in_split_folders else "train"
        for split in sorted(splits[name] or {usual}):
            if split == "unlabelled":
                listing.notes.append(skipped(file, "not in a split"))
            else:
                listing.splits.setdefault(split, {})[file] = min(classes[name])
