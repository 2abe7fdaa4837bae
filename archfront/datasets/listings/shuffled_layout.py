"""The files that the `shuffled` rule sees. Stored runs' splits depend on every detail here, so none may change."""

import os
from pathlib import Path

from archfront.datasets.listings.class_folders import no_classes
from archfront.datasets.listings.listing import Labels, Listing

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")


def list_for_shuffling(root: Path) -> Listing:
    parts = {folder.name.lower(): folder for folder in _subfolders(root)}
    scored = parts.get("val") or parts.get("test")
    if "train" in parts:
        folders = {"train": parts["train"], "test": scored}
    elif scored and parts.keys() <= {"val", "test"}:
        folders = {"test": scored}
    else:
        folders = {"train": root}
    return Listing(root, {split: _labels(folder) for split, folder in folders.items() if folder})


def _labels(folder: Path) -> Labels:
    labels = {file: child.name for child in _subfolders(folder) for file in _image_files(child)}
    if not labels:
        raise no_classes(folder, has_images=bool(_image_files(folder)))
    return labels


def _subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and not _is_hidden(child.name))


def _image_files(folder: Path) -> list[str]:
    files = []
    for parent, children, names in os.walk(folder):
        children[:] = [child for child in children if not _is_hidden(child)]
        files += [
            f"{parent}{os.sep}{name}" for name in names if name.lower().endswith(SUFFIXES) and not _is_hidden(name)
        ]
    return sorted(files)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))
