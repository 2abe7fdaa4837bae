"""What the user says about how a folder of images is to be read."""

from typing import NamedTuple


class Reading(NamedTuple):
    """The values of `--exclude`, `--label-column` and `--group`."""

    exclude: tuple[str, ...] = ()
    """Glob patterns of files and folders that are no part of the data set."""
    label_column: str | None = None
    """The title of the column that holds the classes."""
    group: str | None = None
    """A column or a regular expression that tells which photos show one object, or `none`. None finds them."""


AS_FOUND = Reading()
