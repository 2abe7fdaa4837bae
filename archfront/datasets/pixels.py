"""Convert any image to upright 8-bit RGB. This code is copied into cards, so it uses only numpy and Pillow."""

import re
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image

Levels = tuple[float, float] | Literal["own"] | None
"""The values that are black and white in images of over 8 bits: these two, each image's extremes, or the usual."""
DRAFT_SIDE = 512
TURNS = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
TURNS |= {6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90"}


def decoded(image: Image.Image, levels: Levels = None) -> Image.Image:
    """Decode a file that was just opened. A large JPEG is read at a half, a quarter or an eighth of its size."""
    image.draft(None, (DRAFT_SIDE, DRAFT_SIDE))
    return upright_rgb(image, levels)


def upright_rgb(image: Image.Image, levels: Levels = None) -> Image.Image:
    """Turn an image as its EXIF says, scale it to 8 bits, and lay it over white where it is transparent."""
    values = deep_values(image) if levels or image.mode[0] in "IF" else None
    # Loading turns a TIFF and drops its tag.
    image.load()
    try:
        turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Faulty metadata does no harm to the pixels. ImageOps.exif_transpose would fail on it.
        turn = None
    if values is not None:
        image = _eight_bits(image, values, levels)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    # A turned image must not keep the tag that would turn it again.
    image.info = {}
    return image.transpose(Image.Transpose[turn]) if turn else image


def deep_values(image: Any) -> np.ndarray | None:
    """Return the values of an image of over 8 bits, which is not yet loaded."""
    if image.mode[0] in "IF":
        return np.nan_to_num(np.asarray(image, dtype=np.float64), posinf=0, neginf=0)
    if not (re.search("RGB.?;16", str(getattr(image, "tile", ""))) and image.filename):
        return None
    # Pillow keeps only the high bytes of colour. Read in the other byte order, they are the low ones.
    with Image.open(image.filename) as again:
        again.tile = [tile._replace(args=_swapped(tile.args)) for tile in again.tile]
        return (256.0 * np.asarray(image) + np.asarray(again))[..., :3]


def _swapped(mode: Any) -> Any:
    return mode[:-1] + "BL"[mode.endswith("B")] if isinstance(mode, str) else (_swapped(mode[0]), *mode[1:])


def _eight_bits(image: Image.Image, values: np.ndarray, levels: Levels) -> Image.Image:
    """Scale an image of over 8 bits to 8 bits. Pillow's own conversion would clip it to white."""
    low, high = values.min(), values.max()
    if levels is None and (image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM")):
        greys = values // 256
    else:
        # Floats and 32-bit integers declare no range, so take the first usual one that fits, give or take overshoot.
        tops = (1, 255, 65535) if image.mode == "F" else (255, 65535)
        usual = next(((0, top) for top in tops if low >= -0.25 * high and high <= 1.25 * top), (low, high))
        black, white = (low, high) if levels == "own" else levels or usual
        greys = np.rint(255 * np.clip((values - black) / (white - black or 1), 0, 1))
    clear = image.info.get("transparency", np.nan) if values.ndim == 2 else np.nan
    scaled = Image.fromarray(np.where(values == clear, 255, greys).astype(np.uint8))
    if image.mode == "RGBA":
        scaled.putalpha(image.getchannel("A"))
    return scaled
