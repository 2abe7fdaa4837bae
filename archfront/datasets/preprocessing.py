"""From an RGB image to a network's input, without torch."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict

_DESCRIPTIONS = {
    "crop": "Convert to RGB, resize the shorter side, crop the centre, scale to [0, 1] and normalise.",
    "stretch": "Convert to RGB, resize both sides to the size, scale to [0, 1] and normalise.",
}


class Preprocessing(BaseModel):
    model_config = ConfigDict(frozen=True)

    size: int
    resize: int
    interpolation: Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"] = "bilinear"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    fit: Literal["crop", "stretch"] = "crop"
    """With `stretch` the whole image is resized to a square, and nothing is cropped."""

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self.fit]


def fitted(image: Image.Image, steps: Preprocessing) -> NDArray[np.uint8]:
    """An RGB image's pixels, `size` × `size` × 3. Lengths are rounded as torchvision rounds them."""
    if steps.fit == "stretch":
        return np.array(stretched(image, steps))
    shorter = min(image.size)
    width, height = (int(steps.resize * side / shorter) for side in image.size)
    left, top = _margin(width, steps.size), _margin(height, steps.size)
    resized = image.resize((width, height), _resampling(steps))
    return np.array(resized.crop((left, top, left + steps.size, top + steps.size)))


def stretched(image: Image.Image, steps: Preprocessing) -> Image.Image:
    return image.resize((steps.size, steps.size), _resampling(steps))


def normalised(pixels: NDArray[np.uint8], steps: Preprocessing) -> NDArray[np.float32]:
    """HWC pixels as CHW floats, or NHWC as NCHW."""
    values = np.ascontiguousarray(np.moveaxis(pixels, -1, -3), dtype=np.float32)
    values /= 255
    values -= np.array(steps.mean, dtype=np.float32)[:, None, None]
    values /= np.array(steps.std, dtype=np.float32)[:, None, None]
    return values


def _margin(length: int, size: int) -> int:
    """Negative where the image is too short and is padded with black."""
    return round((length - size) / 2) if length >= size else -((size - length) // 2)


def _resampling(steps: Preprocessing) -> Image.Resampling:
    return Image.Resampling[steps.interpolation.upper()]
