"""The `archfront` command, and how each kind of failure ends."""

import errno
import os
import re
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import archfront
from archfront.api.command import OPTIONS
from archfront.cli.commands import COMMANDS
from archfront.cli.flags import with_flags
from archfront.common.errors import InputError
from archfront.common.messages import console, offering_flags, printable

PYTHON_SECTIONS = re.compile(r"^(Notes|Returns|Example|Args):$.*", re.MULTILINE | re.DOTALL)
"""The end of a public function's docstring, which `--help` leaves out."""
WRONG_PATH = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EACCES, errno.ENAMETOOLONG)


def _without_flag_types(parameters: list[Any]) -> list[Any]:
    """Hide the types of flags: Typer's help shows `<bool>` after a flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Group(TyperGroup):
    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Find a command by its function's name, which may be typed with a hyphen."""
        return super().get_command(ctx, cmd_name.replace("-", "_"))

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


class _Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        with offering_flags(
            {flag for parameter in self.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        ):
            return super().invoke(ctx)

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


app = typer.Typer(cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, handlers in COMMANDS.items():
    for name, handler in handlers.items():
        text = PYTHON_SECTIONS.sub("", getattr(archfront, name).__doc__)
        app.command(name, cls=_Command, help=text, rich_help_panel=panel)(with_flags(handler, OPTIONS[name]))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("archfront"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Multi-objective architecture search for mobile networks. Start with `archfront search`."""


def run() -> None:
    """Run the command line. Bad input exits with 2, and any other failure of the system with 1."""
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
