from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import saved

import archfront
from archfront import InputError
from archfront.common.messages import collected_notices
from archfront.datasets.sources import load_data
from archfront.datasets.survey import check_pixels, class_counts, file_splits

PETS = ("cat", "dog")


def fill(folder, count=5, suffix=".png"):
    folder = Path("set", folder)
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(bytes(folder)))
    for number in range(count):
        Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(folder / f"{number}{suffix}")


def fill_pets(folder="", count=5):
    for pet in PETS:
        fill(Path(folder, pet), count)


def sizes(source="set"):
    data = load_data(source)
    assert data.classes == list(PETS)
    return {split: len(images) for split, images in data.splits.items()}


def warned(*words):
    return any(all(word in warning for word in words) for warning in load_data("set").warnings)


def labels(name, header, row, count=10):
    saved(f"set/{name}", "\n".join([header, *(row.format(n=n, pet=PETS[n % 2], odd=n % 2) for n in range(count))]))


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("Train", "TEST"),
        ("training", "validation"),
        ("training_set", "test_set"),
        ("train2017", "val2017"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("TrainImages", "testing"),
        ("trainset", "dev"),
        ("download/pets/train", "download/pets/valid"),
        ("train_test/train", "train_test/test"),
    ],
)
def test_two_splits(train, test):
    fill_pets(train)
    fill_pets(test, 2)
    assert sizes() == {"train": 10, "test": 4}
    assert all(Path("set", file).exists() for file in file_splits(load_data("set"))["file"])


def test_with_three_splits_a_search_chooses_on_validation():
    for split, count in (("train", 5), ("valid", 3), ("test", 2)):
        fill_pets(split, count)
    data = load_data("set")
    assert data.search_split == (data.train, data.validation)
    assert class_counts(data) == {"class": ["cat", "dog"], "train": [5, 5], "validation": [3, 3], "test": [2, 2]}
    files = file_splits(data)
    assert [(column, files[column][10]) for column in ("file", "class", "split")] == [
        ("file", "valid/cat/0.png"),
        ("class", "cat"),
        ("split", "validation"),
    ]
    assert data.warnings == ()


@pytest.mark.parametrize("flat", ["test", "test/unknown", "test/test"])
def test_an_unlabelled_test_split_is_named_and_left_out(flat):
    fill_pets("train")
    fill(flat)
    assert sizes() == {"train": 8, "test": 2}
    fill_pets("val", 3)
    assert sizes() == {"train": 10, "test": 6}
    assert warned("set/test", "not in class folders")


@pytest.mark.parametrize(
    "folders",
    [("bus", "train"), ("bus", "car", "train/steam"), ("bullet_train", "train"), ("flask", "test_tube", "train")],
)
def test_a_class_may_be_named_like_a_split(folders):
    for folder in folders:
        fill(folder)
    assert load_data("set").classes == [folder.split("/")[0] for folder in folders]


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (("train", "test"), "no class folders"),
        (("cat",), "one class"),
        (("train/cat", "train/dog", "test/cat", "test/fox"), "'fox', which the training split lacks"),
        (("train/cat", "train/dog", "test1/cat", "test2/cat"), "could each be the test split"),
    ],
)
def test_layouts_that_are_refused(folders, message):
    for folder in folders:
        fill(folder)
    with pytest.raises(InputError, match=message):
        load_data("set")


