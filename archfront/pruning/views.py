"""Random views of an image for training: a crop that is framed about as at inference, and perhaps mirrored."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from archfront.common.sizes import sides
from archfront.datasets.augmentation import Change
from archfront.datasets.preprocessing import Preprocessing, framed, resampling, to_input_colours

MIN_CROP_AREA = 0.7


class View(NamedTuple):
    """An image with the augmentations that were drawn for it."""

    image: Image.Image
    crop: tuple[float, float, float, float] | None
    """Left, top, right and bottom; None for the part that inference sees."""
    is_mirrored: bool

    def pixels(self, preprocessing: Preprocessing) -> NDArray[np.uint8]:
        """Return the view as [height, width, channels], at the network's input size."""
        if self.crop:
            view = self.image.resize(sides(preprocessing.size)[::-1], resampling(preprocessing), self.crop)
        else:
            view = framed(self.image, preprocessing)
        if self.is_mirrored:
            view = ImageOps.mirror(view)
        return np.atleast_3d(np.asarray(to_input_colours(view, preprocessing)))


def draw_view(
    image: Image.Image, preprocessing: Preprocessing, rng: np.random.Generator, allowed: Collection[Change]
) -> View:
    """Draw a view with the `allowed` augmentations."""
    full, size = np.array(image.size), sides(preprocessing.size)[::-1]
    frame = full if preprocessing.fit == "stretch" else np.multiply(size, (full / size).min())
    scale = np.sqrt(rng.uniform(MIN_CROP_AREA, 1)) * np.exp(rng.uniform(-0.1, 0.1) * np.array([1, -1]))
    lengths = np.minimum(full, frame * scale)
    corner = np.maximum(0, (full - frame) / 2 + rng.random(2) * (frame - lengths))
    left, top, right, bottom = np.concatenate([corner, np.minimum(full, corner + lengths)]).tolist()
    crop = (left, top, right, bottom) if "crop" in allowed else None
    return View(image, crop, is_mirrored="mirror" in allowed and rng.random() < 0.5)
