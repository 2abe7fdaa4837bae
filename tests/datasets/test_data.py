import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import saved, write_images

from archfront import InputError
from archfront.common.cache import cache_folder
from archfront.common.files import write_file
from archfront.datasets.sources import load_data
from archfront.migrations.images import reader_for

DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def test_a_plain_folder_is_split_by_seed_and_class(colours):
    data = load_data(str(colours))
    assert data.classes == ["blue", "green", "red"]
    assert np.bincount(data.test.labels).tolist() == [12, 12, 12]
    learned, held_out = data.search_split
    assert len({*learned.sources, *held_out.sources, *data.test.sources}) == len(learned) + len(held_out) + 36 == 180
    assert (
        list(data.test.sources)
        == list(load_data(str(colours)).test.sources)
        != list(load_data(str(colours), 1).test.sources)
    )


def test_the_shuffled_rule_scores_val_before_test():
    for part, count in (("train", 5), ("val", 2), ("test", 3)):
        write_images(Path("set", part), "ab", count, seed=count)
    assert len(load_data("set", read=reader_for("shuffled")).test) == 4
    shutil.rmtree("set/val")
    assert len(load_data("set", read=reader_for("shuffled")).test) == 6


def test_wordnet_ids_keep_their_imagenet_indexes():
    data = load_data(str(write_images(Path("set/val"), ["n01443537", "n03028079"], 2).parent))
    assert (len(data.classes), sorted(data.unsplit.labels)) == (1000, [1, 1, 497, 497])
    with pytest.raises(InputError, match="no train/ folder"):
        _ = data.train


def test_grey_cmyk_and_stray_files_are_ordinary():
    folder = write_images(Path("set"), "ab", 3)
    Image.new("L", (20, 30), 128).save("set/a/grey.JPG", "JPEG")
    Image.new("CMYK", (30, 20), (127, 127, 127, 0)).save("set/a/print.jpeg")
    Image.new("I;16", (9, 9), 32768).save("set/a/deep.png")
    for stray in ("notes.txt", "a/Thumbs.db", "a/._0.png"):
        saved(folder / stray, "x")
    images = load_data("set").unsplit
    assert len(images) == 9
    assert [np.asarray(images.open(row)).mean() for row in (3, 4, 5)] == pytest.approx([128] * 3, abs=2)


def test_a_broken_image_is_named_and_skipped(cli):
    write_images(Path("set/train"), "ab", 4)
    broken = next(write_images(Path("set/val"), "ab", 2, seed=1).rglob("*.png"))
    broken.write_bytes(broken.read_bytes()[:200] + broken.read_bytes()[-12:])
    arch = saved("a.txt", "(0, 0, 0, 0, 0, 0)")
    assert str(broken) in (scored := cli("evaluate --data set --epochs 1 --resolution 8", arch)).err
    assert scored.table.images[0] == 3


def test_a_flat_val_is_refused_with_the_fix():
    write_images(Path("set"), ["val"], 2)
    with pytest.raises(InputError, match="Move each image into a folder"):
        load_data("set")


def test_a_folder_loads_without_torch(colours):
    code = "import sys, archfront.datasets.sources as s; s.load_data(sys.argv[1]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, colours], check=True)


@pytest.mark.skipif(not DEBIAN_FASHION_MNIST.exists(), reason="Debian's dataset-fashion-mnist is not installed")
def test_fashion_mnist():
    for archive in DEBIAN_FASHION_MNIST.glob("*.gz"):
        write_file(cache_folder() / "datasets/FashionMNIST/raw" / archive.stem, gzip.decompress(archive.read_bytes()))
    data = load_data("fashion-mnist")
    assert (len(data.train), len(data.test), data.classes[9], data.image_size) == (60_000, 10_000, "Ankle boot", 28)
