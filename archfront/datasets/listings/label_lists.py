"""Read labels from text lists without a header, such as Caffe's `val.txt`."""

import os
import re
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from archfront.common.errors import InputError, excerpt
from archfront.datasets.decoding import SUFFIXES
from archfront.datasets.imagenet import WORDNET_ID
from archfront.datasets.images import relative_name
from archfront.datasets.listings.choices import Cells, column_and_cells, column_number
from archfront.datasets.listings.image_index import ImageIndex, folder_split
from archfront.datasets.listings.label_cells import cell_classes, require_one_class_each
from archfront.datasets.listings.listing import NOT_USED, SCORED_SPLITS, Labels, Listing, UnclearLabels, split_named
from archfront.datasets.listings.tree import Folder
from archfront.datasets.notes import Note, skipped
from archfront.datasets.reading import Reading
from archfront.tables.reader import table_text
from archfront.tables.rows import numbered_lines

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv")
FEWEST_CAPTIONS = 10
MOST_LISTS = 20
"""A folder with more text files has one for each image, as YOLO's labels are."""
FORM = "A list has an image and its class on each line, as in `images/1.jpg 0` or `images/1.jpg, cat`"

_SUFFIX = "|".join(map(re.escape, SUFFIXES))
# A name with a suffix may hold spaces and commas. One without ends at the first of them.
_NAMED_LINE = re.compile(rf"""["']?(.+?(?:{_SUFFIX}))["']?(?:[\s,;|]+(.*))?""", re.IGNORECASE)
_BARE_LINE = re.compile(r"""["']?([^\s,;|"']+)["']?(?:[\s,;|]+(.*))?""")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


class _List(NamedTuple):
    path: Path
    labels: Labels
    notes: list[Note]


def find_lists(root: Folder) -> list[Path]:
    """Return the text files under a folder that may be lists."""
    paths = []
    for folder in root.walk():
        texts = [Path(file) for file in folder.others if file.lower().endswith(LIST_SUFFIXES)]
        # A competition's sample submission looks like labels for the test images, but they are made up.
        paths += [path for path in texts if len(texts) <= MOST_LISTS and "submission" not in path.name.lower()]
    return paths


def list_from_lists(root: Folder, paths: Sequence[Path], reading: Reading) -> Listing:
    """Label images from lists. If none of them can be used, there are no splits, and the notes say why."""
    listing, index, lists = Listing(root.path), ImageIndex(root, is_literal=reading.is_literal), []
    for path in paths:
        try:
            lists.append(_read_list(path, index, reading))
        except UnclearLabels:
            raise
        except InputError as error:
            listing.notes.append(Note(NOT_USED, str(error)))
    lists = [each for each in lists if each.labels]
    for one, other in permutations(lists, 2):
        if _is_shifted_copy(other.labels, one.labels) and other in lists:
            lists.remove(other)
            listing.notes.append(Note(f"not used, since it is {one.path.name} counted from 1", str(other.path)))
    sources: dict[str, _List] = {}
    for each in lists:
        listing.notes += each.notes
        for file, name in each.labels.items():
            if (earlier := sources.setdefault(file, each)).labels[file] != name:
                raise InputError(
                    f"{earlier.path} and {each.path} give {file} different classes; give one list, not the folder"
                )
    for file, each in sources.items():
        listing.splits.setdefault(_split_of(each, file, index), {})[file] = each.labels[file]
    folders = {os.path.dirname(file) for file in sources}  # noqa: PTH120
    beside = (file for folder in root.walk() if str(folder.path) in folders for file in folder.images)
    noted = {note.subject for note in listing.notes} | sources.keys()
    listing.notes += [skipped(file, "no list gives its class") for file in beside if file not in noted]
    return listing


