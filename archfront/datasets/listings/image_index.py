"""Find the image that a table or a list names."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from archfront.datasets.decoding import SUFFIXES
from archfront.datasets.images import relative_name
from archfront.datasets.listings.listing import split_named
from archfront.datasets.listings.tree import Folder

_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")
"""What Label Studio puts before the name of an uploaded file."""


class ImageIndex:
    """Finds an image by any tail of its path, with or without its suffix.

    Unless it `is_literal`, it also follows paths out of its folder, and reads the addresses of labelling tools.
    """

    def __init__(self, root: Folder, *, is_literal: bool = False) -> None:
        self.root, self._tree, self._is_literal = root.path, root, is_literal
        self.files = {comparable(relative_name(file, str(root.path))): file for file in root.all_images()}
        self.tails: dict[str, list[str]] = defaultdict(list)
        for name in self.files:
            for tail in _tails(name):
                self.tails[tail].append(name)
                self.tails[tail.rpartition(".")[0]].append(name)

    def find(self, cell: str, table: Path, split: str | None = None) -> list[str]:
        """Return the relative paths of the images that a cell of the table at `table` may mean."""
        if self._is_literal:
            return self._inside(cell, table, split)
        return (
            self._outside(cell, table.parent)
            or self._inside(cell, table, split)
            or next(filter(None, (self._inside(path, table, split) for path in _paths_in_address(cell))), [])
            # A table in a folder of its own often gives paths from the folder above.
            or self._outside(cell, table.parent.parent)
        )

    def is_excluded(self, cell: str, table: Path) -> bool:
        """Tell whether a cell names an image that `--exclude` removed."""
        return bool(self._excluded.files and self._excluded.find(cell, table))

    @cached_property
    def _excluded(self) -> "ImageIndex":
        return ImageIndex(Folder(self.root, [file for folder in self._tree.walk() for file in folder.excluded]))

    def _outside(self, cell: str, start: Path) -> list[str]:
        if not cell.lower().endswith(SUFFIXES):
            return []
        file = os.path.normpath(os.path.join(start, cell.replace("\\", "/")))  # noqa: PTH118 - quicker than a Path
        if file.startswith(os.path.normpath(self.root) + os.sep) or not os.path.isfile(file):  # noqa: PTH113
            return []
        name = os.path.relpath(file, self.root).replace(os.sep, "/")
        self.files[name] = file
        return [name]

    def _inside(self, cell: str, table: Path, split: str | None) -> list[str]:
        written = comparable(cell.replace("\\", "/").removeprefix("./"))
        beside = comparable((table.parent.relative_to(self.root) / written).as_posix())
        if beside in self.files:
            return [beside]
        # A path from another machine has the image's whole name as its tail.
        names = self.tails.get(written) or [tail for tail in _tails(written) if tail in self.files][:1]
        if len(names) > 1:
            names = [name for name in names if folder_split(name) == (split or "train")] or names
            if len(names) > 1 and not self._is_literal:
                return [name for name in names if inner_split(name) == (split or "train")] or names
            return names
        return [name for name in names if (split, folder_split(name)) != ("train", "test")]


def folder_split(name: str) -> str | None:
    """Return the split named by the outermost folder of a relative path that names one."""
    return next(filter(None, map(split_named, name.split("/")[:-1])), None)


def inner_split(name: str) -> str | None:
    """Return the split named by the innermost folder that names one, as `val` does in `training_data/val/1.jpg`."""
    return next(filter(None, map(split_named, name.split("/")[-2::-1])), None)


def _paths_in_address(cell: str) -> list[str]:
    """Return the paths that a URL may stand for, such as `/data/local-files/?d=a%20b.jpg`."""
    if "://" not in cell and not cell.startswith(("/data/upload/", "/data/local-files/")):
        return []
    path = unquote(cell.rpartition("?d=")[2].partition("?")[0])
    paths = [path, _UPLOAD_PREFIX.sub("", path)]
    # The server's folders need not be those of the download.
    return list(dict.fromkeys([*paths, *(each.rpartition("/")[2] for each in paths)]))


def _tails(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def comparable(name: str) -> str:
    """Normalise a name to NFC, since macOS stores accents decomposed."""
    return unicodedata.normalize("NFC", name)
