"""Find the columns of a table that hold each row's class and split."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from archfront.common.errors import InputError
from archfront.datasets.imagenet import WORDNET_ID
from archfront.datasets.listings.choices import Cells, column_and_cells, column_number, offer
from archfront.datasets.listings.image_index import comparable
from archfront.datasets.listings.label_cells import cell_classes
from archfront.datasets.listings.listing import split_named
from archfront.datasets.listings.vocabulary import is_unlabelled, words_of
from archfront.datasets.reading import Reading
from archfront.tables.reader import Table

LABEL_TITLES = (
    *("labels", "class", "classname", "labelname", "classes", "category", "species", "breed", "target"),
    *("diagnosis", "dx", "classid", "labelid", "categoryid"),
)
TRUTH_TITLES = ("truelabel", "trueclass", "groundtruth", "label")
_CLASS_WORDS = {"label", "labels", "class", "classes", "category", "subclass", "superclass", "subcategory", "target"}
_TRAITS = {
    *("species", "breed", "category", "genus", "variety", "disease", "defect", "damage", "condition", "severity"),
    *("grade", "stress", "finding", "pathology", "emotion", "ripeness"),
}
"""Titles of what may be the class, or only something else that is known of the image."""
LABEL_STUDIO_TITLES = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")
CHOICES_SHOWN, ONE_HOT_SHARE = 12, 2 / 3
SCORE_TITLES = ("probability", "prob", "confidence")
_PREDICTED = re.compile("pred($|ict|class|label)")
SPLIT_TITLES = ("split", "set", "subset", "dataset", "partition", "phase", "usage")
_BOXES = re.compile(rf"({WORDNET_ID.pattern}(\s+\d+){{4}}\s*)+")
FLAGS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


def row_splits(table: Table) -> list[str] | None:
    """Return each row's split, or None if the table has no such column."""
    if (column := _titled(table, ("isvalid",))) is not None:
        return ["validation" if FLAGS.get(row[column].lower()) else "train" for row in table.rows]
    if (column := _titled(table, SPLIT_TITLES)) is None:
        return None
    splits = {cell: split_named(cell) for cell in {row[column] for row in table.rows}}
    # A column called `dataset` may just as well name the image's origin.
    if not any(splits.values()) and _plain(table.header[column]) != "split":
        return None
    unknown = [number for number, row in enumerate(table.rows) if not splits[row[column]]]
    if unknown:
        raise table.error(unknown[0], column, "is not train, validation or test")
    return [str(splits[row[column]]) for row in table.rows]


class NoClassColumn(InputError):
    """A table names the images, and none of its columns is known to hold their classes."""


class ClassColumn(NamedTuple):
    """Each row's classes, and how sure it is that they are the ones that the user means."""

    classes: list[list[str]]
    candidates: Sequence[int] = ()
    """The columns that could hold the classes, where no title settles it."""
    doubt: str | None = None
    """The refusal to give if the table is to be used."""


def row_classes(table: Table, file_column: int, reading: Reading) -> ClassColumn:
    """Return each row's classes: from the column that the user names, a label column, or one-hot columns."""
    if reading.label_column:
        title, cells = column_and_cells(reading.label_column)
        return _from_column(table, _named_column(table, title, file_column), cells)
    if _titled(table, SCORE_TITLES) is not None and _titled(table, TRUTH_TITLES) is None:
        raise InputError(f"{table.path} holds a model's answers, with their probabilities, and no column named label")
    if (boxes := box_column(table)) is not None:
        return ClassColumn([sorted(set(WORDNET_ID.findall(row[boxes]))) for row in table.rows])
    group = group_column(table, reading)
    ignored = (file_column, group, _titled(table, (*SPLIT_TITLES, "isvalid")))
    others = [column for column, title in enumerate(table.header) if title and column not in ignored]
    others = [column for column in others if not _PREDICTED.match(_plain(table.header[column]))]
    if not reading.is_literal:
        others = [column for column in others if not _is_bookkeeping(table, column)]
    label = _titled(table, (*TRUTH_TITLES, *LABEL_TITLES), but=group)
    is_only = label is None and len(others) == 1 and len(_values(table, others[0])) < len(table.rows)
    label = others[0] if is_only else label
    if label is None and len(others) > 1 and all(row[each].lower() in FLAGS for row in table.rows for each in others):
        return _from_flags(table, others, is_literal=reading.is_literal)
    if label is not None and reading.is_literal:
        return ClassColumn([[row[label]] if row[label] else [] for row in table.rows])
    rivals = [] if reading.is_literal else _rivals(table, label, others)
    if rivals:
        columns = others if label is None else [label, *rivals]
        doubt = f"{table.path} has several columns that could hold the classes. {_choices(table, columns)}"
        return ClassColumn(_from_column(table, rivals[0] if label is None else label).classes, columns, doubt)
    if label is None:
        advice = f". {_choices(table, others)}" if others else ""
        raise NoClassColumn(f"{table.path} has no column of classes that is titled label or the like{advice}")
    return _from_column(table, label)._replace(candidates=[label] if is_only else ())


