"""The store of a comparison: the options that its runs share, and the result of each."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from archfront.common.errors import InputError
from archfront.common.files import validated
from archfront.migrations.comparisons import old_shared_options
from archfront.store.database import Store
from archfront.store.records import Record

WINNER = "winner-"

Kind = TypeVar("Kind", bound=Record)


class RunResult(Record):
    """What was measured of one algorithm on one problem with one seed. Points are on the problem's scale."""

    figures: dict[str, float | None]
    """The indicators and the costs, by their columns in runs.csv."""
    is_exact: bool
    """Whether the hypervolumes are exact."""
    evaluations: int
    curve: list[tuple[int, float]]
    """The hypervolume after so many evaluations."""
    population: list[list[float]]
    trials_file: str | None = None
    """The file of its trials, within the comparison's folder. None if they were not kept."""
    spearman: tuple[float | None, ...] = ()
    """On images, how well the predictor of accuracy ranked each generation before it was evaluated."""


class TrainedWinner(Record):
    """What was measured of a winner of a comparison on images. Every run that picks it shares this."""

    top1: float | None
    """On the test images. None if its training diverged."""
    macs: int
    params: int
    latency_ms: float | None


class ComparisonStore(Store):
    """Has a document for each finished run and each trained winner, named by a digest of all that decides it."""

    kind, file_name, version = "comparison", "comparison.sqlite", 3

    @classmethod
    def open_or_create(cls, folder: Path, shared: Mapping[str, Any]) -> "ComparisonStore":
        """Open the folder's store, under its lock. Raises InputError if its runs share other options than these."""
        path, text = folder / cls.file_name, json.dumps(shared)
        stored = cls(folder).documents().get("options") if path.exists() else old_shared_options(folder) or text
        if json.loads(stored or "null") != json.loads(text):
            raise InputError(
                f"{folder} holds a comparison of another problem, budget, population or time; choose another --out"
            )
        store = cls(folder) if path.exists() else cls.create(folder, {"options": text})
        store.clear_journal()
        return store

    def migrate(self, documents: dict[str, str], version: int) -> dict[str, str]:
        raise ValueError(f"no release stored a comparison of version {version} in this file")

    def results(self) -> dict[str, RunResult]:
        """Return every stored result, by its key."""
        return self._records(RunResult, lambda key: key != "options" and not key.startswith(WINNER))

    def winners(self) -> dict[str, TrainedWinner]:
        """Return every stored winner, by its key, which begins with `WINNER`."""
        return self._records(TrainedWinner, lambda key: key.startswith(WINNER))

    def _records(self, kind: type[Kind], is_wanted: Callable[[str], bool]) -> dict[str, Kind]:
        try:
            stored = {key: json.loads(text) for key, text in self.documents().items() if is_wanted(key)}
        except json.JSONDecodeError as error:
            raise self.damaged(error) from error
        return {key: validated(kind, content, str(self.damaged(""))) for key, content in stored.items()}
