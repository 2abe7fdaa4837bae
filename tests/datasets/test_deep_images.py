"""Images of over 8 bits are scaled by the range that their set uses."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from archfront.datasets.sources import load_data

RAMP = np.arange(256).reshape(16, 16)


def save_colour_png(values, path):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in np.stack([values] * 3, axis=-1))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0))
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b""))


def decoded_set(values_of, suffix=".png", save=lambda values, path: Image.fromarray(values).save(path)):
    """Twelve different images, of which the second six are of the second class."""
    for number in range(12):
        Path("set", "ab"[number // 6]).mkdir(parents=True, exist_ok=True)
        save(values_of(np.roll(RAMP, number), number), f"set/{'ab'[number // 6]}/{number}{suffix}")
    images = load_data("set").train
    return np.stack([np.asarray(images.open(row))[..., 0] for row in range(len(images))]).astype(int), images.labels


@pytest.mark.parametrize(
    "case",
    [
        (lambda ramp, _: (ramp + 29952).astype(np.uint16),),
        (lambda ramp, _: (ramp * 16).astype(np.uint16),),
        (lambda ramp, _: (ramp / 25 + 293).astype(np.float32), ".tif"),
        (lambda ramp, _: ramp + 29900, ".png", save_colour_png),
        (lambda ramp, number: (ramp + 5000 * number).astype(np.uint16),),
    ],
    ids=["raw counts", "12 bits", "kelvin", "colour", "drifting"],
)
def test_a_narrow_range_fills_all_the_greys(case):
    greys, _ = decoded_set(*case)
    assert abs(np.sort(greys.reshape(len(greys), -1)) - np.arange(256)).max() <= 1


def test_brightness_still_tells_classes_apart():
    greys, labels = decoded_set(lambda ramp, number: (ramp + 30000 + 256 * (number // 6)).astype(np.uint16))
    assert greys[labels == 0].max() <= 128 <= greys[labels == 1].min()


def test_a_full_range_is_read_as_it_is():
    greys, _ = decoded_set(lambda ramp, _: ((ramp.clip(20, 220)) * 257).astype(np.uint16))
    assert (greys.min(), greys.max()) == (20, 220)
