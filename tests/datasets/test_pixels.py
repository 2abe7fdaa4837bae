import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps
from timm.data import create_transform

from archfront.datasets.decoding import open_image
from archfront.datasets.images import Data, Images
from archfront.datasets.pixels import upright_rgb
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised
from archfront.migrations.images import Version1Data
from archfront.training.batches import scoring_transform, training_transform
from archfront.training.recipes import Recipe

RAMP = (np.arange(60)[None, :] * 3 + np.arange(40)[:, None]).astype(np.uint8)
WIDE = RAMP.astype(np.uint16) * 257


def reread(image, name, **options):
    image.save(name, **options)
    return np.asarray(open_image(name)).astype(int)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a.png", WIDE),
        ("a.pgm", WIDE),
        ("a.tif", WIDE.astype(">u2")),
        ("a.tif", WIDE.astype(np.int32)),
        ("a.tif", RAMP.astype(np.int32)),
        ("a.tif", RAMP.astype(np.float32)),
        ("a.tif", RAMP.astype(np.float32) / 255),
    ],
)
def test_deep_images_are_scaled(name, values):
    assert (reread(Image.fromarray(values), name) == RAMP[..., None]).all()


def test_signed_floats_are_stretched():
    values = np.array([[-1000, np.nan, 3000]], dtype=np.float32)
    assert reread(Image.fromarray(values), "a.tif")[0, :, 0].tolist() == [0, 64, 255]


@pytest.mark.parametrize("name", ["a.jfif", "a.png", "a.webp", "a.avif", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_an_image_once(name, orientation):
    image = Image.fromarray(RAMP).convert("RGB")
    exif = image.getexif()
    exif[0x0112] = orientation
    expected = np.asarray(ImageOps.exif_transpose(image))
    assert abs(reread(image, name, exif=exif.tobytes(), quality=95) - expected).mean() < 2
    assert np.array_equal(upright_rgb(open_image(name)), open_image(name))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
@pytest.mark.parametrize("exif", [b"Exif\0\0rubbish!", b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12", b"Exif\0\0II*\0"])
def test_corrupt_exif_is_harmless(name, exif):
    assert reread(Image.fromarray(RAMP), name, exif=exif).shape == (40, 60, 3)


def test_what_is_transparent_is_white():
    assert (reread(Image.new("RGBA", (2, 2), (9, 80, 9, 0)), "a.png") == 255).all()
    assert (reread(Image.new("LA", (2, 2), (0, 128)), "a.png") == 127).all()
    assert (reread(Image.new("I;16", (2, 2), 300), "a.png", transparency=300) == 255).all()
    palette = Image.new("P", (2, 1))
    palette.putpalette([0, 0, 0, 200, 0, 0])
    palette.putpixel((1, 0), 1)
    for name in ("a.png", "a.gif"):
        assert reread(palette, name, transparency=0).tolist() == [[[255, 255, 255], [200, 0, 0]]]


def test_only_large_photos_are_decoded_smaller():
    assert reread(Image.new("RGB", (4032, 3024)), "a.jpg").shape == (756, 1008, 3)
    assert reread(Image.new("RGB", (1500, 1000)), "a.jpg").shape == (1000, 1500, 3)


@pytest.mark.parametrize(("size", "resize"), [(32, 32), (64, 73), (224, 256), (33, 30)])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_scoring_is_timms_to_the_bit(size, resize, interpolation):
    steps = Preprocessing(size=size, resize=resize, interpolation=interpolation)
    timms = create_transform(size, interpolation=interpolation, crop_pct=size / (resize + 0.5))
    ours = pickle.loads(pickle.dumps(scoring_transform(steps)))
    rng = np.random.default_rng(0)
    for height, width in [(resize, resize), (resize, resize + 1), *rng.integers(8, 400, size=(20, 2))]:
        image = Image.fromarray(rng.integers(256, size=(height, width, 3), dtype=np.uint8))
        assert ours(image).equal(timms(image))
    assert np.array_equal(normalised(np.stack([fitted(image, steps)] * 2), steps)[1], timms(image))


def test_a_released_record_keeps_its_meaning():
    record = {"size": 32, "resize": 32, "interpolation": "bilinear", "mean": [0.5] * 3, "std": [0.5] * 3}
    assert (
        Preprocessing(**record).description
        == "Convert to RGB, resize the shorter side, crop the centre, scale to [0, 1] and normalise."
    )


def test_small_long_images_are_used_whole():
    pixels = np.zeros((1, 16, 64, 3), dtype=np.uint8)
    pixels[:, :, :12] = pixels[:, :, -12:] = 255
    images = Images(pixels, np.array([0]))
    steps = Data("long", ["a"], images, images, 0).preprocessing(32)
    assert fitted(images.open(0), steps)[0, [0, 16, -1], 0].tolist() == [255, 0, 255]
    assert training_transform(steps, Recipe(smallest_crop=0.9), {"crop"})(images.open(0)).max() > 0
    assert Version1Data("long", ["a"], images, images, 0).preprocessing(32).fit == "crop"