def group_column(table: Table, reading: Reading) -> int | None:
    """Return the column that `--group` names, if the table has it."""
    return table.find(reading.group) if reading.group and reading.group != "none" else None


def _named_column(table: Table, title: str, file_column: int) -> int:
    column = table.find(title)
    if column is None and (number := column_number(title)):
        column = table.find(f"column_{number}")
    if column is None or column == file_column:
        others = [each for each, name in enumerate(table.header) if name and each != file_column]
        raise NoClassColumn(f"{table.path} has no column of classes titled {title!r}. {_choices(table, others)}")
    return column


def _from_column(table: Table, column: int, cells: Cells | None = None) -> ClassColumn:
    classes, doubt = cell_classes([row[column] for row in table.rows], table.header[column], cells)
    return ClassColumn(classes, doubt=doubt and f"{table.path}: {doubt}")


def _from_flags(table: Table, columns: list[int], *, is_literal: bool) -> ClassColumn:
    """Read a column of 0 and 1 for each class. If many rows have none or several, each may be a label of its own."""
    classes = [[table.header[column] for column in columns if FLAGS[row[column].lower()]] for row in table.rows]
    if is_literal:
        return ClassColumn(classes)
    doubt = None
    if (single := sum(len(own) == 1 for own in classes)) and single < ONE_HOT_SHARE * len(classes):
        doubt = (
            f"{table.path} has columns of 0 and 1, but only {single:,} of its {len(classes):,} rows have a single 1, "
            f"so they are not one for each class. Remove the other rows, or choose a column. {_choices(table, columns)}"
        )
    return ClassColumn([[comparable(name) for name in own if not is_unlabelled(name)] for own in classes], doubt=doubt)


def _is_bookkeeping(table: Table, column: int) -> bool:
    """Tell whether a column is one that Label Studio adds, or the row numbers of a table without a header."""
    if "annotation_id" in table.header:
        return table.header[column] in LABEL_STUDIO_TITLES
    is_untitled = len(table.header) > 2 and table.header[column] == f"column_{column + 1}"
    return is_untitled and len(_values(table, column)) == len(table.rows)


def _rivals(table: Table, label: int | None, others: list[int]) -> list[int]:
    """Return the columns that are titled like classes, and that divide the images otherwise than `label` does."""
    title = "" if label is None else _plain(table.header[label])
    if title in TRUTH_TITLES and title != "label":
        return []
    # `label` outranks `severity`, but `species` does not outrank `disease`.
    endings = _CLASS_WORDS if title and title not in _TRAITS else _CLASS_WORDS | _TRAITS

    def is_rival(column: int) -> bool:
        own, count = table.header[column], len(_values(table, column))
        is_titled = _plain(own) in (*LABEL_TITLES, *endings) or not endings.isdisjoint(words_of(own)[-1:])
        if column == label or not is_titled or not 1 < count < len(table.rows):
            return False
        if label is None:
            return True
        pairs = {(row[label], row[column]) for row in table.rows}
        return not len(pairs) == count == len(_values(table, label))

    return list(filter(is_rival, others))


def _choices(table: Table, columns: Sequence[int]) -> str:
    """List the flags that choose each column, those with the fewest values first if there are many."""
    if len(columns) > CHOICES_SHOWN:
        columns = sorted(columns, key=lambda column: len(_values(table, column)))[:CHOICES_SHOWN]
    return offer({table.header[column]: _values(table, column) - {""} for column in columns})


def _values(table: Table, column: int) -> set[str]:
    return {row[column] for row in table.rows}


def box_column(table: Table) -> int | None:
    """Find the column of Kaggle's ImageNet tables, which has a WordNet id and four numbers for each box."""
    return next((column for row in table.rows[:9] for column, cell in enumerate(row) if _BOXES.fullmatch(cell)), None)


def _titled(table: Table, titles: tuple[str, ...], but: int | None = None) -> int | None:
    header = ["" if column == but else _plain(title) for column, title in enumerate(table.header)]
    return next((header.index(title) for title in titles if title in header), None)


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title.lower())
