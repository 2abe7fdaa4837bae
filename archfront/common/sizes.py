"""The size of an input image: a square's side, or a height and a width."""

import re
from math import prod, sqrt

from archfront.common.errors import InputError, excerpt

ImageSize = int | tuple[int, int]


def sides(size: ImageSize) -> tuple[int, int]:
    """Return the height and the width."""
    return size if isinstance(size, tuple) else (size, size)


def image_size(height: int, width: int) -> ImageSize:
    """Return one number for a square, and otherwise the pair."""
    return height if height == width else (height, width)


def mean_side(size: ImageSize) -> int:
    """Return the side of the square that has the same number of pixels."""
    return round(sqrt(prod(sides(size))))


def square_side(size: ImageSize, what: str) -> int:
    """Return the side of a square size. For any other, raise an InputError that names `what`."""
    if isinstance(size, tuple):
        raise InputError(f"{what} takes square images, not {size_text(size)}")
    return size


def size_text(size: ImageSize) -> str:
    """Format an image size as `224` or `160x224`."""
    return "x".join(map(str, size)) if isinstance(size, tuple) else str(size)


def read_size(value: object) -> ImageSize:
    """Parse an image size from `224`, `96x128` or a pair."""
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"\s*([-+]?\d{1,9})(?:\.0*)?\s*(?:[xX×]\s*(\d{1,9})\s*)?", text)
    if not match:
        raise InputError(f"{excerpt(text)} is not a whole number of pixels, nor a height and a width such as 96x128")
    return image_size(int(match[1]), int(match[2] or match[1]))
