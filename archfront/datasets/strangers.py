"""Images of no particular class, from which a network learns what a stranger to its classes looks like.

They are crops of scikit-image's sample photos, such crops on plain backgrounds, and random shapes.
"""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from archfront.datasets.images import Images

STRANGERS, SIDE = 320, 224
# These come with the package, and so need no download.
PHOTOS = (
    *("astronaut", "brick", "camera", "cell", "chelsea", "clock", "coffee", "coins", "colorwheel", "grass", "gravel"),
    *("hubble_deep_field", "immunohistochemistry", "logo", "moon", "page", "retina", "rocket", "text"),
)
SMALLEST_CROP, TURNED_SHARE = 0.25, 0.3


@cache
def stranger_images() -> Images:
    """Return the strangers, which are the same on every call. Of each five, three are crops."""
    from skimage import data

    samples = [data.stereo_motorcycle()[0], *(getattr(data, name)() for name in PHOTOS)]
    photos, rng = [Image.fromarray(sample).convert("RGB") for sample in samples], np.random.default_rng(0)
    pixels = np.empty((STRANGERS, SIDE, SIDE, 3), dtype=np.uint8)
    for row in range(STRANGERS):
        crop = _crop(photos[(row + row // len(photos)) % len(photos)], rng)
        image = crop if row % 5 < 3 else _on_plain_background(crop, rng) if row % 5 == 3 else _shapes(rng)
        pixels[row] = np.asarray(image)
    return Images(pixels, np.zeros(STRANGERS, dtype=np.int64))


def _crop(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    side = min(photo.size) * SMALLEST_CROP ** rng.random()
    left, top = rng.random(2) * (np.array(photo.size) - side)
    crop = photo.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
    return crop.rotate(90 * int(rng.integers(4))) if rng.random() < TURNED_SHARE else crop


def _on_plain_background(crop: Image.Image, rng: np.random.Generator) -> Image.Image:
    grey = rng.uniform(40, 255) * rng.uniform(0.85, 1, 3)
    image = Image.new("RGB", (SIDE, SIDE), tuple(grey.astype(int)))
    width, height = (SIDE * rng.uniform(0.25, 0.85, 2)).astype(int).tolist()
    mask = Image.new("L", (width, height))
    ImageDraw.Draw(mask).rounded_rectangle((0, 0, width, height), rng.uniform(0, 0.5) * min(width, height), 255)
    corner = int(rng.integers(SIDE - width)), int(rng.integers(SIDE - height))
    image.paste(crop.resize((width, height)), corner, mask)
    return image


def _shapes(rng: np.random.Generator) -> Image.Image:
    """Draw from one to 400 overlapping shapes in a few colours, and blur them."""
    palette, saturation = 255 * rng.random((rng.integers(2, 12), 3)), rng.random()
    palette = saturation * palette + (1 - saturation) * palette[:, :1]
    image = Image.new("RGB", (SIDE, SIDE), tuple(palette[0].astype(int)))
    draw = ImageDraw.Draw(image)
    for _ in range(int(400 ** rng.random())):
        colour = tuple((rng.choice(palette) * rng.uniform(0.6, 1.2)).clip(0, 255).astype(int))
        centre, radii = rng.uniform(0, SIDE, 2), SIDE * 0.02 * 20 ** rng.random(2)
        if (kind := rng.integers(3)) == 0:
            draw.polygon((centre + radii * rng.normal(size=(3, 2))).ravel().tolist(), colour)
        else:
            (draw.ellipse if kind == 1 else draw.rectangle)([*(centre - radii), *(centre + radii)], colour)
    return image.filter(ImageFilter.GaussianBlur(3 * rng.random() ** 2))
