"""Turn an RGB image into a network's input, without torch."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict

from archfront.common.sizes import ImageSize, image_size, sides
from archfront.datasets.pixels import Levels

_DESCRIPTIONS = {
    "crop": "Convert to RGB, resize the shorter side, crop the centre, scale to [0, 1] and normalise.",
    "stretch": "Convert to RGB, resize both sides to the size, scale to [0, 1] and normalise.",
}


class Preprocessing(BaseModel):
    """How images are resized, cropped and normalised for a network."""

    model_config = ConfigDict(frozen=True)

    size: ImageSize
    resize: ImageSize
    interpolation: Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"] = "bilinear"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    """A single value stands for grey input."""
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    fit: Literal["crop", "stretch"] = "crop"
    """With `stretch` the whole image is resized to the size, and nothing is cropped."""
    levels: Levels = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """The input's channels, height and width."""
        return len(self.mean), *sides(self.size)

    def for_input(self, channels: int, height: int, width: int) -> "Preprocessing":
        """Adapt preprocessing for square colour images to an input of this shape and the same height."""
        resize = sides(self.resize)[0]
        changes: dict[str, object] = {"size": image_size(height, width)}
        changes["resize"] = image_size(resize, resize * width // height)
        if channels == 1:
            changes |= {"mean": (round(sum(self.mean) / 3, 6),), "std": (round(sum(self.std) / 3, 6),)}
        return self.model_copy(update=changes)

    @property
    def description(self) -> str:
        """The steps in words, for a card."""
        text = _DESCRIPTIONS[self.fit]
        if isinstance(self.size, tuple):
            text = text.replace("the shorter side", "in proportion until it covers `resize`")
            text += " Sizes are height and width."
        if self.levels:
            ends = "its own extremes" if self.levels == "own" else "the two `levels`"
            text += f" An image of over 8 bits is first scaled so that {ends} are black and white."
        return text.replace("RGB", "grey (ITU-R 601 luma)") if len(self.mean) == 1 else text


def fitted(image: Image.Image, steps: Preprocessing) -> NDArray[np.uint8]:
    """Resize and crop an RGB image, and return its pixels as height × width × channels."""
    return np.atleast_3d(np.array(framed(to_input_colours(image, steps), steps)))


def framed(image: Image.Image, steps: Preprocessing) -> Image.Image:
    """Resize and crop an image as it is scored. Lengths are rounded as torchvision rounds them."""
    if steps.fit == "stretch":
        return stretched(image, steps)
    # Pillow gives widths first.
    wanted, given = max(zip(sides(steps.resize)[::-1], image.size, strict=True), key=lambda pair: pair[0] / pair[1])
    width, height = (int(wanted * side / given) for side in image.size)
    _, rows, columns = steps.shape
    left, top = _margin(width, columns), _margin(height, rows)
    return image.resize((width, height), resampling(steps)).crop((left, top, left + columns, top + rows))


def to_input_colours(image: Image.Image, steps: Preprocessing) -> Image.Image:
    """Convert an RGB image to grey if the network takes one channel."""
    return image.convert("L") if len(steps.mean) == 1 else image


def stretched(image: Image.Image, steps: Preprocessing) -> Image.Image:
    """Resize the whole image to the input size, ignoring its aspect ratio."""
    return image.resize(sides(steps.size)[::-1], resampling(steps))


def normalised(pixels: NDArray[np.uint8], steps: Preprocessing) -> NDArray[np.float32]:
    """Scale and standardise pixels, and move their channels first: HWC to CHW, or NHWC to NCHW."""
    values = np.ascontiguousarray(np.moveaxis(pixels, -1, -3), dtype=np.float32)
    values /= 255
    values -= np.array(steps.mean, dtype=np.float32)[:, None, None]
    values /= np.array(steps.std, dtype=np.float32)[:, None, None]
    return values


def _margin(length: int, size: int) -> int:
    """Return the offset of a centre crop. It is negative where the image is too short and is padded with black."""
    return round((length - size) / 2) if length >= size else -((size - length) // 2)


def resampling(steps: Preprocessing) -> Image.Resampling:
    """Return Pillow's filter for the interpolation."""
    return Image.Resampling[steps.interpolation.upper()]
