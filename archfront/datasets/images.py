"""Labelled images, and a data set split into training, validation and test images."""

import hashlib
import json
import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.datasets.augmentation import KEPT_SIDE, Change, harmful_changes, probed_count, reason_to_avoid
from archfront.datasets.balance import is_uneven, required_recalls
from archfront.datasets.decoding import BrokenImageError, open_image
from archfront.datasets.pixels import Levels
from archfront.datasets.preprocessing import Preprocessing
from archfront.datasets.reading import AS_FOUND, Reading
from archfront.datasets.splitting import draw_holdout, holdout_size, too_few_images

SMALL_BELOW = 128
CROP_FRACTION = 0.875
HOLDOUT_SHARE, MAX_HOLDOUT = 0.1, 10_000


@dataclass(frozen=True, eq=False)
class Images:
    """A sequence of labelled images. For images on disk only the paths are held."""

    sources: NDArray[Any]
    """File names, or the pixels themselves."""
    labels: NDArray[np.int64]
    root: str = ""
    """The data set's folder, to which names are relative."""
    numbers: NDArray[np.intp] | None = None
    """Each image's row in the collection that it was first taken from."""
    digests: NDArray[np.str_] | None = None
    """A short hash of each image's content."""
    levels: Levels = None
    is_checked: bool = True
    """False for a training set that was too large to decode beforehand. Its damaged images are skipped."""
    groups: NDArray[np.int64] | None = None
    """The number of the object that each image shows. None if each is taken to show its own."""

    def __len__(self) -> int:
        return len(self.labels)

    def open(self, index: int) -> Image.Image:
        """Decode one image. In an unchecked set, another image of its class stands in for a damaged one."""
        if not isinstance(source := self.sources[index], str):
            return Image.fromarray(source).convert("RGB")
        try:
            return open_image(source, self.levels)
        except BrokenImageError as error:
            others = np.setdiff1d(np.flatnonzero(self.labels == self.labels[index]), index)
            if self.is_checked or not len(others):
                raise
            log.warning("skipped (%s): %s", error.reason, source)
            return self.take(others).open(index % len(others))

    def name(self, index: int) -> str:
        """Return an image's path relative to the data set, or `image N` if it has no file."""
        source = self.sources[index]
        if isinstance(source, str):
            return relative_name(source, self.root)
        return f"image {index if self.numbers is None else self.numbers[index]}"

    def names(self) -> list[str]:
        """Return the name of every image."""
        return [self.name(index) for index in range(len(self))]

    def take(self, rows: NDArray[np.intp]) -> "Images":
        """Return the images at these rows."""
        numbers = rows if self.numbers is None else self.numbers[rows]
        digests = None if self.digests is None else self.digests[rows]
        groups = None if self.groups is None else self.groups[rows]
        return replace(
            self, sources=self.sources[rows], labels=self.labels[rows], numbers=numbers, digests=digests, groups=groups
        )

    @property
    def objects(self) -> NDArray[np.int64]:
        """A number for each image, which is the same for those of one object."""
        return np.arange(len(self)) if self.groups is None else self.groups

    @property
    def effective_count(self) -> float:
        """How many independent images these are worth: the number of objects, or less if some have far more shots."""
        return len(self) ** 2 / float(np.square(np.unique(self.objects, return_counts=True)[1]).sum())

    @property
    def contents(self) -> list[str]:
        """The content hash of each image."""
        return [] if self.digests is None else self.digests.tolist()

    @property
    def fingerprint(self) -> str:
        """A hash of the images' contents, labels and order, but not of their names."""
        return hashlib.sha256(json.dumps([self.contents, self.labels.tolist()]).encode()).hexdigest()[:16]

    def sample(self, count: int, seed: int) -> "Images":
        """Return up to `count` images at random."""
        return self.take(np.random.default_rng(seed).permutation(len(self))[:count])

    def split(self, share: float, seed: int) -> tuple["Images", "Images"]:
        """Hold out `share` of each class at random, and return (the rest, the held out)."""
        rng = np.random.default_rng(seed)
        is_held_out = np.zeros(len(self), dtype=bool)
        for label in np.unique(self.labels):
            rows = rng.permutation(np.flatnonzero(self.labels == label))
            is_held_out[rows[: holdout_size(len(rows), share)]] = True
        return self.divide(is_held_out)

    def divide(self, is_held_out: NDArray[np.bool_]) -> tuple["Images", "Images"]:
        """Return (the rest, the held out) for a mask, or raise InputError if it holds out nothing."""
        if not is_held_out.any():
            raise too_few_images()
        return self.take(np.flatnonzero(~is_held_out)), self.take(np.flatnonzero(is_held_out))


def relative_name(file: str, root: str) -> str:
    """Return a file's path relative to `root`, with forward slashes on every system."""
    return (file.removeprefix(root + os.sep) if root else file).replace(os.sep, "/")


