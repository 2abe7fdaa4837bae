"""Which way a table's columns point, where something other than a flag says so."""

import re
from pathlib import Path

from pydantic import BaseModel, ValidationError

from archfront.common.files import read_text
from archfront.tables.table import Table

OWN_SCORES = ("darts_score", "graph_score", "avg_deg", "top1_pred", "top1_w10")
"""Names that only archfront gives to a column."""
RUN_TABLES = ("trials.csv", "front.csv", "winners.csv")

_ERROR = re.compile(r"(train|val|valid|validation|test|top)?(errs?|errors?|loss|losses)(rate)?")
_ACCURACY = re.compile(r"(train|val|valid|validation|test|top)?(accs?|accuracy|accuracies)")


class _Objective(BaseModel):
    name: str
    maximize: bool


class _Summary(BaseModel):
    objectives: list[_Objective]


def declared_maxima(table: Table) -> set[int]:
    """The columns that the run which wrote this table maximised, by its summary or by archfront's own names."""
    directions = dict.fromkeys(OWN_SCORES, True) | _run_directions(table.path)
    return {column for column, title in enumerate(table.header) if directions.get(title)}


def _run_directions(path: Path) -> dict[str, bool]:
    if path.name not in RUN_TABLES or not (summary := path.with_name("summary.json")).is_file():
        return {}
    try:
        return {each.name: each.maximize for each in _Summary.model_validate_json(read_text(summary)).objectives}
    except ValidationError:
        return {}  # Other programs write files of these names too.


def says_error(title: str) -> bool:
    """Whether one of its whole words is `error` or `loss`."""
    return any(map(_ERROR.fullmatch, _words(title)))


def says_accuracy(title: str) -> bool:
    return any(map(_ACCURACY.fullmatch, _words(title)))


def _words(title: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", title).casefold())