def test_clutter_is_no_class_and_what_cannot_be_read_is_named():
    fill_pets()
    for clutter in ("@eaDir", "cat/@eaDir", "__MACOSX/cat", ".ipynb_checkpoints", "dog/.ipynb_checkpoints"):
        fill(clutter)
    fill("empty", 0)
    fill("phone", 0)
    Path("set/phone/a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(20))
    for name, text in (("nothing.jpg", ""), ("page.jpg", "<html>"), ("raw.cr2", "x")):
        saved(f"set/cat/{name}", text)
    for suffix in (".jpg", ".png", ".webp"):
        fill(".whole", 1, suffix)
        Path(f"set/dog/cut{suffix}").write_bytes(Path(f"set/.whole/0{suffix}").read_bytes()[:-40])
    assert sizes() == {"train": 8, "test": 2}
    named = ["set/empty", "phone", "a.heic", "nothing.jpg", "page.jpg", "raw.cr2", "cut.jpg", "cut.png", "cut.webp"]
    warnings = load_data("set").warnings
    assert len(warnings) == len(named)
    assert all(any(warning.endswith(name) for warning in warnings) for name in named)


def test_a_photo_with_a_trailer_is_whole():
    fill_pets()
    fill("cat", 1, ".jpg")
    Path("set/cat/0.jpg").write_bytes(Path("set/cat/0.jpg").read_bytes() + bytes(30_000))
    assert len(load_data("set").unsplit) == 11


def test_logged_warnings_are_bounded():
    fill_pets()
    for number in range(300):
        saved(f"set/cat/{number}.jpg", "")
    with collected_notices() as notices:
        assert len(load_data("set").warnings) == 300
        load_data("set", quiet=True)
    (notice,) = notices
    assert "cat/0.jpg" in notice and notice.endswith("and 295 more")


def test_links_are_followed_and_loops_are_not():
    fill_pets(".store")
    Path("set/cat").symlink_to(".store/cat")
    Path("set/dog").mkdir()
    for name, target in (("more", "../.store/dog"), ("up", ".."), ("far", "../.."), ("gone", "x"), ("self", "self")):
        Path("set/dog", name).symlink_to(target)
    assert len(load_data("set").unsplit) == 10
    assert warned("dog/up", "above") and warned("dog/far", "above") and warned("dog/gone") and warned("dog/self")


def test_copies_across_splits_are_named():
    fill_pets("train")
    fill_pets("test")
    Path("set/test/cat/copy.png").write_bytes(Path("set/train/cat/1.png").read_bytes())
    (warning,) = load_data("set").warnings
    assert warning.endswith("train/cat/1.png = test/cat/copy.png")


def test_copies_stay_together_in_a_folder_without_splits():
    fill_pets()
    for number in range(5):
        Path(f"set/cat/{number}.png").write_bytes(Path("set/cat/0.png").read_bytes())
    files = archfront.data("set", files=True)
    assert len(files[files.file.str.fullmatch(r"cat/[0-4]\.png")].groupby(["split", "group"])) == 1


def test_check_pixels_names_what_loading_did_not_decode(monkeypatch):
    monkeypatch.setattr("archfront.datasets.sources.MOST_CHECKED", 0)
    fill_pets()
    fill("cat", 1, ".bmp")
    assert check_pixels(load_data("set")) == []
    Path("set/cat/0.bmp").write_bytes(Path("set/cat/0.bmp").read_bytes()[:200])
    # Whichever seed makes it a training image.
    (message,) = {each for seed in range(3) for each in check_pixels(load_data("set", seed))}
    assert "0.bmp" in message.subject


@pytest.mark.parametrize(
    ("folder", "header", "row"),
    [
        ("", "file,label", "{n}.png,{pet}"),
        ("images", "id;breed", "{n};{pet}"),
        ("images", ",Image Name,width,Class", "{n},{n}.png,16,{pet}"),
        ("images", "path,animal", "C:\\pets\\images\\{n}.png,{pet}"),
        ("images", "", "./images/{n}.png,{pet}"),
    ],
)
def test_a_table_of_labels(folder, header, row):
    fill(folder, 10)
    labels("labels.csv", header, row)
    for source in ("set", "set/labels.csv"):
        files = file_splits(load_data(source))
        assert dict(zip(files["file"], files["class"], strict=True)) == {
            Path(folder, f"{n}.png").as_posix(): PETS[n % 2] for n in range(10)
        }


def test_a_split_column():
    fill("", 10)
    rows = [f"{n}.png,{PETS[n % 2]},{split}" for n, split in enumerate(["train"] * 5 + ["val"] * 3 + ["Test"] * 2)]
    saved("set/labels.csv", "\n".join(["file,label,split", *rows]))
    assert sizes() == {"train": 5, "validation": 3, "test": 2}
    saved("set/labels.csv", "\n".join(["file,label,split", *rows, "0.png,cat,later"]))
    with pytest.raises(InputError, match=r"line 12.*'later' is not train"):
        load_data("set")


def test_roboflow_tables():
    for split, count in (("train", 6), ("valid", 4), ("test", 2)):
        fill(split, count)
        rows = [f"{n}.png, {1 - n % 2}, {n % 2}" for n in range(count)]
        saved(f"set/{split}/_classes.csv", "\n".join(["filename, cat, dog", *rows]))
    assert sizes() == {"train": 6, "validation": 4, "test": 2}


def test_a_competition_has_no_test_labels():
    fill("train_images", 10)
    fill("test_images", 10)
    labels("train.csv", "id,label", "{n},{odd}")
    labels("test.csv", "id", "{n}")
    labels("sample_submission.csv", "id,label", "{n},0")
    data = load_data("set")
    assert (data.classes, data.unsplit.names()) == (["0", "1"], [f"train_images/{n}.png" for n in range(10)])
    assert warned("test_images/0.png")


def test_faulty_rows_are_named():
    fill("images", 12)
    labels("labels.csv", "file,label", "{n}.png,{pet}")
    saved("set/labels.csv", Path("set/labels.csv").read_text() + "\nlost.png,cat\n0.png,dog\n10.png,")
    assert len(load_data("set").unsplit) == 9
    assert warned("lost.png", "no such image") and warned("/0.png", "several classes")
    assert warned("/10.png") and warned("/11.png")


def test_a_table_of_predictions_does_not_replace_class_folders():
    fill_pets()
    labels("predictions.csv", "file,class,probability", "cat/{n}.png,{pet},0.5", 5)
    assert class_counts(load_data("set"))["train"] == [4, 4]
