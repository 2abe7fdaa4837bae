"""The errors that a user can fix."""

from collections.abc import Iterable


class InputError(ValueError):
    """An argument, file or setting that the user gave is invalid. The message names the cause."""


class DivergedError(InputError):
    """Training one network produced NaN or infinite values. Other networks may still train."""


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Return the error for a name that is not among the `known` ones, which it lists."""
    return InputError(f"unknown {kind} {excerpt(name)}; choose from {', '.join(map(str, known))}")


def excerpt(value: object, limit: int = 60) -> str:
    """Return a user's value, quoted and truncated for a message."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}…"


def check_version(what: str, found: object, newest: int) -> None:
    """Raise InputError if a stored format version is missing, or newer than this release reads."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{what} has no format version, so archfront did not write it")
    if found > newest:
        raise InputError(f"{what} has format version {found}, and this release reads up to {newest}: upgrade archfront")
