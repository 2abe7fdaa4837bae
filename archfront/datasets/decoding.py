"""The one decoder: any image as upright 8-bit RGB."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from archfront.common.errors import InputError

HEIF_SUFFIXES = (".heic", ".heif", ".hif")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".mpo", ".jp2", ".png", ".apng", ".webp", ".avif", ".gif"),
    *(".bmp", ".tga", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", *HEIF_SUFFIXES),
)
DRAFT_SIDE = 512
"""A JPEG is decoded at a half, a quarter or an eighth of its size if both sides stay at least this long."""

_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error, Image.DecompressionBombError)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class BrokenImageError(InputError):
    reason = ""
    """The cause without the file's name."""


def open_image(path: str | Path) -> Image.Image:
    with opened(path) as image:
        image.draft(None, (DRAFT_SIDE, DRAFT_SIDE))
        return upright_rgb(image)


@contextmanager
def opened(path: str | Path) -> Iterator[Image.Image]:
    """The image with only its header read. Whatever goes wrong with it is a `BrokenImageError`."""
    _register_heif()
    try:
        with warnings.catch_warnings():
            # Pillow warns of faulty metadata and of large photos, neither of which harms the pixels.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            with Image.open(path) as image:
                yield image
    except _PILLOW_ERRORS as error:
        reason = _reason(path, error)
        broken = BrokenImageError(f"the image {path} is broken ({reason}); mend it or remove it")
        broken.reason = reason
        raise broken from error


def upright_rgb(image: Image.Image) -> Image.Image:
    """Turned as its EXIF says, scaled to 8 bits, and laid over white where it is transparent."""
    # Loading comes first because it turns a TIFF and drops its tag.
    image.load()
    turn = _turn(image)
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(_eight_bits(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    # A turned image must not keep the tag that would turn it again.
    image.info = {}
    return image if turn is None else image.transpose(turn)


def _turn(image: Image.Image) -> Image.Transpose | None:
    # ImageOps.exif_transpose also rewrites the other tags, and so fails on photos with one faulty tag.
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except _PILLOW_ERRORS:
        return None


def _eight_bits(image: Image.Image) -> NDArray[np.uint8]:
    """Pillow's own conversion clips deep grey to white."""
    values = np.asarray(image)
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        is_clear = values == image.info.get("transparency", -1)
        return np.where(is_clear, 255, values >> 8).astype(np.uint8)
    # Floats and 32-bit integers declare no range, so take the first usual one that fits, give or take overshoot.
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    low, high = values.min(), values.max()
    tops = (1, 255, 65535) if image.mode == "F" else (255, 65535)
    black, white = next(((0, top) for top in tops if low >= -0.25 * high and high <= 1.25 * top), (low, high))
    return np.rint(255 * np.clip((values - black) / (white - black or 1), 0, 1)).astype(np.uint8)


def _reason(path: str | Path, error: Exception) -> str:
    if not isinstance(error, UnidentifiedImageError):
        return getattr(error, "strerror", None) or str(error).partition(" (")[0]
    if str(path).lower().endswith(HEIF_SUFFIXES) and not _register_heif():
        return "HEIC needs a plug-in: pip install pillow-heif"
    return "not in an image format that Pillow reads"


@cache
def _register_heif() -> bool:
    """Whether the optional plug-in is installed."""
    if find_spec("pillow_heif") is None:
        return False
    import_module("pillow_heif").register_heif_opener()
    return True
