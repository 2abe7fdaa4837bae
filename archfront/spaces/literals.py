"""Read the JSON and Python literals that architectures are written in. Nothing is executed."""

import ast
import json
import warnings
from typing import Any

from archfront.common.errors import InputError, excerpt

MAX_CHARACTERS = 65_536
MAX_NESTING = 32
MAX_RANGE = 1000
GENOTYPE_FIELDS = ("normal", "normal_concat", "reduce", "reduce_concat")

# What stands around a value in `list(range(2, 6))`, and where numpy and torch print one.
_WRAPPERS = ("list", "tuple", "array", "tensor", "int32", "int64", "float64", "str_")


def read_literal(text: str) -> Any:
    """JSON, or a Python literal in which `range(a, b)` is a list and `Genotype(a=…)` is a dictionary."""
    text = text.strip()
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the architecture is longer than the limit of {MAX_CHARACTERS} characters")
    try:
        try:
            # Most Python dictionaries are JSON but for these two spellings, and JSON reads ten times faster.
            return json.loads(text.replace("'", '"').replace("None", "null"))
        except json.JSONDecodeError:
            with warnings.catch_warnings(action="ignore"):
                return _value(ast.parse(text, mode="eval").body, depth=0)
    except InputError:
        raise
    except (RecursionError, MemoryError) as error:
        raise _too_deep() from error
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {excerpt(text)} as an architecture") from error


def called_name(node: ast.expr) -> str:
    """Of the function that `node` calls, without its module. Empty if it is no call."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return ""


def _too_deep() -> InputError:
    return InputError(f"the architecture is nested deeper than the limit of {MAX_NESTING} levels")


def _value(node: ast.expr | None, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise _too_deep()
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, depth + 1) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {_value(k, depth + 1): _value(v, depth + 1) for k, v in zip(keys, values, strict=True)}
        case ast.Call(args=values, keywords=keywords) if called_name(node) == "Genotype" and len(values) <= 4:
            fields = [*zip(GENOTYPE_FIELDS, values, strict=False), *((each.arg, each.value) for each in keywords)]
            return {name: _value(value, depth + 1) for name, value in fields}
        case ast.Call(args=[value], keywords=[]) if called_name(node) in _WRAPPERS:
            return _value(value, depth + 1)
        case ast.Call(func=ast.Name(id="range"), args=bounds, keywords=[]):
            numbers = range(*(_value(bound, depth + 1) for bound in bounds))
            return list(numbers[:MAX_RANGE])
        case None:
            raise ValueError("** in a dictionary")
    return ast.literal_eval(node)


def whole_numbers(value: Any, field: str, count: int | None = None) -> list[int]:
    if not isinstance(value, list) or not all(type(item) is int for item in value):
        raise InputError(f"{field} must be a list of whole numbers, not {excerpt(value)}")
    if count is not None and len(value) != count:
        raise InputError(f"{field} must have {count} entries, not {len(value)}")
    return value


def required(fields: Any, name: str) -> Any:
    if not isinstance(fields, dict):
        raise InputError(f"expected named fields such as {name}, not {excerpt(fields)}")
    if name not in fields:
        raise InputError(f"the field {name} is missing")
    return fields[name]
