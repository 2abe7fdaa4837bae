"""Objectives that are looked up in users' tables."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from archfront.common.errors import InputError
from archfront.common.messages import advice, log, notice
from archfront.network.layout import Genes
from archfront.objectives.objective import Objective, ObjectiveInfo, Values
from archfront.spaces.space import Space
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.directions import is_accuracy_name, is_error_name, maximised_by_run
from archfront.tables.table import normalised_name

MIN_ROWS_TO_WARN = 20
SUSPICIOUS_BEST_SHARE = 0.1
MAX_CORRELATION = 0.98


@dataclass(frozen=True, eq=False)
class SourceTable:
    """A table of architectures that the user gave with `--table`."""

    label: str
    """The table as the user named it: a path, or the name of a published table."""
    content: ArchitectureTable
    space: Space

    @cached_property
    def genes(self) -> Genes:
        """The genes of the architecture in each row."""
        return self.content.genes(self.space)

    def is_named(self, name: str) -> bool:
        """Return whether `name` is the table's path, label, file name or stem."""
        path = self.content.table.path
        return path.samefile(name) if Path(name).is_file() else Path(name).name in (self.label, path.name, path.stem)


@dataclass(frozen=True)
class Column:
    """One column of a source table."""

    source: SourceTable
    index: int


class TableColumns:
    """The columns of several tables, joined on their architectures however those are written.

    `maximized` names the columns in which more is better, and `missing` maps a column to its placeholder for no value.
    """

    def __init__(self, sources: Sequence[SourceTable], maximized: Sequence[str], missing: Mapping[str, float]) -> None:
        self.sources = sources
        self.maximized = {self.find(name) for name in maximized}
        self.missing = {self._required(name): placeholder for name, placeholder in missing.items()}
        self._values: dict[Column, dict[bytes, float]] = {}

    @property
    def names(self) -> list[str]:
        """The names of the numeric columns, which can be objectives."""
        tables = [source.content.table for source in self.sources]
        return [table.header[index] for table in tables for index in table.numeric_columns()]

    def find(self, name: str) -> Column | None:
        """Return the column called `COLUMN` or `FILE:COLUMN`, or None."""
        file, _, title = name.rpartition(":")
        found = [
            Column(source, index)
            for source in self.sources
            if (index := source.content.table.find(title if source.is_named(file) else name)) is not None
        ]
        if len(found) > 1:
            spellings = " or ".join(f"{column.source.label}:{title}" for column in found)
            raise InputError(f"several tables have a column {title!r}; write {spellings}")
        return found[0] if found else None

    def maximize_as_declared(self, names: Sequence[str]) -> list[str]:
        """Maximise each of `names` that was maximised by the run which wrote its table, and return those names."""
        maximized = []
        for name in names:
            column = self.find(name)
            if (
                column
                and column not in self.maximized
                and column.index in maximised_by_run(column.source.content.table)
            ):
                notice(f"the column {name} is maximised, as in the run that wrote it")
                self.maximized.add(column)
                maximized.append(name)
        return maximized

    def objective(self, name: str) -> Objective:
        """Return a column as an objective, whose value is NaN for an architecture that the table lacks."""
        column = self._required(name)
        lookup = self._lookup(column)
        values = np.array(list(lookup.values()))
        info = ObjectiveInfo(
            name=name,
            kind="table",
            maximize=column in self.maximized,
            whole=bool((values == values.round()).all() and np.abs(values).max() < 2**53),
            trust=f"Looked up in {Path(column.source.label).name}, and as good as that table.",
        )
        _warn_of_likely_mistakes(info, values)
        return Objective(
            info,
            lambda genes: np.array([lookup.get(row.tobytes(), np.nan) for row in genes]),
            range=(values.min(), values.max()),
        )

    def complete_rows(self, names: Sequence[str]) -> Genes:
        """Return the architectures that have a value in each of the named columns."""
        columns = [self._required(name) for name in names]
        listed = np.unique(np.concatenate([column.source.genes for column in columns]), axis=0)
        values = np.array([[self._lookup(column).get(row.tobytes(), np.nan) for column in columns] for row in listed])
        is_complete = ~np.isnan(values).any(axis=1)
        if not is_complete.any():
            raise InputError(f"no architecture has a value in all of {', '.join(names)}")
        if incomplete := int((~is_complete).sum()):
            notice(f"{incomplete} of the tables' {len(listed)} architectures lack a chosen column, and are left out")
        _warn_of_near_duplicates(names, values[is_complete])
        return listed[is_complete]

    def _required(self, name: str) -> Column:
        if not (column := self.find(name)):
            others = f"; they have {', '.join(self.names)}" if self.sources else ""
            raise InputError(f"no table has a column {name!r}{others}")
        return column

    def _lookup(self, column: Column) -> dict[bytes, float]:
        """Return a column's values, keyed by the bytes of the genes. Repeated measurements are averaged."""
        if column not in self._values:
            table = column.source.content.table
            numbers = table.numbers(column.index, allow_missing=True)
            filled = ~np.isnan(numbers) & (numbers != self.missing.get(column, np.nan))
            if not filled.any():
                raise InputError(f"{table.path} has no values in its column {table.header[column.index]!r}")
            genes, repeats = np.unique(column.source.genes[filled], axis=0, return_inverse=True)
            means = np.bincount(repeats, numbers[filled]) / np.bincount(repeats)
            self._values[column] = dict(zip(map(np.ndarray.tobytes, genes), means.tolist(), strict=True))
        return self._values[column]


def _warn_of_likely_mistakes(info: ObjectiveInfo, values: Values) -> None:
    """Warn if an accuracy is being minimised, or if so many rows share the best value that it may be a placeholder."""
    name = info.name
    if not info.maximize and not is_error_name(name) and (is_accuracy_name(name) or re.search("(?i)top.?[15]", name)):
        remedy = advice("--maximize", f"; if more is better, add {{}} {shlex.quote(name)}")
        log.warning("the column %s is being minimised%s", name, remedy)
    best = values.max() if info.maximize else values.min()
    share = np.mean(values == best)
    if len(values) >= MIN_ROWS_TO_WARN and share >= SUSPICIOUS_BEST_SHARE:
        quoted = name.replace("'", r"'\''")
        remedy = advice("--missing", f". If that is a placeholder, pass {{}} '{quoted}={best:g}'")
        log.warning("%.0f%% of the rows share the best value of %s, %g%s", 100 * share, name, best, remedy)


def _warn_of_near_duplicates(names: Sequence[str], values: Values) -> None:
    if len(values) < MIN_ROWS_TO_WARN:
        return
    for i, j in combinations(np.flatnonzero(np.ptp(values, axis=0) > 0).tolist(), 2):
        correlation = np.corrcoef(values[:, i], values[:, j])[0, 1]
        if correlation > MAX_CORRELATION and normalised_name(names[i]) != normalised_name(names[j]):
            log.warning(
                "%s and %s correlate at %.3f, so they are nearly one objective", names[i], names[j], correlation
            )
