"""What the user says about how a folder of images is to be read."""

from typing import NamedTuple


class Reading(NamedTuple):
    """The values of `--exclude`, `--label-column` and `--group`."""

    exclude: tuple[str, ...] = ()
    """Glob patterns of files and folders that are no part of the data set."""
    label_column: str | None = None
    """What gives the classes: a column of a table, a level of folders such as `folder:2`, or the files' `name`."""
    group: str | None = None
    """A column or a regular expression that tells which photos show one object, or `none`. None finds them."""
    is_literal: bool = False
    """Whether every image counts and every outermost folder or cell is a class, unquestioned. No option sets it."""


AS_FOUND = Reading()
