"""Read architectures: a table with a column of them, one a line, or the files in which papers publish them."""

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
from archfront.spaces.catalogue import recognise
from archfront.spaces.nds import nds_rows, nds_settings
from archfront.spaces.ofa_config import USUAL_RESOLUTION, read_net_config
from archfront.spaces.space import Space
from archfront.tables.frames import frame_table, is_frame
from archfront.tables.genotypes import genotypes_in, is_python
from archfront.tables.header import TITLE_ROWS
from archfront.tables.reader import parse_table, table_text
from archfront.tables.rows import numbered_lines
from archfront.tables.table import Table, folded

if TYPE_CHECKING:
    from pandas import DataFrame

# In order of preference: the titles of the published tables, and what people would write.
TITLES = ("arch", "architecture", "arch_str", "net_str", "genotype", "sub-network", "subnet", "net", "network")
NETWORK_FILES = ("net.config", "net.subnet")

_WHOLE_LINE = re.compile(r"(Genotype)?[{(\[|].*[})\]|]")


@dataclass(frozen=True)
class ArchitectureTable:
    table: Table
    column: int
    names: Sequence[str] = ()
    """For each row of a `genotypes.py`. Such a file mixes spaces, so its rows outside one are left out."""
    stated: Mapping[str, Any] = field(default_factory=dict)
    """The settings, such as `classes`, that the file gives for its networks."""
    lacks_resolution: bool = False
    """Whether this is a `net.config` that waits for `at_resolution`."""

    @property
    def space_name(self) -> str:
        """The space that the first architecture's spelling belongs to, or else the default space."""
        known = recognise(*(row[self.column] for row in self.table.rows))
        return known.space if known else "ofa"

    def accuracy_column(self, name: str | None) -> int:
        """The named column, or else the one that is plainly the accuracy."""
        if name:
            return self.table.column(name)
        titles = {column: folded(self.table.header[column]) for column in self.table.numeric_columns()}
        for pattern in ("test.?acc", "top.?1|acc", "^(?!.*(macs|flops|param|latency|memory))"):
            if len(found := [column for column, title in titles.items() if re.search(pattern, title)]) == 1:
                return found[0]
        columns = ", ".join(self.table.header[column] for column in titles) or "it has no column of numbers"
        raise InputError(f"say with --column which column of {self.table.path} is the accuracy ({columns})")

    def at_resolution(self, resolutions: Sequence[int]) -> "ArchitectureTable":
        if len(resolutions) != 1:
            raise InputError(f"{self.table.path} takes one resolution, not several")
        rows = [[json.dumps(json.loads(text) | {"r": resolutions[0]})] for (text,) in self.table.rows]
        return replace(self, table=replace(self.table, rows=rows), lacks_resolution=False)

    def genes(self, space: Space) -> Genes:
        """One row for each of the table's, repeats included, but for named genotypes outside the space."""
        if self.lacks_resolution:
            log.warning("%s gives no resolution, so it is taken to be %d", self.table.path, USUAL_RESOLUTION)
            return self.at_resolution([USUAL_RESOLUTION]).genes(space)
        if self.names:
            return self._named_genes(space)
        with suppress(InputError):
            return space.parse_all([row[self.column] for row in self.table.rows])
        # Again one at a time, to name the row at fault.
        genes = []
        for index, row in enumerate(self.table.rows):
            try:
                genes.append(space.parse(row[self.column]))
            except InputError as error:
                actual = (known := recognise(row[self.column])) and known.space
                hint = f" (it is spelled as in the {actual} space)" if actual not in (None, space.name) else ""
                raise InputError(f"{self.table.place(index, self.column)}: {error}{hint}") from error
        return np.array(genes)

    def labels(self, space: Space) -> dict[str, list[str]]:
        """The column `name`, with an entry for each row of `genes`, if the file names its networks."""
        if not self.names:
            return {}
        misfits = self._misfits(space)
        return {"name": [name for row, name in enumerate(self.names) if row not in misfits]}

    def _named_genes(self, space: Space) -> Genes:
        misfits = self._misfits(space)
        for row, reason in misfits.items():
            log.warning("%s: %s is left out: %s", self.table.line(row), self.names[row] or "the genotype", reason)
        texts = [cells[self.column] for row, cells in enumerate(self.table.rows) if row not in misfits]
        if not texts:
            raise InputError(f"none of the genotypes of {self.table.path} is in the {space.name} space")
        return np.array([space.parse(text) for text in texts])

    def _misfits(self, space: Space) -> dict[int, str]:
        """Why each row that is outside the space is so."""
        reasons = {}
        for row, cells in enumerate(self.table.rows):
            try:
                space.parse(cells[self.column])
            except InputError as error:
                reasons[row] = str(error)
        return reasons


