"""Read architectures from a table's column, a list with one on each line, or the files that papers publish."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from archfront.common.errors import InputError
from archfront.common.folders import user_path
from archfront.common.messages import log
from archfront.network.layout import Genes
from archfront.spaces.catalogue import DEFAULT_SPACE, recognise
from archfront.spaces.space import Space
from archfront.tables.frames import frame_table, is_frame
from archfront.tables.genotypes import is_python, read_genotypes
from archfront.tables.header import MAX_TITLE_ROWS
from archfront.tables.network_files import DEFAULT_RESOLUTION, nds_rows, nds_settings, read_net_config
from archfront.tables.reader import parse_table, table_text
from archfront.tables.rows import numbered_lines
from archfront.tables.table import Table, normalised_name

if TYPE_CHECKING:
    from pandas import DataFrame

# In order of preference: the column names of the published tables, and other likely ones.
ARCH_COLUMNS = ("arch", "architecture", "arch_str", "net_str", "genotype", "sub-network", "subnet", "net", "network")
NETWORK_FILES = ("net.config", "net.subnet")

_BRACKETED_LINE = re.compile(r"(Genotype)?[{(\[|].*[})\]|]")


@dataclass(frozen=True)
class ArchitectureTable:
    """A table, and the index of its column of architectures."""

    table: Table
    column: int
    names: Sequence[str] = ()
    """The variable name of each row of a `genotypes.py`, a file that may mix several spaces."""
    stated: Mapping[str, Any] = field(default_factory=dict)
    """The settings, such as `classes`, that the file gives for its networks."""
    lacks_resolution: bool = False
    """Whether this is a `net.config` without a resolution, which `at_resolution` supplies."""

    @property
    def space_name(self) -> str:
        """The name of the space that the first architecture is written for, or else of the default space."""
        known = recognise(*(row[self.column] for row in self.table.rows))
        return known.space if known else DEFAULT_SPACE

    def accuracy_column(self, name: str | None) -> int:
        """Return the index of the named column, or else of the only one that looks like an accuracy."""
        if name:
            return self.table.column(name)
        titles = {column: normalised_name(self.table.header[column]) for column in self.table.numeric_columns()}
        for pattern in ("test.?acc", "top.?1|acc", "^(?!.*(macs|flops|param|latency|memory))"):
            found = [column for column, title in titles.items() if re.search(pattern, title)]
            if len(found) == 1:
                return found[0]
        columns = ", ".join(self.table.header[column] for column in titles) or "it has no column of numbers"
        raise InputError(f"say with --column which column of {self.table.path} is the accuracy ({columns})")

    def at_resolution(self, resolutions: Sequence[int]) -> "ArchitectureTable":
        """Return a copy of a `net.config`'s table with its resolution set."""
        if len(resolutions) != 1:
            raise InputError(f"{self.table.path} takes one resolution, not several")
        rows = [[json.dumps(json.loads(text) | {"r": resolutions[0]})] for (text,) in self.table.rows]
        return replace(self, table=replace(self.table, rows=rows), lacks_resolution=False)

    def genes(self, space: Space) -> Genes:
        """Parse every row in order, keeping duplicates. Named genotypes outside `space` are skipped with a warning."""
        if self.lacks_resolution:
            log.warning("%s gives no resolution, so it is taken to be %d", self.table.path, DEFAULT_RESOLUTION)
            return self.at_resolution([DEFAULT_RESOLUTION]).genes(space)
        if self.names:
            return self._named_genes(space)
        with suppress(InputError):
            return space.parse_all([row[self.column] for row in self.table.rows])
        # Parse again row by row, to name the invalid one.
        genes = []
        for index, row in enumerate(self.table.rows):
            try:
                genes.append(space.parse(row[self.column]))
            except InputError as error:
                known = recognise(row[self.column])
                hint = f" (it is spelled as in the {known.space} space)" if known and known.space != space.name else ""
                raise InputError(f"{self.table.location(index, self.column)}: {error}{hint}") from error
        return np.array(genes)

    def labels(self, space: Space) -> dict[str, list[str]]:
        """Return the column `name`, with an entry for each row of `genes`, or {} if the file has no names."""
        if not self.names:
            return {}
        errors = self._parse_errors(space)
        return {"name": [name for row, name in enumerate(self.names) if row not in errors]}

    def _named_genes(self, space: Space) -> Genes:
        errors = self._parse_errors(space)
        for row, reason in errors.items():
            log.warning("%s: %s is left out: %s", self.table.line(row), self.names[row] or "the genotype", reason)
        texts = [cells[self.column] for row, cells in enumerate(self.table.rows) if row not in errors]
        if not texts:
            raise InputError(f"none of the genotypes of {self.table.path} is in the {space.name} space")
        return np.array([space.parse(text) for text in texts])

    def _parse_errors(self, space: Space) -> dict[int, str]:
        """Return the error message of each row that is not in the space."""
        reasons = {}
        for row, cells in enumerate(self.table.rows):
            try:
                space.parse(cells[self.column])
            except InputError as error:
                reasons[row] = str(error)
        return reasons


