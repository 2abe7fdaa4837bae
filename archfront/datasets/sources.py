"""Find a data set: a folder of class folders, or a public one by name."""

import gzip
import os
import re
from pathlib import Path

import numpy as np

from archfront.common.cache import cache_folder
from archfront.common.errors import InputError
from archfront.common.files import write_file
from archfront.datasets.images import Data, Images

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
TEST_SHARE = 0.2
TORCHVISION = {"cifar10": "CIFAR10", "cifar100": "CIFAR100", "fashion-mnist": "FashionMNIST"}
NAMED = (*TORCHVISION, "digits")
DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

Classes = dict[str, list[str]]


def load_data(source: str, seed: int = 0) -> Data:
    if Path(source).is_dir():
        return _folder(Path(source).absolute(), seed)
    if source == "digits":
        return _digits(seed)
    if source in TORCHVISION:
        return _torchvision(source, seed)
    raise InputError(f"--data {source} is neither a folder nor one of {', '.join(NAMED)}")


def imagenet_classes() -> list[str]:
    """WordNet ids in the order of ImageNet's class indexes."""
    from timm.data import ImageNetInfo

    return list(ImageNetInfo().label_names())


def _folder(root: Path, seed: int) -> Data:
    parts = {folder.name.lower(): folder for folder in _subfolders(root)}
    scored = parts.get("val") or parts.get("test")
    if "train" not in parts and parts.keys() - {"val", "test"}:
        scored = None
    found = _class_folders(parts.get("train") or scored or root)
    tested = _class_folders(scored) if scored and "train" in parts else found

    is_imagenet = all(re.fullmatch(r"n\d{8}", name) for name in found | tested)
    is_imagenet = is_imagenet and (found | tested).keys() <= set(imagenet_classes())
    classes = imagenet_classes() if is_imagenet else sorted(found)
    for name in sorted(tested.keys() - set(classes)):
        raise InputError(f"{scored} has the class {name!r}, which {parts['train']} lacks")
    if len(classes) < 2:
        raise InputError(f"{root} has one class folder, {classes[0]!r}; a classifier needs two or more")

    images = _labelled(found, classes)
    if not scored:
        return Data(str(root), classes, *images.split(TEST_SHARE, seed), seed, is_imagenet, unsplit=images)
    training = images if "train" in parts else None
    return Data(str(root), classes, training, _labelled(tested, classes), seed, is_imagenet)


def _class_folders(folder: Path) -> Classes:
    classes = {child.name: files for child in _subfolders(folder) if (files := _image_files(child))}
    if classes:
        return classes
    if _image_files(folder):
        raise InputError(
            f"{folder} holds images but no class folders. Move each image into a folder named for its class; "
            "for ImageNet's flat val/, that is its WordNet id, which LOC_val_solution.csv or the devkit gives"
        )
    raise InputError(f"{folder} holds no class folders with images ({', '.join(SUFFIXES)})")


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


def _labelled(files: Classes, classes: list[str]) -> Images:
    labels = np.repeat([classes.index(name) for name in files], [len(paths) for paths in files.values()])
    return Images(np.array([path for paths in files.values() for path in paths], dtype=object), labels)


def _digits(seed: int) -> Data:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = Images((digits.images * 255 / 16).astype(np.uint8), digits.target)
    return Data("digits", list("0123456789"), *images.split(TEST_SHARE, seed), seed, mirrors=False)


def _torchvision(name: str, seed: int) -> Data:
    import torchvision

    kind, root = getattr(torchvision.datasets, TORCHVISION[name]), cache_folder() / "datasets"
    for archive in DEBIAN_FASHION_MNIST.glob("*.gz") if name == "fashion-mnist" else ():
        if not (raw := root / kind.__name__ / "raw" / archive.stem).exists():
            write_file(raw, gzip.decompress(archive.read_bytes()))
    try:
        parts = [kind(root, train=train, download=True) for train in (True, False)]
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot download {name} to {root} ({error}); give --data a folder of images") from error
    training, test = (Images(np.asarray(part.data), np.asarray(part.targets)) for part in parts)
    return Data(name, list(parts[0].classes), training, test, seed)
