"""Choose output files and folders without overwriting earlier results."""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from archfront.common.errors import InputError
from archfront.common.staging import clear_leftovers

RESULTS = Path("results")


def user_path(path: str | Path) -> Path:
    """Return a user's path with a leading `~` expanded, which the shell does not do in `--front=~/t.csv`."""
    # Path.expanduser raises for a name such as `~notes.csv`.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def new_folder(stem: str) -> Path:
    """Create and return the first free `results/STEM-NNN`. Concurrent commands get different folders."""
    name = "".join(letter if letter.isalnum() else "-" for letter in stem[:40])
    RESULTS.mkdir(exist_ok=True)
    for number in count(1):
        folder = RESULTS / f"{name}-{number:03}"
        with suppress(FileExistsError):
            folder.mkdir()
            break
        clear_leftovers(folder)
    return folder


def output_file(given: Path | None, default: str, inputs: Iterable[Path]) -> Path:
    """Return the output file: `given`, or else `default`.

    An existing file may be replaced only if the user named it, and never if it is one of the `inputs`.
    """
    clear_leftovers((given or Path(default)).parent)
    if given and given.resolve() in [path.resolve() for path in inputs]:
        raise InputError(f"--out {given} is the file that is being read")
    if not given and Path(default).exists():
        raise InputError(f"{default} already exists; choose a file with --out, which may be that one")
    return given or Path(default)


def shell_path(path: Path) -> str:
    """Quote a path for use in a shell command."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))


def refuse_overwriting(folder: Path | None, names: Iterable[str]) -> None:
    """Raise InputError if `folder` holds any of `names`. A killed command's partial output is removed first."""
    if not folder:
        return
    if folder.is_file():
        raise InputError(f"--out {folder} is a file, not a folder")
    clear_leftovers(folder.parent)
    clear_leftovers(folder)
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder} already holds {taken[0]}, which would be overwritten; choose another --out")
