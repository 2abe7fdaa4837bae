"""Find the columns of a table that hold each row's class and split."""

import re

from archfront.common.errors import InputError
from archfront.datasets.imagenet import WORDNET_ID
from archfront.datasets.listings.listing import split_named
from archfront.tables.reader import Table

LABEL_TITLES = (
    *("labels", "class", "classname", "labelname", "classes", "category", "species", "breed", "target"),
    *("diagnosis", "dx", "classid", "labelid", "categoryid"),
)
TRUTH_TITLES = ("truelabel", "trueclass", "groundtruth", "label")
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


def row_classes(table: Table, file_column: int) -> list[list[str]]:
    """Return each row's classes: from the label column, or from one-hot columns."""
    if _titled(table, SCORE_TITLES) is not None and _titled(table, TRUTH_TITLES) is None:
        raise InputError(f"{table.path} holds a model's answers, with their probabilities, and no column named label")
    if (boxes := box_column(table)) is not None:
        return [sorted(set(WORDNET_ID.findall(row[boxes]))) for row in table.rows]
    ignored = (file_column, _titled(table, (*SPLIT_TITLES, "isvalid")))
    others = [column for column, title in enumerate(table.header) if title and column not in ignored]
    label = _titled(table, (*TRUTH_TITLES, *LABEL_TITLES))
    others = [column for column in others if not _PREDICTED.match(_plain(table.header[column]))]
    if label is None and len(others) == 1 and len({row[others[0]] for row in table.rows}) < len(table.rows):
        label = others[0]
    if label is not None:
        return [[row[label]] if row[label] else [] for row in table.rows]
    if len(others) > 1 and all(row[column].lower() in FLAGS for row in table.rows for column in others):
        return [[table.header[column] for column in others if FLAGS[row[column].lower()]] for row in table.rows]
    raise InputError(f"{table.path} has no column of classes; name it label")


def box_column(table: Table) -> int | None:
    """Find the column of Kaggle's ImageNet tables, which has a WordNet id and four numbers for each box."""
    return next((column for row in table.rows[:9] for column, cell in enumerate(row) if _BOXES.fullmatch(cell)), None)


def _titled(table: Table, titles: tuple[str, ...]) -> int | None:
    header = [_plain(title) for title in table.header]
    return next((header.index(title) for title in titles if title in header), None)


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title.lower())
