"""Read labels and splits from CSV files that name the images."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from archfront.common.errors import InputError
from archfront.datasets.decoding import SUFFIXES
from archfront.datasets.imagenet import WORDNET_ID
from archfront.datasets.listings.choices import offer
from archfront.datasets.listings.exports import EXPORT_SUFFIXES, find_exports, read_export
from archfront.datasets.listings.image_index import ImageIndex, comparable, folder_split
from archfront.datasets.listings.label_cells import require_one_class_each
from archfront.datasets.listings.label_columns import (
    LABEL_TITLES,
    NoClassColumn,
    box_column,
    group_column,
    row_classes,
    row_splits,
)
from archfront.datasets.listings.listing import NOT_USED, Listing, UnclearLabels, split_named
from archfront.datasets.listings.tree import Folder
from archfront.datasets.listings.vocabulary import are_kinds, is_no_class, is_split_name
from archfront.datasets.notes import Note, first_few, skipped
from archfront.datasets.reading import Reading
from archfront.tables.reader import Table, parse_table, read_table, table_text
from archfront.tables.table import normalised_name

TABLE_SUFFIXES = (".csv", ".tsv")
ROWS_SAMPLED = 200
HEADER_TITLES = ("label", *LABEL_TITLES, "file", "filename", "file_name", "image", "path")
NO_CLASS_COLUMN = "gives no classes"


class _Entry(NamedTuple):
    name: str
    classes: list[str]
    split: str | None
    row: list[str]


def find_tables(folders: Iterable[Folder], reading: Reading) -> list[Path]:
    """Return the tables and the exports of labelling tools that lie directly in the folders."""
    paths = []
    for folder in folders:
        paths += folder.files_ending(TABLE_SUFFIXES) + ([] if reading.is_literal else find_exports(folder))
    return paths


def list_tables(root: Folder, tables: Sequence[Path], reading: Reading, *, defer_to_folders: bool) -> Listing:
    """Label images from tables. If none of them can be used, there are no splits, and the notes say why."""
    listing, index = Listing(root.path), ImageIndex(root, is_literal=reading.is_literal)
    entries: list[_Entry] = []
    given: dict[str, tuple[Path, set[str]]] = {}
    for path in tables:
        try:
            table, column = _read(path, index, reading)
            labels = row_classes(table, column, reading)
        except InputError as error:
            problem = NO_CLASS_COLUMN if isinstance(error, NoClassColumn) else NOT_USED
            listing.notes.append(Note(problem, str(error)))
            continue
        found, notes = _entries(table, column, labels.classes, index)
        others = ([entry._replace(classes=[entry.row[each]]) for entry in found] for each in labels.candidates)
        if defer_to_folders and any(map(_repeats_folders, chain([found], others))):
            listing.notes.append(Note(f"{NOT_USED}, since there are class folders", str(path)))
            continue
        if labels.doubt:
            raise UnclearLabels(labels.doubt)
        if defer_to_folders and labels.candidates:
            _require_no_class_folders(table, labels.candidates[0], found)
        _require_agreement(given, path, found)
        entries += found
        listing.notes += notes
    if entries:
        _label(listing, entries, index)
        if not reading.is_literal:
            require_one_class_each(
                _classes_by_image(entries).values(), first_few(sorted({str(path) for path, _ in given.values()}))
            )
    return listing


def table_groups(root: Folder, tables: Sequence[Path], reading: Reading) -> dict[str, str]:
    """Return each file's cell in the column that `--group` names, from the tables that have it."""
    index = ImageIndex(root)
    groups: dict[str, str] = {}
    for path in tables:
        try:
            table, column = _read(path, index, reading)
        except InputError:
            continue
        if (group := group_column(table, reading)) is not None:
            entries, _ = _entries(table, column, [[]] * len(table.rows), index)
            groups |= {index.files[entry.name]: entry.row[group] for entry in entries if entry.row[group]}
    return groups


