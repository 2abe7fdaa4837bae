"""Parse the JSON and Python literals that architectures are written in, without executing anything."""

import ast
import json
import warnings
from typing import Any

from archfront.common.errors import InputError, excerpt

MAX_CHARACTERS = 65_536
MAX_NESTING = 32
MAX_RANGE = 1000
GENOTYPE_FIELDS = ("normal", "normal_concat", "reduce", "reduce_concat")

# Calls that only wrap a value, as in `list(range(2, 6))` or in what numpy and torch print.
_WRAPPERS = ("list", "tuple", "array", "tensor", "int32", "int64", "float64", "str_")


def read_literal(text: str) -> Any:
    """Parse JSON or a Python literal. Tuples and `range(a, b)` become lists, and `Genotype(a=…)` a dictionary."""
    text = text.strip()
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the architecture is longer than the limit of {MAX_CHARACTERS} characters")
    try:
        try:
            return json.loads(_as_json(text))
        except json.JSONDecodeError:
            with warnings.catch_warnings(action="ignore"):
                return _evaluate(ast.parse(text, mode="eval").body, depth=0)
    except InputError:
        raise
    except (RecursionError, MemoryError) as error:
        raise _nesting_error() from error
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {excerpt(text)} as an architecture") from error


def _as_json(text: str) -> str:
    """Respell the usual Python dictionary or genotype as JSON, which reads ten times faster."""
    # With so few brackets, a genotype cannot exceed the limit of nesting, which only `_evaluate` checks.
    if text.startswith("Genotype(") and text.endswith(")") and sum(map(text.count, "([{")) <= MAX_NESTING:
        fields = text.removeprefix("Genotype(").removesuffix(")")
        fields = fields.replace("('", "['").replace("),", "],").replace(")]", "]]")
        for name in GENOTYPE_FIELDS:
            fields = fields.replace(f"{name}=", f"'{name}':")
        text = f"{{{fields}}}"
    return text.replace("'", '"').replace("None", "null")


def called_name(node: ast.expr) -> str:
    """Return the unqualified name of the function that `node` calls, or "" if it is not a call."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return ""


def _nesting_error() -> InputError:
    return InputError(f"the architecture is nested deeper than the limit of {MAX_NESTING} levels")


def _evaluate(node: ast.expr | None, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise _nesting_error()
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_evaluate(item, depth + 1) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {_evaluate(k, depth + 1): _evaluate(v, depth + 1) for k, v in zip(keys, values, strict=True)}
        case ast.Call(args=values, keywords=keywords) if called_name(node) == "Genotype" and len(values) <= 4:
            fields = [*zip(GENOTYPE_FIELDS, values, strict=False), *((item.arg, item.value) for item in keywords)]
            return {name: _evaluate(value, depth + 1) for name, value in fields}
        case ast.Call(args=[value], keywords=[]) if called_name(node) in _WRAPPERS:
            return _evaluate(value, depth + 1)
        case ast.Call(func=ast.Name(id="range"), args=bounds, keywords=[]):
            numbers = range(*(_evaluate(bound, depth + 1) for bound in bounds))
            return list(numbers[:MAX_RANGE])
        case None:
            raise ValueError("** in a dictionary")
    return ast.literal_eval(node)


def integer_list(value: Any, field: str, count: int | None = None) -> list[int]:
    """Return `value` if it is a list of integers, of length `count` if given. Otherwise raise InputError."""
    if not isinstance(value, list) or not all(type(item) is int for item in value):
        raise InputError(f"{field} must be a list of whole numbers, not {excerpt(value)}")
    if count is not None and len(value) != count:
        raise InputError(f"{field} must have {count} entries, not {len(value)}")
    return value


def required(fields: Any, name: str) -> Any:
    """Return `fields[name]`. Raise InputError if it is missing, or if `fields` is not a dictionary."""
    if not isinstance(fields, dict):
        raise InputError(f"expected named fields such as {name}, not {excerpt(fields)}")
    if name not in fields:
        raise InputError(f"the field {name} is missing")
    return fields[name]
