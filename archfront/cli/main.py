"""The `archfront` command, and how each kind of failure ends."""

import errno
import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from archfront.cli import deploy_commands as deploy
from archfront.cli import image_commands as images
from archfront.cli import search_commands as search
from archfront.cli import study_commands as study
from archfront.common.errors import InputError
from archfront.common.messages import console, printable

COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Search": [search.search, search.resume, search.report, search.score],
    "Images": [images.data, images.predict],
    "Deploy": [deploy.evaluate, deploy.train, deploy.export, deploy.profile, deploy.verify],
    "Study": [study.compare, study.select, study.hypervolume, study.validate, study.graph, study.fit],
}
WRONG_PATH = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EACCES, errno.ENAMETOOLONG)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("archfront"))
        raise typer.Exit


@app.callback()
def archfront(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Multi-objective architecture search for mobile networks. Start with `archfront search`."""


def main() -> None:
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
