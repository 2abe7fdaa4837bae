"""Read architectures: a table with a column of them, one a line, OFA's `net.config`, or NDS's JSON."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from archfront.common.errors import InputError
from archfront.common.files import read_text
from archfront.spaces.catalogue import recognise_space
from archfront.spaces.layout import Genes
from archfront.spaces.nds import nds_rows
from archfront.spaces.ofa_config import net_config_text
from archfront.spaces.space import Space
from archfront.tables.reader import TITLE_ROWS, Table, folded, parse_table

# In order of preference: the titles of the published tables, and what people would write.
TITLES = ("arch", "architecture", "arch_str", "net_str", "genotype", "sub-network", "subnet", "net", "network")

_WHOLE_LINE = re.compile(r"(Genotype)?[{(\[|].*[})\]|]")


@dataclass(frozen=True)
class ArchitectureTable:
    table: Table
    column: int

    @property
    def space_name(self) -> str:
        """The space that the first architecture's spelling belongs to, or else the default space."""
        return recognise_space(*(row[self.column] for row in self.table.rows)) or "ofa"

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

    def genes(self, space: Space) -> Genes:
        """One row for each of the table's, repeats included."""
        genes = []
        for index, row in enumerate(self.table.rows):
            try:
                genes.append(space.parse(row[self.column]))
            except InputError as error:
                actual = recognise_space(row[self.column])
                hint = f" (it is spelled as in the {actual} space)" if actual not in (None, space.name) else ""
                raise InputError(f"{self.table.place(index, self.column)}: {error}{hint}") from error
        return np.array(genes)


def read_architectures(path: Path) -> ArchitectureTable:
    if path.is_dir() and (path / "net.config").exists():
        path = path / "net.config"
    text = read_text(path)
    if text.lstrip().startswith("{") and '"first_conv"' in text:
        return _one_column(path, [(1, net_config_text(path))])
    if text.lstrip().startswith(("{", "[")) and '"test_ep_top1"' in text:
        rows = nds_rows(path, text)
        return ArchitectureTable(Table(path, ["arch", "test accuracy"], rows, [1] * len(rows)), 0)
    lines = [(number, line.strip()) for number, line in enumerate(re.split(r"\r\n|\r|\n", text), start=1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith("#")]
    header = next((place for place, (_, line) in enumerate(lines[:TITLE_ROWS]) if folded(line) in TITLES), -1)
    listed = lines[header + 1 :]
    if listed and _WHOLE_LINE.fullmatch(listed[0][1]):
        return _one_column(path, listed)
    if lines and lines[0][1] == "{":
        return _one_column(path, [(lines[0][0], text)])

    first_cell = lines[0][1].lstrip('"') if lines else ""
    headless = first_cell.startswith(("Genotype", "{", "(", "[", "|")) or recognise_space(first_cell) is not None
    table = parse_table(path, text, TITLES, has_header=not headless)
    if not headless and any(map(recognise_space, table.header)):
        table = parse_table(path, text, has_header=False)
    for title in TITLES:
        if (column := table.find(title)) is not None:
            return ArchitectureTable(table, column)
    if not headless and len(lines) > 1 and _WHOLE_LINE.fullmatch(lines[1][1]):
        return _one_column(path, lines)
    for column in range(len(table.header)):
        if headless or any(recognise_space(row[column]) for row in table.rows[:TITLE_ROWS]):
            return ArchitectureTable(table, column)
    raise InputError(f"{path} has no architectures: give one a line, or a column named arch")


def listed_architectures(texts: list[str]) -> ArchitectureTable:
    if not texts or not all(isinstance(text, str) for text in texts):
        raise InputError("give one or more architectures, each as text")
    return _one_column(Path("the list"), list(enumerate(texts, start=1)))


def _one_column(path: Path, lines: list[tuple[int, str]]) -> ArchitectureTable:
    return ArchitectureTable(Table(path, ["arch"], [[text] for _, text in lines], [line for line, _ in lines]), 0)
