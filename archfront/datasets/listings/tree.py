"""Read the tree of files under a folder, following links and skipping hidden and system files."""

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
    """A folder with its image files, other files and subfolders."""

    path: Path
    images: list[str] = field(default_factory=list)
    """The paths of the files directly in it that are named as images."""
    others: list[str] = field(default_factory=list)
    children: list["Folder"] = field(default_factory=list)
    unreadable: list[Note] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    """The images that `--exclude` removed from it, with those of the subfolders that it removed."""

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def filled(self) -> list["Folder"]:
        """The subfolders that hold images at any depth."""
        return [child for child in self.children if child.images or child.filled]

    def walk(self) -> Iterator["Folder"]:
        """Yield this folder and every folder under it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def all_images(self) -> list[str]:
        """Return the paths of the images at any depth."""
        return [file for folder in self.walk() for file in folder.images]

    def files_ending(self, suffixes: tuple[str, ...]) -> list[Path]:
        """Return the files directly in it that have one of the suffixes and may hold labels."""
        paths = [Path(file) for file in self.others if file.lower().endswith(suffixes)]
        # A competition's sample submission looks like labels for the test images, but they are made up.
        return [path for path in paths if "submission" not in path.name.lower()]

    def all_unreadable(self) -> list[Note]:
        """Return the notes on what could not be read, at any depth."""
        return [note for folder in self.walk() for note in folder.unreadable]

    def all_others(self) -> list[Note]:
        """Return a note for each file that is not named as an image, at any depth."""
        return [skipped(file, "not named as an image") for folder in self.walk() for file in folder.others]


def read_tree(path: Path, above: tuple[Path, ...] = ()) -> Folder:
    """Read a folder and all under it. `above` has the real paths that led here, to stop at circular links."""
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
