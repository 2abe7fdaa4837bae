"""The `archfront` command, and how each kind of failure ends."""

import errno
import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from archfront.cli import deploy_commands as deploy
from archfront.cli import image_commands as images
from archfront.cli import search_commands as search
from archfront.cli import study_commands as study
from archfront.common.advice import command_with
from archfront.common.errors import InputError
from archfront.common.messages import console, printable

COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Search": [search.search, search.resume, search.report, search.score],
    "Images": [images.data, images.predict],
    "Deploy": [deploy.evaluate, deploy.train, deploy.export, deploy.profile, deploy.verify],
    "Study": [study.compare, study.select, study.validate, study.graph, study.fit],
    "Indicators": [study.hypervolume, study.igd_plus, study.epsilon, study.attainment],
}
WRONG_PATH = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EACCES, errno.ENAMETOOLONG)


def _without_flag_types(parameters: list[Any]) -> list[Any]:
    """Typer's help shows `<bool>` after a flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Group(TyperGroup):
    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """A command has its function's name, and may be typed with a hyphen."""
        return super().get_command(ctx, cmd_name.replace("-", "_"))

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


class _Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        with command_with({flag for parameter in self.params for flag in (*parameter.opts, *parameter.secondary_opts)}):
            return super().invoke(ctx)

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


app = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(command.__name__, cls=_Command, rich_help_panel=panel)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("archfront"))
        raise typer.Exit


@app.callback()
def archfront(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Multi-objective architecture search for mobile networks. Start with `archfront search`."""


def run() -> None:
    try:
        app(prog_name="archfront")
    except InputError as error:
        _fail(str(error), 2)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}", 2 if error.errno in WRONG_PATH else 1)


def _fail(message: str, status: int) -> None:
    console.print(f"error: {printable(message)}")
    sys.exit(status)