def read_architectures(source: "str | Path | DataFrame | Iterable[str]") -> ArchitectureTable:
    """Read architectures from a file, a data frame or a list of texts. A single string is a path."""
    if isinstance(source, str | Path):
        return _read_file(user_path(source))
    if not is_frame(source):
        return listed_architectures(source)
    table = frame_table(source)
    return _column_by_name(table) or _column_by_content(table)


def listed_architectures(texts: Iterable[object]) -> ArchitectureTable:
    """Wrap texts of architectures in a one-column table."""
    given = list(texts) if isinstance(texts, Iterable) else []
    if not given or not all(isinstance(text, str) for text in given):
        raise InputError("give one or more architectures, each as text")
    return _one_column(Path("the list"), list(enumerate(map(str, given), start=1)))


def _read_file(path: Path) -> ArchitectureTable:
    """Detect a file's format from its content, and read it."""
    if path.is_dir():
        path = next((path / name for name in NETWORK_FILES if (path / name).exists()), path)
    text = table_text(path)
    lines = numbered_lines(text)
    first_line = lines[0][1] if lines else ""
    if first_line.startswith("{") and '"first_conv"' in text:
        return _net_config(path, text)
    if first_line.startswith(("{", "[")) and '"test_ep_top1"' in text:
        rows = nds_rows(path, text)
        table = Table(path, ["arch", "test accuracy"], rows, [1] * len(rows))
        return ArchitectureTable(table, 0, stated=nds_settings(path))
    if is_python(text, first_line):
        return _genotypes(path, text)
    # One JSON object that spans several lines.
    if first_line == "{" or (first_line.startswith("{") and "}" not in first_line and text.count("{") == 1):
        return _one_column(path, [(lines[0][0], text)])
    header = next(
        (index for index, (_, line) in enumerate(lines[:MAX_TITLE_ROWS]) if normalised_name(line) in ARCH_COLUMNS), -1
    )
    listed = lines[header + 1 :]
    if listed and _is_one_architecture(listed[0][1]):
        return _one_column(path, listed)
    return _read_columns(path, text, lines)


def _is_one_architecture(line: str) -> bool:
    """Return whether a whole line is one architecture, whose commas are then not column separators."""
    if _BRACKETED_LINE.fullmatch(line):
        return True
    known = recognise(line)
    return bool(known and known.timm_model)


def _read_columns(path: Path, text: str, lines: list[tuple[int, str]]) -> ArchitectureTable:
    """Read a delimited table, with or without a header, and find its column of architectures."""
    first_cell = lines[0][1].lstrip('"') if lines else ""
    if first_cell.startswith(("Genotype", "{", "(", "[", "|")) or recognise(first_cell):
        return ArchitectureTable(parse_table(path, text, has_header=False), 0)
    table = parse_table(path, text, ARCH_COLUMNS)
    if any(map(recognise, table.header)):
        table = parse_table(path, text, has_header=False)
    if named := _column_by_name(table):
        return named
    if len(lines) > 1 and _is_one_architecture(lines[1][1]):
        return _one_column(path, lines)
    return _column_by_content(table)


def _column_by_name(table: Table) -> ArchitectureTable | None:
    columns = (table.find(title) for title in ARCH_COLUMNS)
    return next((ArchitectureTable(table, column) for column in columns if column is not None), None)


def _column_by_content(table: Table) -> ArchitectureTable:
    for column in range(len(table.header)):
        if any(recognise(row[column]) for row in table.rows[:MAX_TITLE_ROWS]):
            return ArchitectureTable(table, column)
    raise InputError(f"{table.path} has no architectures: give one a line, or a column named arch")


def _net_config(path: Path, text: str) -> ArchitectureTable:
    fields, stated = read_net_config(path, text)
    return replace(_one_column(path, [(1, json.dumps(fields))]), stated=stated, lacks_resolution="r" not in fields)


def _genotypes(path: Path, text: str) -> ArchitectureTable:
    genotypes = read_genotypes(path, text)
    names = [genotype.name for genotype in genotypes]
    file = _one_column(path, [(genotype.line, genotype.text) for genotype in genotypes])
    return replace(file, names=names) if any(names) else file


def _one_column(path: Path, lines: list[tuple[int, str]]) -> ArchitectureTable:
    return ArchitectureTable(Table(path, ["arch"], [[text] for _, text in lines], [line for line, _ in lines]), 0)
