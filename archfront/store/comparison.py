"""The store of a comparison: the options that its runs share, and the result of each."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError
from archfront.common.files import validated
from archfront.migrations.comparisons import old_shared_options
from archfront.store.database import Store
from archfront.store.records import Record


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


class ComparisonStore(Store):
    """Has a document for each finished run, named by a digest of all that decides it."""

    kind, file_name, version = "comparison", "comparison.sqlite", 3

    @classmethod
    def open_or_create(cls, folder: Path, shared: Mapping[str, Any]) -> "ComparisonStore":
        """Open the folder's store, under its lock. Raises InputError if its runs share other options than these."""
        path, text = folder / cls.file_name, json.dumps(shared)
        stored = cls(folder).documents().get("options") if path.exists() else old_shared_options(folder) or text
        if json.loads(stored or "null") != json.loads(text):
            raise InputError(
                f"{folder} holds a comparison of another problem, budget or population; choose another --out"
            )
        store = cls(folder) if path.exists() else cls.create(folder, {"options": text})
        store.clear_journal()
        return store

    def migrate(self, documents: dict[str, str], version: int) -> dict[str, str]:
        raise ValueError(f"no release stored a comparison of version {version} in this file")

    def results(self) -> dict[str, RunResult]:
        """Return every stored result, by its key."""
        try:
            stored = {key: json.loads(text) for key, text in self.documents().items() if key != "options"}
        except json.JSONDecodeError as error:
            raise self.damaged(error) from error
        return {key: validated(RunResult, content, str(self.damaged(""))) for key, content in stored.items()}
