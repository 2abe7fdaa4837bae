"""Atomic writes, and reading of text, TOML and versioned JSON files."""

import hashlib
import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from archfront.common.errors import InputError, check_version, unknown_name
from archfront.common.staging import clear_leftovers, scratch_for

MAX_TEXT_BYTES = 256 * 2**20

Document = TypeVar("Document", bound=BaseModel)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    clear_leftovers(path.parent)
    scratch = scratch_for(path)
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    """Write a file atomically, creating its folder if necessary."""
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def read_text(path: Path) -> str:
    """Read a UTF-8 file. Raise InputError if it is unreadable, too large or in another encoding."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TEXT_BYTES // 2**20} MiB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def read_document(path: Path, model: type[Document], what: str) -> Document:
    """Read a versioned JSON file into `model`. `what` names the kind of file in errors.

    The newest readable version is the default of the model's `version` field.
    """
    try:
        content = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{what} {path} is damaged or is not JSON: {error}") from error
    version = content.get("version") if isinstance(content, dict) else None
    check_version(f"{what} {path}", version, model.model_fields["version"].default)
    return validated(model, content, f"{path} is not a {what}: ")


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file, or raise InputError."""
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not TOML: {error}") from error


def write_document(path: Path, document: BaseModel) -> None:
    """Write a pydantic model to a JSON file, atomically."""
    write_file(path, document.model_dump_json(indent=1) + "\n")


def validated(model: type[Document], content: Any, context: str = "", *, state: Any = None) -> Document:
    """Validate `content` as `model`. The first problem is raised as an InputError, prefixed with `context`."""
    try:
        return model.model_validate(content, context=state)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            raise InputError(f"{context}{unknown_name('setting', field, model.model_fields)}") from error
        message = problem["msg"].removeprefix("Value error, ")
        raise InputError(f"{context}{field}: {message}" if field else context + message) from error


def digest(text: str) -> str:
    """Return a short hash of a text. Stored files are named by it, so it must not change."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]
