"""The files under a folder, through links and without the clutter that systems leave."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from archfront.datasets.decoding import SUFFIXES
from archfront.datasets.notes import Note, skipped

CLUTTER = {
    *("__macosx", "@eadir", "@recycle", "#recycle", "#snapshot", "$recycle.bin", "system volume information"),
    *("lost+found", "__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"),
}


@dataclass(eq=False)
class Folder:
    path: Path
    images: list[str] = field(default_factory=list)
    """The paths of the files directly in it that are named as images."""
    others: list[str] = field(default_factory=list)
    children: list["Folder"] = field(default_factory=list)
    unreadable: list[Note] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def filled(self) -> list["Folder"]:
        """The children with images at any depth."""
        return [child for child in self.children if child.images or child.filled]

    def walk(self) -> Iterator["Folder"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def all_images(self) -> list[str]:
        return [file for folder in self.walk() for file in folder.images]

    def all_unreadable(self) -> list[Note]:
        return [note for folder in self.walk() for note in folder.unreadable]

    def all_others(self) -> list[Note]:
        return [skipped(file, "not named as an image") for folder in self.walk() for file in folder.others]


def read_tree(path: Path, above: tuple[Path, ...] = ()) -> Folder:
    """`above` has the real paths of the folders that led here."""
    folder, real = Folder(path), path.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in above):
        folder.unreadable.append(skipped(path, "a link to a folder above it"))
        return folder
    try:
        entries = sorted(os.scandir(path), key=lambda entry: entry.name)
    except OSError as error:
        folder.unreadable.append(skipped(path, str(error.strerror)))
        return folder
    for entry in entries:
        name = entry.name.lower()
        if name.startswith(".") or name in CLUTTER:
            continue
        if entry.is_symlink() and not Path(entry.path).exists():
            folder.unreadable.append(skipped(entry.path, "a link to nothing"))
        elif entry.is_dir():
            folder.children.append(read_tree(path / entry.name, (*above, real)))
        elif entry.is_file():
            (folder.images if name.endswith(SUFFIXES) else folder.others).append(entry.path)
    return folder