def _read(path: Path, index: ImageIndex, reading: Reading) -> tuple[Table, int]:
    """Read a table, with or without a header, and find the column that names the images."""
    if path.suffix.lower() in EXPORT_SUFFIXES:
        return _with_file_column(read_export(path), index)
    if not reading.is_literal:
        with suppress(InputError):
            table = parse_table(path, text := table_text(path), has_header=False)
            column = _file_column(table, index)
            first = table.rows[0][column]
            if first.lower().endswith(SUFFIXES) or index.find(first, path):
                return _with_split_title(table), column
            # `read_table` finds a header by the numbers below it, which a table of labels need not have.
            if not set(HEADER_TITLES).isdisjoint(map(normalised_name, table.rows[0])):
                return _with_file_column(parse_table(path, text, HEADER_TITLES), index)
    return _with_file_column(read_table(path), index)


def _with_split_title(table: Table) -> Table:
    """Give a title to the column of a table without a header that holds only the names of splits."""
    if len(table.header) < 3:
        return table
    values = [{row[column] for row in table.rows} for column in range(len(table.header))]
    titles = [
        "split" if all(map(is_split_name, own)) else title for title, own in zip(table.header, values, strict=True)
    ]
    return replace(table, header=titles)


def _require_no_class_folders(table: Table, column: int, entries: list[_Entry]) -> None:
    """Refuse a column that no title marks as the class, if the images' folders divide them otherwise."""
    pairs = {(parts[-2], entry.row[column]) for entry in entries if len(parts := entry.name.split("/")) > 1}
    folders, values = {folder for folder, _ in pairs}, {value for _, value in pairs}
    if len(folders) < 2 or len(pairs) == len(values) == len(folders):
        return
    if not any(map(is_no_class, folders)) and are_kinds(folders, ""):
        choices = offer({table.header[column]: values, "folder:last": folders})
        raise UnclearLabels(f"{table.path} and the folders give the images different classes. {choices}")


def _classes_by_image(entries: list[_Entry]) -> dict[str, set[str]]:
    classes: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        classes[entry.name].update(entry.classes)
    return classes


def _require_agreement(given: dict[str, tuple[Path, set[str]]], path: Path, entries: list[_Entry]) -> None:
    """Add a table's classes to those `given` so far, and raise an error if two tables disagree."""
    for name, own in _classes_by_image(entries).items():
        if own and (earlier := given.setdefault(name, (path, own)))[1] != own:
            raise UnclearLabels(
                f"{earlier[0]} and {path} give {name} different classes; give one of them in place of the folder, "
                "or --exclude the other"
            )


def _file_column(table: Table, index: ImageIndex) -> int:
    """Return the column that names the most images, preferring file names to bare numbers."""
    sample = table.rows[:: max(1, len(table.rows) // ROWS_SAMPLED)]

    def match_quality(column: int) -> tuple[int, bool, bool]:
        cells = {row[column] for row in sample if index.find(row[column], table.path)}
        return len(cells), any("." in cell for cell in cells), bool(table.header[column])

    column = max(range(len(table.header)), key=match_quality)
    # A column of classes may match a few files by chance, such as 0.jpg and 1.jpg.
    count, has_suffixes, _ = match_quality(column)
    if not has_suffixes and 2 * count < len(sample) and (not count or box_column(table) is None):
        raise InputError(f"{table.path} has no column that names the images in {index.root}")
    return column


def _with_file_column(table: Table, index: ImageIndex) -> tuple[Table, int]:
    """Return the table and its column of images. The header of two columns may turn out to be a row."""
    column = _file_column(table, index)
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
            entries.append(_Entry(names[0], given, split, row))
        elif names or not index.is_excluded(row[column], table.path):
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
    classes = _classes_by_image(entries)
    splits: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        if entry.split:
            splits[entry.name].add(entry.split)
    in_split_folders = all(map(folder_split, classes))
    if classes and all(WORDNET_ID.fullmatch(each) for given in classes.values() for each in given):
        # Kaggle's table has only those training images that have boxes. The others are named by their class.
        for name in index.files.keys() - classes.keys():
            classes[name].update(WORDNET_ID.findall(name) if folder_split(name) == "train" else ())
    for name, file in index.files.items():
        if name.startswith("../") and name not in classes:
            continue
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
