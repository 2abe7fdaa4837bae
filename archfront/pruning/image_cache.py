"""Batches of images and of their augmented views, at any resolution, from a cache of decoded pixels."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from math import prod

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from archfront.common.sizes import ImageSize, sides
from archfront.datasets.augmentation import Change
from archfront.datasets.images import Images
from archfront.datasets.preprocessing import Preprocessing, fitted
from archfront.pruning.disk_cache import DiskCache
from archfront.pruning.resources import LruCache, image_map
from archfront.pruning.views import draw_view
from archfront.training.distributed import device
from archfront.training.ridge import Labelled, labelled

CACHED_IMAGES = 1000
"""The number of images that stay decoded in memory, and so the most that a search scores a network on."""
BATCH_CACHE_BYTES, VIEW_CACHE_BYTES = 220e6, 160e6
# Enough to amortise fetching a layer's weights, and few enough for its output to stay in the processor's cache.
PIXELS_PER_CALL = 66_000
CALLS_PER_BATCH = {"cpu": 6, "cuda": 64}

Augmentations = frozenset[Change]
ALL_AUGMENTATIONS: Augmentations = frozenset({"mirror", "crop"})
FeatureExtractor = Callable[[Tensor], Tensor]
"""A function from a batch of images to their pooled features."""


class ImageCache:
    """A set of images, shrunk to `shorter_side`. The first `in_memory` stay decoded there, and others on disk.

    Their order is seeded and stratified: any prefix holds the classes in proportion, and begins with one of each.
    """

    def __init__(
        self, images: Images, seed: int, shorter_side: int, in_memory: int = CACHED_IMAGES, memory_share: float = 1
    ) -> None:
        """`memory_share` is its part of the memory for resized batches, if it is used beside others."""
        shuffled = images.sample(len(images), seed)
        quantile_in_class = np.empty(len(images))
        for label in np.unique(shuffled.labels):
            is_member = shuffled.labels == label
            quantile_in_class[is_member] = np.arange(is_member.sum()) / is_member.sum()
        self.images = shuffled.take(np.argsort(quantile_in_class, kind="stable"))
        self._shorter_side = shorter_side
        self._decoded: dict[int, NDArray[np.uint8]] = {}
        self._in_memory, self._on_disk = in_memory, DiskCache()
        self._batches: LruCache[NDArray[np.uint8]] = LruCache(memory_share * BATCH_CACHE_BYTES)
        self._calibration_views: dict[tuple[int, Preprocessing], NDArray[np.uint8]] = {}
        self._numbered_views: LruCache[list[NDArray[np.uint8]]] = LruCache(VIEW_CACHE_BYTES)

    def __len__(self) -> int:
        return len(self.images)

    @property
    def cached_count(self) -> int:
        """How many of the images a search reads."""
        return min(len(self), CACHED_IMAGES)

    def labels(self, count: int) -> Tensor:
        """Return the labels of the first `count` images."""
        return torch.from_numpy(self.images.labels[:count]).to(device())

    @property
    def cached_objects(self) -> float:
        """How many independent images the first `cached_count` are worth."""
        return self.images.take(np.arange(self.cached_count)).effective_count

    def labelled(self, classes: int) -> Labelled:
        """Return the labels, objects and class weights of all the images."""
        return labelled(self.images, classes, device())

    def open(self, row: int) -> Image.Image:
        """Return one image, scaled down, from the cache if it is there."""
        if (pixels := self._decoded.get(row) if row < self._in_memory else self._on_disk.get(row)) is not None:
            return Image.fromarray(pixels)
        image = self.images.open(row)
        if (scale := self._shorter_side / min(image.size)) < 1:
            image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.BICUBIC)
        if row < self._in_memory:
            # An array takes three bytes a pixel, and Pillow four.
            self._decoded[row] = np.asarray(image)
        else:
            self._on_disk.put(row, np.asarray(image))
        return image

    def first(self, count: int, preprocessing: Preprocessing) -> Tensor:
        """Return the first `count` images as one batch, or all of them if there are fewer."""
        return self._batch(range(min(len(self), count)), preprocessing)

    def random_views(
        self, rows: Iterable[int], preprocessing: Preprocessing, rng: np.random.Generator, allowed: Augmentations
    ) -> Tensor:
        """Return a batch with one augmented view of each of `rows`, framed about as the image is at inference."""
        return to_input(self._view_pixels(rows, preprocessing, rng, allowed), preprocessing)

    def calibration_views(self, count: int, preprocessing: Preprocessing) -> Tensor:
        """Return a batch of `count` augmented views that is the same on every call, and for every model."""
        key = count, preprocessing
        if key not in self._calibration_views:
            rows, rng = (np.arange(count) % len(self)).tolist(), np.random.default_rng(0)
            self._calibration_views[key] = self._view_pixels(rows, preprocessing, rng, ALL_AUGMENTATIONS)
        return to_input(self._calibration_views[key], preprocessing)

    def features(
        self, extractor: FeatureExtractor, count: int, preprocessing: Preprocessing, executor: Callable = map
    ) -> Tensor:
        """Return the features of the first `count` images. `executor` maps a function over the batches."""
        batches = batch_rows(count, preprocessing.size)
        return concatenate_batches(executor(lambda rows: extractor(self._batch(rows, preprocessing)), batches), count)

    def view_features(
        self, extractor: FeatureExtractor, count: int, preprocessing: Preprocessing, allowed: Augmentations
    ) -> Tensor:
        """Return the features of `count` augmented views, which cycle through the images.

        View number n shows the same part of the same image at any resolution, so teacher and student see the same.
        """
        key = count, preprocessing.shape, preprocessing.fit, allowed
        if (batches := self._numbered_views.get(key)) is None:
            rng = np.random.default_rng(1)
            batches = [
                self._view_pixels([number % len(self) for number in numbers], preprocessing, rng, allowed)
                for numbers in batch_rows(count, preprocessing.size)
            ]
            self._numbered_views.put(key, batches, sum(pixels.nbytes for pixels in batches))
        return concatenate_batches((extractor(to_input(pixels, preprocessing)) for pixels in batches), count)

    def clear_batches(self) -> None:
        """Free the resized images. The decoded ones stay."""
        self._batches.clear()

    def _batch(self, rows: range, preprocessing: Preprocessing) -> Tensor:
        key = rows, preprocessing.shape, preprocessing.fit, preprocessing.resize, preprocessing.interpolation
        if (pixels := self._batches.get(key)) is None:
            pixels = np.stack(image_map(lambda row: fitted(self.open(row), preprocessing), rows))
            if rows.start < self._in_memory:
                self._batches.put(key, pixels, pixels.nbytes)
        return to_input(pixels, preprocessing)

    def _view_pixels(
        self, rows: Iterable[int], preprocessing: Preprocessing, rng: np.random.Generator, allowed: Augmentations
    ) -> NDArray[np.uint8]:
        # The draws are made in order, so that threads do not change them.
        views = [draw_view(image, preprocessing, rng, allowed) for image in image_map(self.open, rows)]
        return np.stack(image_map(lambda view: view.pixels(preprocessing), views))


def concatenate_batches(batches: Iterator[Tensor], count: int) -> Tensor:
    """Copy batches, as they come, into one channels-last tensor of `count` rows.

    With `torch.cat`, the small results that wait for it would stop the large buffers between them from being reused.
    """
    first = next(batches)
    result, start = first.new_empty(count, *first.shape[2:], first.shape[1]).movedim(-1, 1), 0
    for batch in chain([first], batches):
        result[start : start + len(batch)] = batch
        start += len(batch)
    return result


def images_per_call(size: ImageSize) -> int:
    """Return the batch size at which ONNX Runtime runs images of this size."""
    return max(1, PIXELS_PER_CALL // prod(sides(size)))


def batch_rows(count: int, size: ImageSize) -> Iterator[range]:
    """Split `count` rows into batches that suit images of this size."""
    length = CALLS_PER_BATCH[device().type] * images_per_call(size)
    return (range(start, min(count, start + length)) for start in range(0, count, length))


def to_input(pixels: NDArray[np.uint8], preprocessing: Preprocessing) -> Tensor:
    """Convert NHWC bytes to a normalised NCHW tensor on the device, with channels last in memory."""
    scale, shift = _row_normalisation(preprocessing)
    rows = torch.from_numpy(pixels).to(device()).flatten(2).float()
    return rows.mul_(scale).add_(shift).view(pixels.shape).permute(0, 3, 1, 2)


@cache
def _row_normalisation(preprocessing: Preprocessing) -> tuple[Tensor, Tensor]:
    """Return the scale and shift for a row of pixels. Broadcasting over three channels is several times slower."""
    width = preprocessing.shape[2]
    mean, std = (torch.tensor(values * width, device=device()) for values in (preprocessing.mean, preprocessing.std))
    return 1 / (255 * std), -mean / std
