"""Make a public function, with a keyword argument for each option, from a class of options."""

import inspect
from collections.abc import Callable
from functools import wraps
from textwrap import fill
from typing import Any, Concatenate, Optional, ParamSpec, TypeVar, cast

from archfront.common.plugins import using
from archfront.problem.option_types import Declaration, GivenAs, Options

Arguments = ParamSpec("Arguments")
Parsed = TypeVar("Parsed", bound=Options)
Returned = TypeVar("Returned")
Instance = TypeVar("Instance")

OPTIONS: dict[str, type[Options]] = {}
"""The class of options of each public function, by the function's name."""


def command(
    options: Callable[Arguments, Parsed],
) -> Callable[[Callable[[Parsed], Returned]], Callable[Arguments, Returned]]:
    """Decorate a function of parsed `options`, so that callers give the options' fields as its arguments."""
    return lambda function: _with_signature(function, cast(type[Options], options), leading=[])


def constructor(
    options: Callable[Arguments, Parsed],
) -> Callable[[Callable[[Instance, Parsed], None]], Callable[Concatenate[Instance, Arguments], None]]:
    """Decorate an `__init__` as `command` does a function."""
    return lambda method: _with_signature(method, cast(type[Options], options), leading=["self"])


def _with_signature(function: Callable[..., Any], options: type[Options], leading: list[str]) -> Any:
    declared = options.flags()
    positional = [option.name for option in declared if option.is_positional]

    @wraps(function)
    def public(*arguments: Any, **keywords: Any) -> Any:
        passed_on, given = arguments[: len(leading)], arguments[len(leading) :]
        if len(given) > len(positional):
            raise TypeError(f"{function.__name__}() takes {len(positional)} positional arguments, not {len(given)}")
        parsed = options.parse(dict(**dict(zip(positional, given, strict=False)), **keywords))
        with using(parsed.user_code):
            return function(*passed_on, parsed)

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in leading]
    parameters += map(_parameter, declared)
    public.__signature__ = inspect.signature(function).replace(parameters=parameters)  # type: ignore[attr-defined]
    public.__doc__ = _with_arguments(inspect.getdoc(function) or "", declared)
    OPTIONS[function.__qualname__] = options
    return public


def _parameter(option: Declaration) -> inspect.Parameter:
    field = option.field
    given_as = next((mark.annotation for mark in field.metadata if isinstance(mark, GivenAs)), field.annotation)
    return inspect.Parameter(
        option.name,
        inspect.Parameter.POSITIONAL_OR_KEYWORD if option.is_positional else inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.is_required() else field.default,
        annotation=given_as if field.default is not None else Optional[given_as],  # noqa: UP045 - it may be text
    )


def _with_arguments(docstring: str, declared: list[Declaration]) -> str:
    """Append each option's help to a docstring, so that `help()` shows it."""
    lines = [
        fill(f"{name}: {field.description}", 116, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for name, field, _ in declared
    ]
    return "\n".join([docstring, "", "Args:", *lines])