def read_architectures(source: "str | Path | DataFrame | Iterable[str]") -> ArchitectureTable:
    """Text is a path. For one architecture, give a list of one."""
    if isinstance(source, str | Path):
        return _read_file(user_path(source))
    if not is_frame(source):
        return listed_architectures(source)
    table = frame_table(source)
    return _titled(table) or _recognised(table)


def listed_architectures(texts: Iterable[object]) -> ArchitectureTable:
    given = list(texts) if isinstance(texts, Iterable) else []
    if not given or not all(isinstance(text, str) for text in given):
        raise InputError("give one or more architectures, each as text")
    return _one_column(Path("the list"), list(enumerate(map(str, given), start=1)))


def _read_file(path: Path) -> ArchitectureTable:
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
    if first_line == "{" or (first_line.startswith("{") and "}" not in first_line and text.count("{") == 1):
        return _one_column(path, [(lines[0][0], text)])
    header = next((place for place, (_, line) in enumerate(lines[:TITLE_ROWS]) if folded(line) in TITLES), -1)
    listed = lines[header + 1 :]
    if listed and _is_whole_line(listed[0][1]):
        return _one_column(path, listed)
    return _read_columns(path, text, lines)


def _is_whole_line(line: str) -> bool:
    """Tell whether a line is one architecture, whose commas then part no columns."""
    return bool(_WHOLE_LINE.fullmatch(line) or ((known := recognise(line)) and known.timm_model))


def _read_columns(path: Path, text: str, lines: list[tuple[int, str]]) -> ArchitectureTable:
    first_cell = lines[0][1].lstrip('"') if lines else ""
    if first_cell.startswith(("Genotype", "{", "(", "[", "|")) or recognise(first_cell):
        return ArchitectureTable(parse_table(path, text, has_header=False), 0)
    table = parse_table(path, text, TITLES)
    if any(map(recognise, table.header)):
        table = parse_table(path, text, has_header=False)
    if titled := _titled(table):
        return titled
    if len(lines) > 1 and _is_whole_line(lines[1][1]):
        return _one_column(path, lines)
    return _recognised(table)


def _titled(table: Table) -> ArchitectureTable | None:
    columns = (table.find(title) for title in TITLES)
    return next((ArchitectureTable(table, column) for column in columns if column is not None), None)


def _recognised(table: Table) -> ArchitectureTable:
    for column in range(len(table.header)):
        if any(recognise(row[column]) for row in table.rows[:TITLE_ROWS]):
            return ArchitectureTable(table, column)
    raise InputError(f"{table.path} has no architectures: give one a line, or a column named arch")


def _net_config(path: Path, text: str) -> ArchitectureTable:
    fields, stated = read_net_config(path, text)
    return replace(_one_column(path, [(1, json.dumps(fields))]), stated=stated, lacks_resolution="r" not in fields)


def _genotypes(path: Path, text: str) -> ArchitectureTable:
    genotypes = genotypes_in(path, text)
    names = [each.name for each in genotypes]
    return replace(_one_column(path, [(each.line, each.text) for each in genotypes]), names=names if any(names) else ())


def _one_column(path: Path, lines: list[tuple[int, str]]) -> ArchitectureTable:
    return ArchitectureTable(Table(path, ["arch"], [[text] for _, text in lines], [line for line, _ in lines]), 0)