@dataclass(frozen=True, eq=False)
class Data:
    """A data set: its classes, its splits, and which augmentations suit it."""

    name: str
    classes: list[str]
    training: Images | None
    test: Images
    seed: int
    is_imagenet: bool = False
    unsplit: Images | None = None
    """Every image of a folder that had no split of its own."""
    keeps_class: dict[Change, bool] = field(default_factory=dict)
    """For each change to an image, whether it keeps the class. `allowed` fills in those that are not given."""
    validation: Images | None = None
    """The data's own validation split, or the part of ImageNet's validation set that is kept for calibration."""
    warnings: tuple[str, ...] = ()
    learned_with: Preprocessing | None = None
    """The preprocessing of the weights that are being trained further."""
    reading: Reading = AS_FOUND
    min_recall: dict[int, float] = field(default_factory=dict)
    """The recall, in percent, that `--min recall:CLASS` asks of some classes."""
    repeats: Images | None = None
    """Images of the test split that show an object of the training images, and so are not in `test`."""

    def require_training(self) -> Images:
        """Return the training images, or raise InputError if there are none."""
        if self.training is None:
            raise InputError(
                f"{self.name} has no train/ folder, or too few images of each class to train on. Training needs "
                "images other than those that are scored: add train/ with the same class folders"
            )
        return self.training

    def require_calibration(self) -> Images:
        """Return the images on which batch norm and int8 are calibrated, or raise InputError. They are never scored."""
        return self.training or self.validation or self.require_training()

    @property
    def train(self) -> Images:
        """The training images. Raises InputError if there are none."""
        return self.require_training()

    @property
    def calibration(self) -> Images:
        """The images on which batch norm and int8 are calibrated. Raises InputError if there are none."""
        return self.require_calibration()

    @property
    def has_uneven_classes(self) -> bool:
        """Whether the classes are weighted, in training and in comparing networks. ImageNet's never are."""
        return self.training is not None and not self.is_imagenet and is_uneven(self.training.labels)

    @property
    def seen(self) -> list[str]:
        """The digests of the images that a network may learn from or be chosen on."""
        return [digest for images in (self.training, self.validation) if images for digest in images.contents]

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """A cache for what weight sources compute from these images, and share. A changed copy starts a new one."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        # A worker computes those itself.
        return {name: value for name, value in vars(self).items() if name != "derived"}

    @cached_property
    def search_fingerprint(self) -> str:
        """A hash of all that a search reads, which leaves out the test images."""
        parts = [(images.names(), images.fingerprint) for images in (self.training, self.validation) if images]
        return hashlib.sha256(json.dumps([self.classes, parts]).encode()).hexdigest()[:16]

    def requiring(self, limits: Mapping[str, float]) -> "Data":
        """Return a copy whose networks must meet the recalls among these lower limits."""
        return replace(self, min_recall=required_recalls(limits, self.classes))

    def with_levels(self, levels: Levels) -> "Data":
        """Return a copy whose images of over 8 bits are scaled to 8 bits by `levels`."""
        parts: dict[str, Any] = {
            name: getattr(self, name) for name in ("training", "validation", "test", "unsplit", "repeats")
        }
        parts = {name: images and replace(images, levels=levels) for name, images in parts.items()}
        return replace(self, **parts)

    def allowed(self, *changes: Change) -> set[Change]:
        """Return the augmentations among `changes` that keep an image's class, probing the undecided ones once."""
        if unknown := [change for change in changes if change not in self.keeps_class]:
            sample = self.train.sample(probed_count(len(self.classes)), self.seed)
            images = [ImageOps.contain(sample.open(row), (KEPT_SIDE, KEPT_SIDE)) for row in range(len(sample))]
            self.record_probe(unknown, harmful_changes(images, sample.labels, unknown, groups=sample.groups))
        return {change for change in changes if self.keeps_class[change]}

    def record_probe(self, changes: Collection[Change], harmed: dict[Change, int]) -> None:
        """Record which of the probed augmentations are harmful. `harmed` has the class that each harms most."""
        self.keeps_class.update({change: change not in harmed for change in changes})
        for change, label in harmed.items():
            log.info("%s", reason_to_avoid(change, self.classes[label]))

    @property
    def splits(self) -> dict[str, Images]:
        """The splits that exist, by name: `train`, `validation` and `test`."""
        every = {"train": self.training, "validation": self.validation, "test": self.test}
        return {split: images for split, images in every.items() if images is not None}

    @cached_property
    def search_split(self) -> tuple[Images, Images]:
        """The images that a search trains on, and those on which it compares networks."""
        if self.validation and self.training:
            return self.training, self.validation
        if self.validation:
            return self.validation.divide(np.arange(len(self.validation)) % 2 == 0)
        return self.hold_out(min(HOLDOUT_SHARE, MAX_HOLDOUT / len(self.train)))

    def hold_out(self, share: float) -> tuple[Images, Images]:
        """Split the training images into the rest and `share` of each class, by their names."""
        train = self.train
        return train.divide(draw_holdout(train.names(), train.labels, share, self.seed, train.groups))

    @cached_property
    def image_size(self) -> int:
        """The median length of an image's shorter side, in pixels."""
        sample = (self.training or self.test).sample(25, seed=0)
        return int(np.median([min(sample.open(index).size) for index in range(len(sample))]))

    @property
    def is_small(self) -> bool:
        """Whether the images are thumbnails, as in CIFAR, and not photographs."""
        return self.image_size < SMALL_BELOW

    @property
    def allows_centre_crop(self) -> bool:
        """Whether images keep their class when their border is cropped off."""
        return not self.training or bool(self.allowed("rim"))

    def preprocessing(self, size: int) -> Preprocessing:
        """Return how images are prepared for a network whose input has this height."""
        if self.learned_with and self.learned_with.shape[1] == size:
            return self.learned_with
        return self.default_preprocessing(size)

    def default_preprocessing(self, size: int) -> Preprocessing:
        """Crop the centre of photographs, unless their border tells their class. Small images are kept whole."""
        if self.is_small or not self.allows_centre_crop:
            return Preprocessing(size=size, resize=size, fit="stretch")
        # OFA's own evaluation rounds up.
        return Preprocessing(size=size, resize=math.ceil(size / CROP_FRACTION))