def _read_list(path: Path, index: ImageIndex, reading: Reading) -> _List:
    """Read one list. A file that is no list of images, such as a README, gives no labels."""
    lines = numbered_lines(table_text(path))
    named = [(number, _NAMED_LINE.fullmatch(line)) for number, line in lines]
    has_suffixes = 2 * sum(bool(match) for _, match in named) >= len(lines)
    matches = named if has_suffixes else [(number, _BARE_LINE.fullmatch(line)) for number, line in lines]
    split, entries = _own_split(path, index), [(number, match) for number, match in matches if match]
    found = [(number, match, _files_named(match[1], path, index, split)) for number, match in entries]
    if not any(files for *_, files in found):
        if has_suffixes and entries:
            raise InputError(f"none of the images that {path} names, such as {entries[0][1][1]}, is in {index.root}")
        return _List(path, {}, [])
    # A word of prose may be the name of an image by chance.
    if not reading.is_literal and not has_suffixes and 2 * sum(bool(files) for *_, files in found) < len(found):
        return _List(path, {}, [])
    # A list passes over empty cells, so it would take a table's next column for the class.
    if not reading.is_literal and lines[0][0] < entries[0][0] and _has_empty_cells(lines):
        raise InputError(f"{path} is a table, and its column of classes is missing or empty")
    title, cells = column_and_cells(reading.label_column or "")
    if not (column := column_number(title)) and title:
        raise InputError(f"{path} is a list, whose columns are column_2, column_3 and so on")
    labels: Labels = {}
    # A title or a header stands above the first image. Any later line that names none is worth a warning.
    strays = [number for number, match in matches if not match and number > entries[0][0]]
    notes = [skipped(f"{path.name}, line {number}", "it names no image") for number in strays]
    is_partly_labelled = not reading.is_literal and any(match[2] for _, match in entries)
    for number, match, files in found:
        if not files and index.is_excluded(match[1], path):
            continue
        if not match[2] and is_partly_labelled:
            notes.append(skipped(match[1], f"{path.name} gives it no class"))
        elif len(files) != 1:
            cause = "several images have that name" if files else "there is no such image"
            notes.append(skipped(match[1], f"it is in {path.name}, but {cause}"))
        elif labels.setdefault(files[0], name := _class_of(match[2] or "", f"{path}, line {number}", column)) != name:
            raise InputError(f"{path}, line {number}: {match[1]} was given another class further up")
    return _List(path, labels, notes) if reading.is_literal else _with_single_classes(_List(path, labels, notes), cells)


def _with_single_classes(listed: _List, cells: Cells | None) -> _List:
    """Leave out the images whose line gives several classes, or a word for none."""
    values = list(listed.labels.values())
    if len(set(values)) == len(values) > FEWEST_CAPTIONS and not any(map(_is_code, values)):
        raise InputError(
            f"{listed.path} gives each image a text of its own, such as {excerpt(values[0])}, and no class"
        )
    classes, doubt = cell_classes(values, "column_2", cells)
    if doubt:
        raise UnclearLabels(f"{listed.path}: {doubt}")
    require_one_class_each(classes, str(listed.path))
    given = dict(zip(listed.labels, classes, strict=True))
    notes = [skipped(file, "it is given several classes") for file, own in given.items() if len(own) > 1]
    return _List(listed.path, {file: own[0] for file, own in given.items() if len(own) == 1}, listed.notes + notes)


def _has_empty_cells(lines: list[tuple[int, str]]) -> bool:
    return all(re.search(r"[,;\t] *[,;\t]", line) for _, line in lines[1:])


def _is_code(value: str) -> bool:
    """Tell whether a value is an index or a WordNet id, as in a sample of ImageNet with one image of each class."""
    return bool(value.removeprefix("-").isdecimal() or WORDNET_ID.search(value))


def _files_named(name: str, path: Path, index: ImageIndex, split: str | None) -> list[str]:
    direct = os.path.normpath(path.parent / name.replace("\\", "/"))
    if direct.lower().endswith(SUFFIXES) and os.path.isfile(direct):  # noqa: PTH113 - quicker, for a million lines
        return [direct]
    return [index.files[each] for each in index.find(name, path, split)]


def _class_of(rest: str, where: str, column: int | None) -> str:
    """Read the class from what follows the file's name, which is in column 1."""
    cells = [cell.strip("\"' ") for cell in re.split(r"[\t,;|]", rest) if cell.strip("\"' ")]
    words = cells[0].split() if cells else []
    if not words:
        raise InputError(f"{where} gives no class. {FORM}")
    # What follows a WordNet id is its box or its name.
    if not column and WORDNET_ID.fullmatch(words[0]):
        return words[0]
    values = words if len(cells) == 1 and (_NUMBER.fullmatch(words[0]) or (column or 0) > 2) else cells
    if not column and len(values) > 1:
        raise InputError(
            f"{where} has several values, {excerpt(rest)}, and any could be the class. "
            f"Give --label-column column_2 for {excerpt(values[0])}, column_3 for {excerpt(values[1])}, and so on"
        )
    if column and not 2 <= column <= len(values) + 1:
        raise InputError(f"{where} has no class in column_{column}: after the image it has {excerpt(rest)}")
    return re.sub(r"^(-?\d+)\.0+$", r"\1", values[column - 2 if column else 0])


def _is_shifted_copy(labels: Labels, original: Labels) -> bool:
    """Tell whether `labels` is `original` counted from 1, as TensorFlow's lists are beside Caffe's."""
    return labels.keys() == original.keys() and all(
        name.isdecimal() and original[file] == str(int(name) - 1) for file, name in labels.items()
    )


def _own_split(path: Path, index: ImageIndex) -> str | None:
    return split_named(path.stem) or folder_split(path.relative_to(index.root).as_posix())


def _split_of(source: _List, file: str, index: ImageIndex) -> str:
    named = _own_split(source.path, index) or folder_split(relative_name(file, str(index.root)))
    return named if named in SCORED_SPLITS else "train"
