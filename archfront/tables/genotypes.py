"""Read the `genotypes.py` files in which papers publish their cells. They are parsed, never executed."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from archfront.common.errors import InputError
from archfront.spaces.literals import MAX_CHARACTERS, called_name

_STATEMENT = re.compile(
    r"^[ \t]*+(?:from \S+ import |[\w.]++ *+(?:: *+[\w.]++ *+)?= *+(?:[\[{(]|[\w.]*(?:Genotype|namedtuple)))",
    re.MULTILINE,
)


class Genotype(NamedTuple):
    """One genotype of a Python file, as source text with variables substituted."""

    line: int
    name: str
    """The variable that it is assigned to, or "" if there is none."""
    text: str


def is_python(text: str, first_line: str) -> bool:
    """Return whether the text is Python source: it has statements, or a genotype that spans several lines."""
    if "Genotype" not in text:
        return False
    if first_line.startswith("Genotype"):
        return first_line.count("(") > first_line.count(")") and text.count("Genotype") < text.strip().count("\n")
    return not first_line.startswith('"Genotype') and _STATEMENT.search(text) is not None


def read_genotypes(path: Path, text: str) -> list[Genotype]:
    """Return the genotypes of a Python file in order. An alias counts as a separate genotype."""
    try:
        with warnings.catch_warnings(action="ignore"):
            genotypes = list(_genotypes(ast.parse(text.lstrip(" \t"))))
    except SyntaxError as error:
        location = f"{path}, line {error.lineno}" if error.lineno else path
        raise InputError(f"{location}: this is not Python: {error.msg}") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{path} cannot be read as Python: {error}") from error
    if not genotypes:
        raise InputError(f"{path} has no line such as NAME = Genotype(…)")
    return genotypes


class _Substitution(ast.NodeTransformer):
    """Replaces each variable with the expression that was last assigned to it."""

    def __init__(self) -> None:
        self.values: dict[str, ast.expr] = {}

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.values.get(node.id, node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        owner = self.visit(node.value)
        fields = {field.arg: field.value for field in owner.keywords} if isinstance(owner, ast.Call) else {}
        return fields.get(node.attr, node)

    def assign(self, name: str, value: ast.expr) -> None:
        self.values.pop(name, None)
        is_the_class = name.startswith("Genotype") and not _is_genotype(value)
        # The limit stops exponential growth when values are built from earlier values.
        if not is_the_class and len(ast.unparse(value)) <= MAX_CHARACTERS:
            self.values[name] = value


def _genotypes(module: ast.Module) -> Iterator[Genotype]:
    substitution = _Substitution()
    statements = (node for node in ast.walk(module) if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr))
    for statement in sorted(statements, key=lambda node: (node.lineno, node.col_offset)):
        if statement.value is None:
            continue
        entries = _literal_entries(statement.value)
        value = substitution.visit(statement.value)
        for name in _target_names(statement):
            for key, entry in [("", value)] if _is_genotype(value) else entries:
                yield Genotype(statement.lineno, name + key, ast.unparse(entry))
            substitution.assign(name, value)


def _target_names(statement: ast.Assign | ast.AnnAssign | ast.Expr) -> list[str]:
    if isinstance(statement, ast.Expr):
        return [""]
    return list(map(ast.unparse, statement.targets if isinstance(statement, ast.Assign) else [statement.target]))


def _literal_entries(value: ast.expr) -> list[tuple[str, ast.expr]]:
    """Return the genotypes written inside a list or a dictionary, each with its subscript.

    Entries that only name a variable are skipped, since its assignment already gave a row.
    """
    entries: list[tuple[str, ast.expr]] = []
    if isinstance(value, ast.List | ast.Tuple):
        entries = [(f"[{index}]", item) for index, item in enumerate(value.elts)]
    elif isinstance(value, ast.Dict):
        entries = [(f"[{ast.unparse(key)}]", item) for key, item in zip(value.keys, value.values, strict=True) if key]
    return [(key, item) for key, item in entries if _is_genotype(item)]


def _is_genotype(value: ast.expr) -> bool:
    return called_name(value).startswith("Genotype")
