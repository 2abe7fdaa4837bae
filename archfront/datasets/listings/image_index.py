"""Find the image that a table or a list names."""

import unicodedata
from collections import defaultdict
from pathlib import Path

from archfront.datasets.images import relative_name
from archfront.datasets.listings.listing import split_named
from archfront.datasets.listings.tree import Folder


class ImageIndex:
    """Finds an image by any tail of its path, with or without its suffix."""

    def __init__(self, root: Folder) -> None:
        self.root = root.path
        self.files = {comparable(relative_name(file, str(root.path))): file for file in root.all_images()}
        self.tails: dict[str, list[str]] = defaultdict(list)
        for name in self.files:
            for tail in _tails(name):
                self.tails[tail].append(name)
                self.tails[tail.rpartition(".")[0]].append(name)

    def find(self, cell: str, table: Path, split: str | None = None) -> list[str]:
        """Return the relative paths of the images that a cell of the table at `table` may mean."""
        written = comparable(cell.replace("\\", "/").removeprefix("./"))
        beside = comparable((table.parent.relative_to(self.root) / written).as_posix())
        if beside in self.files:
            return [beside]
        # A path from another machine has the image's whole name as its tail.
        names = self.tails.get(written) or [tail for tail in _tails(written) if tail in self.files][:1]
        if len(names) > 1:
            return [name for name in names if folder_split(name) == (split or "train")] or names
        return [name for name in names if (split, folder_split(name)) != ("train", "test")]


def folder_split(name: str) -> str | None:
    """Return the split named by the outermost folder of a relative path that names one."""
    return next(filter(None, map(split_named, name.split("/")[:-1])), None)


def _tails(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def comparable(name: str) -> str:
    """Normalise a name to NFC, since macOS stores accents decomposed."""
    return unicodedata.normalize("NFC", name)
