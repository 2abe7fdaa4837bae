"""Labelled images, in the parts that keep a search honest. Only paths are held for images on disk."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict

from archfront.common.errors import InputError

SMALL_BELOW = 128
HOLDOUT_SHARE, MAX_HOLDOUT = 0.1, 10_000


@dataclass(frozen=True, eq=False)
class Images:
    sources: NDArray[Any]
    """File names, or the pixels themselves."""
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    def open(self, index: int) -> Image.Image:
        source = self.sources[index]
        if not isinstance(source, str):
            return Image.fromarray(source).convert("RGB")
        try:
            with Image.open(source) as image:
                # Pillow clips 16-bit grey to white where it should scale it.
                scaled = image.point(lambda value: value / 256) if image.mode == "I;16" else image
                return scaled.convert("RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"the image {source} is broken ({error}); mend it or remove it") from error

    def take(self, rows: NDArray[np.intp]) -> "Images":
        return Images(self.sources[rows], self.labels[rows])

    def sample(self, count: int, seed: int) -> "Images":
        return self.take(np.random.default_rng(seed).permutation(len(self))[:count])

    def split(self, share: float, seed: int) -> tuple["Images", "Images"]:
        """The rest, and `share` of each class. A class of two images or more is in both."""
        rng = np.random.default_rng(seed)
        is_apart = np.zeros(len(self), dtype=bool)
        for label in np.unique(self.labels):
            rows = rng.permutation(np.flatnonzero(self.labels == label))
            is_apart[rows[: min(len(rows) - 1, max(1, round(share * len(rows))))]] = True
        if not is_apart.any():
            raise InputError("there are too few images to hold some out: give each class three or more")
        return self.take(np.flatnonzero(~is_apart)), self.take(np.flatnonzero(is_apart))


class Preprocessing(BaseModel):
    """Convert to RGB, resize the shorter side, crop the centre, scale to [0, 1] and normalise."""

    model_config = ConfigDict(frozen=True)

    size: int
    resize: int
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


def preprocessing(size: int, small_images: bool = False) -> Preprocessing:
    """Photographs lose their rim, as in ImageNet's protocol. Small images are kept whole."""
    return Preprocessing(size=size, resize=size if small_images else int(size / 0.875))


@dataclass(frozen=True, eq=False)
class Data:
    name: str
    classes: list[str]
    training: Images | None
    test: Images
    seed: int
    is_imagenet: bool = False
    unsplit: Images | None = None
    """Every image of a folder that had no split of its own."""
    mirrors: bool = True
    """Whether an image's mirror image is of the same class."""

    @property
    def train(self) -> Images:
        if self.training is None:
            raise InputError(
                f"{self.name} has no train/ folder. Training and batch-norm recalibration need images "
                "other than those that are scored: add train/ with the same class folders"
            )
        return self.training

    @cached_property
    def search_split(self) -> tuple[Images, Images]:
        """The training images that a search learns from, and those that it chooses on."""
        return self.train.split(min(HOLDOUT_SHARE, MAX_HOLDOUT / len(self.train)), self.seed)

    @cached_property
    def image_size(self) -> int:
        """The typical shorter side."""
        sample = (self.training or self.test).sample(25, seed=0)
        return int(np.median([min(sample.open(index).size) for index in range(len(sample))]))

    @property
    def is_small(self) -> bool:
        return self.image_size < SMALL_BELOW

    def preprocessing(self, size: int) -> Preprocessing:
        return preprocessing(size, self.is_small)
