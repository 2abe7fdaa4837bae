"""Training images as batches at any resolution, with the first of them kept in memory."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from math import prod

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from archfront.common.sizes import ImageSize, sides
from archfront.datasets.augmentation import Change
from archfront.datasets.images import Images
from archfront.datasets.preprocessing import Preprocessing, fitted, framed, in_own_colours
from archfront.pruning.weights.recent import Recent
from archfront.training.ranks import device

KEPT = 1000
FITTED_BYTES, VIEW_BYTES = 220e6, 160e6
SMALLEST_AREA = 0.7
# Enough for a layer's weights to be worth fetching, and few enough for its output to stay in the processor's cache.
PIXELS_A_CALL, CALLS_A_BATCH = 66_000, 6

Changes = frozenset[Change]
VIEW_CHANGES: Changes = frozenset({"mirror", "crop"})


class Photos:
    """In a seeded order in which any first so many hold each class in its share, and every class that fits."""

    def __init__(self, images: Images, seed: int, shorter_side: int) -> None:
        shuffled = images.sample(len(images), seed)
        places = np.empty(len(images))
        for label in np.unique(shuffled.labels):
            own = shuffled.labels == label
            places[own] = np.arange(own.sum()) / own.sum()
        self.images, self.shorter_side = shuffled.take(np.argsort(places, kind="stable")), shorter_side
        self._opened: dict[int, NDArray[np.uint8]] = {}
        self._views: dict[tuple[int, Preprocessing], NDArray[np.uint8]] = {}
        self._read_views: Recent[list[NDArray[np.uint8]]] = Recent(VIEW_BYTES)
        self._fitted: Recent[NDArray[np.uint8]] = Recent(FITTED_BYTES)

    def __len__(self) -> int:
        return len(self.images)

    def labels(self, count: int) -> Tensor:
        return torch.from_numpy(self.images.labels[:count]).to(device())

    def open(self, row: int) -> Image.Image:
        if row in self._opened:
            return Image.fromarray(self._opened[row])
        image = self.images.open(row)
        if (shrink := self.shorter_side / min(image.size)) < 1:
            image = image.resize((round(image.width * shrink), round(image.height * shrink)), Image.Resampling.BICUBIC)
        # An array takes three bytes a pixel, and Pillow four.
        if row < KEPT:
            self._opened[row] = np.asarray(image)
        return image

    def batch(self, rows: range, steps: Preprocessing) -> Tensor:
        key = rows, steps.shape, steps.fit, steps.resize, steps.interpolation
        if (pixels := self._fitted.get(key)) is None:
            pixels = np.stack([fitted(self.open(row), steps) for row in rows])
            if rows.start < KEPT:
                self._fitted.put(key, pixels, pixels.nbytes)
        return as_input(pixels, steps)

    def views(self, rows: Iterable[int], steps: Preprocessing, rng: np.random.Generator, changes: Changes) -> Tensor:
        """A random part of each image, framed about as the whole is when it is classified."""
        return as_input(self._view_pixels(rows, steps, rng, changes), steps)

    def _view_pixels(
        self, rows: Iterable[int], steps: Preprocessing, rng: np.random.Generator, changes: Changes
    ) -> NDArray[np.uint8]:
        pixels, size = [], sides(steps.size)[::-1]
        for image in map(self.open, rows):
            full = np.array(image.size)
            frame = full if steps.fit == "stretch" else np.multiply(size, (full / size).min())
            shrink = np.sqrt(rng.uniform(SMALLEST_AREA, 1)) * np.exp(rng.uniform(-0.1, 0.1) * np.array([1, -1]))
            lengths = np.minimum(full, frame * shrink)
            corner = np.maximum(0, (full - frame) / 2 + rng.random(2) * (frame - lengths))
            left, top, right, bottom = np.concatenate([corner, np.minimum(full, corner + lengths)]).tolist()
            box = left, top, right, bottom
            view = image.resize(size, Image.Resampling.BILINEAR, box) if "crop" in changes else framed(image, steps)
            if "mirror" in changes and rng.random() < 0.5:
                view = ImageOps.mirror(view)
            pixels.append(np.atleast_3d(np.asarray(in_own_colours(view, steps))))
        return np.stack(pixels)

    def fixed_views(self, count: int, steps: Preprocessing) -> Tensor:
        """The same each time, and made once for all the models."""
        if (count, steps) not in self._views:
            rows = (np.arange(count) % len(self)).tolist()
            self._views[count, steps] = self._view_pixels(rows, steps, np.random.default_rng(0), VIEW_CHANGES)
        return as_input(self._views[count, steps], steps)

    def read(self, reader: Callable[[Tensor], Tensor], count: int, steps: Preprocessing) -> Tensor:
        return gathered((reader(self.batch(rows, steps)) for rows in batch_rows(count, steps.size)), count)

    def read_views(
        self, reader: Callable[[Tensor], Tensor], count: int, steps: Preprocessing, changes: Changes
    ) -> Tensor:
        """The photos take turns, and each view shows the same part of its photo at any resolution."""
        key = count, steps.shape, steps.fit, changes
        if (batches := self._read_views.get(key)) is None:
            rng = np.random.default_rng(1)
            turns = ([number % len(self) for number in numbers] for numbers in batch_rows(count, steps.size))
            batches = [self._view_pixels(rows, steps, rng, changes) for rows in turns]
            self._read_views.put(key, batches, sum(pixels.nbytes for pixels in batches))
        return gathered((reader(as_input(pixels, steps)) for pixels in batches), count)


def gathered(parts: Iterator[Tensor], count: int) -> Tensor:
    """`count` rows. Small results that waited for a `cat` would keep the large buffers between them from reuse."""
    first = next(parts)
    whole, start = first.new_empty(count, *first.shape[2:], first.shape[1]).movedim(-1, 1), 0
    for part in chain([first], parts):
        whole[start : start + len(part)] = part
        start += len(part)
    return whole


def images_a_call(size: ImageSize) -> int:
    return max(1, PIXELS_A_CALL // prod(sides(size)))


def batch_rows(count: int, size: ImageSize) -> Iterator[range]:
    length = CALLS_A_BATCH * images_a_call(size)
    return (range(start, min(count, start + length)) for start in range(0, count, length))


def as_input(pixels: NDArray[np.uint8], steps: Preprocessing) -> Tensor:
    """From NHWC bytes to normalised NCHW, with channels last in memory."""
    scale, shift = _row_of_factors(steps)
    rows = torch.from_numpy(pixels).to(device()).flatten(2).float()
    return rows.mul_(scale).add_(shift).view(pixels.shape).permute(0, 3, 1, 2)


@cache
def _row_of_factors(steps: Preprocessing) -> tuple[Tensor, Tensor]:
    """Spread over three channels alone, the arithmetic would be several times slower."""
    mean, deviation = (torch.tensor(values * steps.shape[2], device=device()) for values in (steps.mean, steps.std))
    return 1 / (255 * deviation), -mean / deviation
