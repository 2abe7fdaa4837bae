"""Leave out the files and folders that `--exclude` matches."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from archfront.datasets.listings.image_index import comparable
from archfront.datasets.listings.listing import Listing
from archfront.datasets.listings.tree import Folder
from archfront.datasets.notes import Note


class Exclusion:
    """Glob patterns that match the ends of paths, and which of them have matched so far."""

    def __init__(self, patterns: Sequence[str], root: Path) -> None:
        self.root = root
        self._parts = {pattern: _pattern_parts(pattern, root) for pattern in patterns}
        self._used: set[str] = set()
        self._removed: set[str] = set()

    def pruned(self, folder: Folder) -> Folder:
        """Return a tree without the matching files and folders."""
        if not self._parts:
            return folder
        kept = Folder(folder.path, unreadable=[note for note in folder.unreadable if not self._matches(note.subject)])
        kept.others = [file for file in folder.others if not self._matches(file)]
        for file in folder.images:
            (kept.excluded if self._matches(file) else kept.images).append(file)
        for child in folder.children:
            # Pruning a folder that goes anyway counts the patterns that match within it as used.
            inner = self.pruned(child)
            if self._matches(str(child.path)):
                kept.excluded += child.all_images()
            else:
                kept.children.append(inner)
        self._removed.update(map(os.path.normpath, kept.excluded))
        return kept

    def applied_to(self, listing: Listing) -> Listing:
        """Remove the matching files that a table or a list has named by their paths, even outside the tree."""
        if not self._parts:
            return listing
        root = Path(os.path.normpath(self.root))

        def is_excluded(file: Path) -> bool:
            if file.is_relative_to(root):
                return str(file) in self._removed
            return any(self._matches(str(each)) for each in (file, *file.parents) if not root.is_relative_to(each))

        return listing.relabelled(lambda file, name: None if is_excluded(Path(os.path.normpath(file))) else name)

    def notes(self) -> list[Note]:
        """Return a note for each pattern that has matched nothing."""
        problem = f"given to --exclude, but matching nothing in {self.root}"
        return [Note(problem, repr(pattern)) for pattern in self._parts if pattern not in self._used]

    def _matches(self, path: str) -> bool:
        names = comparable(os.path.normpath(path)).replace(os.sep, "/").split("/")
        matching = [pattern for pattern, parts in self._parts.items() if parts and _ends_with(names, parts)]
        self._used.update(matching)
        return bool(matching)


def _pattern_parts(pattern: str, root: Path) -> list[str]:
    """Split a pattern at its slashes. One that begins with `./` starts at the data set, or where the user is."""
    text = re.sub(r"/\*\*$", "", pattern.replace("\\", "/").rstrip("/"))
    if text.startswith(("./", "../")):
        text = os.path.normpath(
            Path(text).absolute() if Path(text).exists() and not (root / text).exists() else root / text
        )
    return comparable(text).replace(os.sep, "/").split("/") if text else []


def _ends_with(names: list[str], parts: list[str]) -> bool:
    if not parts or not names:
        return not parts
    if parts[-1] == "**":
        return any(_ends_with(names[:end], parts[:-1]) for end in range(len(names) + 1))
    return (names[-1] == parts[-1] or fnmatchcase(names[-1], parts[-1])) and _ends_with(names[:-1], parts[:-1])
