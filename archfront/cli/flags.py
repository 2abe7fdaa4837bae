"""Turn a command's class of options into the parameters that Typer reads."""

import inspect
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer
from pydantic import BeforeValidator

from archfront.problem.option_types import Commas, Declaration, Options


def with_flags(handler: Callable[..., None], options: type[Options]) -> Callable[..., None]:
    """Return a function with a parameter for each option, which passes the given ones on to `handler`."""
    declared = options.flags()
    comma_lists = {name for name, field, _ in declared if Commas in field.metadata}

    def call(**flags: Any) -> None:
        given = {name: value for name, value in flags.items() if value not in (None, [])}
        handler(**{name: ",".join(value) if name in comma_lists else value for name, value in given.items()})

    call.__signature__ = inspect.Signature(list(map(_parameter, declared)))  # type: ignore[attr-defined]
    return call


def _parameter(option: Declaration) -> inspect.Parameter:
    """Describe one option to Typer. It defaults to None, so that the options' class knows what was given."""
    name, field, panel = option
    kind, flag = _command_line_type(field.annotation), name.replace("_", "-")
    if kind is float and any(isinstance(each, BeforeValidator) for each in field.metadata):
        # It has a parser of its own, as a number with a unit does.
        kind = str
    shown: dict[str, Any] = {"help": field.description, "metavar": field.title, "show_default": False}
    if option.is_positional:
        about = typer.Argument(**shown)
    elif kind is bool and field.default is not False:
        about = typer.Option(f"--{flag}/--no-{flag}", rich_help_panel=panel, **shown)
    else:
        about = typer.Option(f"--{flag}", rich_help_panel=panel, **shown)
    default = inspect.Parameter.empty if field.is_required() else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, about])


def _command_line_type(annotation: Any) -> Any:
    """Return a number's or a flag's own type, a list of texts for any collection, and otherwise text."""
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return _command_line_type(next(part for part in get_args(annotation) if part is not NoneType))
    if get_origin(annotation) in (tuple, list, dict):
        return list[str]
    return annotation if annotation in (bool, int, float) else str
