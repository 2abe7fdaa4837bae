"""Open image files, and say what is wrong with broken ones."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from archfront.common.errors import InputError
from archfront.datasets.pixels import Levels, decoded

HEIF_SUFFIXES = (".heic", ".heif", ".hif")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".mpo", ".jp2", ".png", ".apng", ".webp", ".avif", ".gif"),
    *(".bmp", ".tga", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", *HEIF_SUFFIXES),
)

_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error, Image.DecompressionBombError)


class BrokenImageError(InputError):
    """An image file cannot be read or decoded."""

    reason = ""
    """The cause without the file's name."""


def open_image(path: str | Path, levels: Levels = None) -> Image.Image:
    """Decode an image file as upright 8-bit RGB."""
    with opened(path) as image:
        return decoded(image, levels)


def decoding_error(path: str) -> str | None:
    """Return why a file's pixels cannot be decoded, or None if they can."""
    try:
        with opened(path) as image:
            image.draft(None, (1, 1))
            image.load()
    except BrokenImageError as error:
        return error.reason
    return None


@contextmanager
def opened(path: str | Path) -> Iterator[Image.Image]:
    """Open an image, reading only its header. Any failure while it is open becomes a `BrokenImageError`."""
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


def _reason(path: str | Path, error: Exception) -> str:
    if not isinstance(error, UnidentifiedImageError):
        return getattr(error, "strerror", None) or str(error).partition(" (")[0]
    if str(path).lower().endswith(HEIF_SUFFIXES) and not _register_heif():
        return "HEIC needs a plug-in: pip install pillow-heif"
    return "not in an image format that Pillow reads"


@cache
def _register_heif() -> bool:
    """Register the optional HEIF plug-in with Pillow, and tell whether it is installed."""
    if find_spec("pillow_heif") is None:
        return False
    import_module("pillow_heif").register_heif_opener()
    return True
