"""A winner is scored on every image that it has not seen, and on no other."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import read, saved, write_images

import archfront
from archfront import InputError

CLASSES = ["red", "green", "blue"]
SEARCH = {"space": "timm:test_efficientnet", "resolution": 64, "objectives": "top1,macs", "budget": 3, "winners": 1}
MODEL = "run/winners/winner-1.onnx"


@pytest.fixture(scope="module")
def searched(tmp_path_factory, tiny_checkpoint):
    """Its folder of photos is gone. A copy lies beside it, as `kept`."""
    folder = tmp_path_factory.mktemp("searched")
    write_images(folder / "photos", CLASSES, 10)
    archfront.search(**SEARCH, epochs=0, weights=tiny_checkpoint, data=folder / "photos", out=folder / "run")
    (folder / "photos").rename(folder / "kept")
    return folder


@pytest.fixture
def photos(searched):
    shutil.copytree(searched / "run", "run")
    return Path(shutil.copytree(searched / "kept", "moved"))


def scored_files():
    return sorted(archfront.data("moved", files=True).query("split == 'test'").file)


def test_renamed_training_images_are_never_scored(photos):
    # Only the true test images get wrong labels, so any other image raises the score.
    tested = scored_files()
    for number, file in enumerate(sorted(photos.rglob("*.png"))):
        name = CLASSES[CLASSES.index(file.parent.name) - (file.relative_to(photos).as_posix() in tested)]
        Path("renamed", name).mkdir(parents=True, exist_ok=True)
        file.rename(f"renamed/{name}/photo {7 * number}.png")
    for target in (MODEL, "run"):
        table = archfront.evaluate(target, data="renamed")
        assert (table.top1[0], table.images[0]) == (0, len(tested))
    assert archfront.train("run", data="renamed", epochs=1).images[0] == len(tested)


@pytest.mark.parametrize("classes", [CLASSES, CLASSES[:2], CLASSES[:1]])
def test_a_new_folder_is_scored_whole(photos, classes):
    write_images(Path("new"), classes, 2, seed=5)
    saved("new/README.txt", "Photos from Tuesday.")
    for target in (MODEL, "run"):
        assert archfront.evaluate(target, data="new")[["top1", "images"]].values.tolist() == [[100, 2 * len(classes)]]


def test_a_folder_with_a_test_split_is_scored_on_that_and_an_unknown_class_is_named(photos):
    for split, count in (("train", 4), ("test", 3)):
        write_images(Path("own", split), CLASSES, count, seed=count)
    assert archfront.evaluate(MODEL, data="own").images[0] == 9
    with pytest.raises(InputError, match="class 'pink'"):
        archfront.evaluate(MODEL, data=write_images(Path("other"), ["red", "pink"], 2, seed=1))


@pytest.mark.slow
def test_a_moved_folder_is_found_again(photos, cli):
    assert "--data" in cli("resume run --budget 5", status=2).err
    assert (
        "does not hold the images"
        in cli("resume run --data", write_images(Path("other"), CLASSES, 10, seed=1), status=2).err
    )
    cli("resume run --budget 5 --data moved")
    assert len(read("run/trials.csv")) == 5
    assert "unpruned model" in cli("report run").err
    assert cli("evaluate run").table.images[0] == 6


@pytest.mark.slow
def test_another_command_remembers_where_the_folder_went(photos, cli):
    cli("evaluate run --data moved")
    assert "unpruned model" in cli("resume run --budget 4").err


def test_a_copy_of_a_training_image_is_no_test_image():
    for split in ("train", "test"):
        write_images(Path("set", split), CLASSES, 3, seed=len(split))
    shutil.copy("set/train/red/0.png", "set/test/red/copy.png")
    assert archfront.data("set").test.tolist() == [3, 3, 3]


def test_images_that_differ_only_in_the_middle_are_not_copies():
    for number in range(20):
        pixels = np.zeros((200, 200), dtype=np.uint8)
        pixels[50, number] = 255
        Path("set", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"set/{'ab'[number % 2]}/{number // 2}.bmp")
    assert archfront.data("set").test.tolist() == [2, 2]


def test_predictions_are_never_labels(photos, cli):
    Path("flat").mkdir()
    for file in write_images(Path("new"), CLASSES, 5, seed=2).rglob("*.png"):
        file.rename(f"flat/{file.parent.name}-{file.name}")
    saved("flat/out.csv", cli("predict", MODEL, "flat").out)
    assert "a model's answers" in cli("evaluate", MODEL, "--data flat", status=2).err
    # The true labels call every blue photo red.
    rows = [f"{file.name},{file.name.partition('-')[0].replace('blue', 'red')}" for file in Path("flat").glob("*.png")]
    saved("flat/labels.csv", "\n".join(["file,label", *rows]))
    table = cli("evaluate", MODEL, "--data flat").table
    assert (round(table.top1[0]), table.images[0]) == (67, 15)
    saved("flat/second.csv", "\n".join(["file,label", *rows]).replace(",green", ",red"))
    assert "different classes" in cli("evaluate", MODEL, "--data flat", status=2).err


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.slow
def test_a_damaged_jpeg_is_skipped_and_may_be_removed(cli, tiny_checkpoint, split):
    for each in ("train", "test"):
        write_images(Path("set", each), CLASSES, 4, seed=len(each))
    Image.open("set/train/red/0.png").resize((96, 96)).save(damaged := Path("set", split, "red/damaged.jpg"))
    damaged.write_bytes((content := damaged.read_bytes())[:200] + bytes(420) + content[620:])
    flags = "--space timm:test_efficientnet --resolution 64 --objectives top1,macs --budget 2 --winners 1 --epochs 0"
    assert "damaged.jpg" in cli("search --data set --out run", flags, "--weights", tiny_checkpoint).err
    damaged.unlink()
    assert "on 12 test images" in cli("resume run --budget 3").err


def test_a_damaged_image_in_a_huge_training_set_is_skipped(monkeypatch, capsys):
    from archfront.datasets import sources

    monkeypatch.setattr(sources, "MOST_CHECKED", 2)
    training = sources.load_data(write_images(Path("set"), CLASSES, 5)).train
    Path(training.sources[0]).write_bytes(b"damaged")
    assert np.array_equal(training.open(0), training.open(1))
    assert training.sources[0] in capsys.readouterr().err


def test_export_names_only_its_own_flags_when_the_classes_differ(photos, cli):
    write_images(Path("other"), ["cat", "dog"], 5, seed=3)
    assert "--weights" not in cli("export run --format onnx --data other", status=2).err
