"""The errors that a user can mend."""

from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause."""


class DivergedError(InputError):
    """One network's training left the finite numbers. Other networks may still train."""


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    return InputError(f"unknown {kind} {excerpt(name)}; choose from {', '.join(map(str, known))}")


def excerpt(value: object, limit: int = 60) -> str:
    """A user's value, quoted and short enough for a message."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}…"


def check_version(what: str, found: object, newest: int) -> None:
    """Refuse a stored format that this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{what} has no format version, so archfront did not write it")
    if found > newest:
        raise InputError(f"{what} has format version {found}, and this release reads up to {newest}: upgrade archfront")
