"""Infer whether a table's columns are maximised, from their names or from the run that wrote them."""

import re
from pathlib import Path

from pydantic import BaseModel, ValidationError

from archfront.common.files import read_text
from archfront.tables.table import Table

MAXIMISED_SCORES = ("darts_score", "graph_score", "avg_deg", "top1_pred", "top1_w10")
"""Maximised objectives whose names only archfront uses."""
RUN_TABLES = ("trials.csv", "front.csv", "winners.csv")

_ERROR = re.compile(r"(train|val|valid|validation|test|top)?(errs?|errors?|loss|losses)(rate)?")
_ACCURACY = re.compile(r"(train|val|valid|validation|test|top)?(accs?|accuracy|accuracies)")


class _Objective(BaseModel):
    """An objective's direction in a run's summary.json."""

    name: str
    maximize: bool


class _Summary(BaseModel):
    """The part of a run's summary.json that gives directions."""

    objectives: list[_Objective]


def maximised_by_run(table: Table) -> set[int]:
    """Return the columns that are maximised, according to the run's summary.json or to `MAXIMISED_SCORES`."""
    directions = dict.fromkeys(MAXIMISED_SCORES, True) | _run_directions(table.path)
    return {column for column, title in enumerate(table.header) if directions.get(title)}


def _run_directions(path: Path) -> dict[str, bool]:
    if path.name not in RUN_TABLES or not path.with_name("summary.json").is_file():
        return {}
    try:
        summary = _Summary.model_validate_json(read_text(path.with_name("summary.json")))
    except ValidationError:
        return {}  # Other programs write files of these names too.
    return {objective.name: objective.maximize for objective in summary.objectives}


def is_error_name(title: str) -> bool:
    """Return whether a column name has a word such as `error` or `loss`."""
    return any(map(_ERROR.fullmatch, _words(title)))


def is_accuracy_name(title: str) -> bool:
    """Return whether a column name has a word such as `acc` or `accuracy`."""
    return any(map(_ACCURACY.fullmatch, _words(title)))


def _words(title: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", title).casefold())
