"""Repeated shots of one object stay in one split."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from support import saved, write_images

import archfront
from archfront import InputError
from archfront.datasets.history import History
from archfront.datasets.reading import Reading
from archfront.datasets.sources import load_data, load_test_data
from archfront.datasets.splitting import draw_holdout, draw_test_set, fold_numbers
from archfront.winners import trained


def write_shots(folder, objects, shots, place=lambda number, shot: ""):
    """Each object is a random picture, and its shots are shifted, dimmed, turned and mirrored."""
    rng = np.random.default_rng(0)
    for number in range(objects):
        picture = Image.fromarray(rng.integers(255, size=(6, 6, 3), dtype=np.uint8)).resize((136, 136), Image.BICUBIC)
        for shot in range(shots):
            x, y = rng.integers(8, size=2)
            image = ImageEnhance.Brightness(picture.crop((x, y, x + 128, y + 128))).enhance(rng.uniform(0.85, 1))
            image = (ImageOps.mirror(image) if shot % 2 else image).rotate(90 * (shot // 2))
            file = Path(folder, place(number, shot), "ab"[number % 2], f"part{number}_{shot}.jpg")
            file.parent.mkdir(parents=True, exist_ok=True)
            image.save(file)
    return folder


def parts_in(images):
    return {name.rpartition("part")[2].partition("_")[0] for name in images.names()}


@pytest.mark.parametrize(("objects", "shots"), [(24, 5), (8, 32)])
def test_shots_of_one_object_are_found_and_kept_together(objects, shots):
    files = archfront.data(write_shots("set", objects, shots), files=True)
    by_part = files.groupby(files.file.str.extract(r"part(\d+)")[0])
    assert files.group.nunique() == objects
    assert set(by_part.group.nunique()) == set(by_part.split.nunique()) == {1}
    data = load_data("set")
    assert data.test.effective_count == len(parts_in(data.test))
    assert not set.intersection(*map(parts_in, data.search_split))


@pytest.mark.parametrize(("others", "is_joined"), [(12, True), (0, False)])
def test_a_large_group_takes_in_its_lookalikes_of_another_class_unless_they_are_most_of_it(others, is_joined):
    write_shots("set", 12, 10)
    write_images(Path("set"), ["faulty"], others, size=64)
    for shot in range(2):
        Path(f"set/a/part0_{shot}.jpg").rename(f"set/faulty/part0_{shot}.jpg")
    files = archfront.data("set", files=True).set_index("file")
    assert (files.group["faulty/part0_0.jpg"] == files.group["a/part0_5.jpg"]) == is_joined
    assert files.group[files["class"] != "faulty"].nunique() == 12


def test_unrelated_images_are_split_as_they_are_without_groups():
    write_images(Path("set"), ["red", "green"], 30, size=64)
    assert load_data("set").test.names() == load_data("set", reading=Reading(group="none")).test.names()


def test_group_none_takes_each_image_for_its_own_object():
    data = load_data(write_shots("set", 24, 5), reading=Reading(group="none"))
    assert parts_in(data.test) <= parts_in(data.train)
    assert data.test.effective_count == len(data.test)


def test_a_pattern_or_a_column_names_the_objects():
    write_images(Path("set"), ["red", "green"], 40)
    by_pattern = archfront.data("set", group=r"(\d)\.png", files=True)
    assert by_pattern.group.nunique() == 10
    assert set(by_pattern.groupby("group").split.nunique()) == {1}
    rows = [f"{name}/{number}.png,{name},p{number % 10}" for name in ("red", "green") for number in range(40)]
    by_column = archfront.data(
        saved("set/t.csv", "\n".join(["file,label,patient", *rows])), group="patient", files=True
    )
    assert by_column.equals(by_pattern)


@pytest.mark.parametrize(
    ("group", "cause"), [("patient", "matches no file"), ("(", "nor a regular"), ("png", "too few")]
)
def test_a_group_that_cannot_be_used_is_named(group, cause):
    with pytest.raises(InputError, match=cause):
        archfront.data(write_images(Path("set"), ["red", "green"], 5), group=group)


def test_a_test_split_is_scored_on_its_new_objects():
    write_shots("set", 24, 4, lambda number, shot: "test" if number < 6 or (number < 10 and not shot) else "train")
    data = load_data("set")
    assert (parts_in(data.test), parts_in(data.repeats)) == (set("012345"), set("6789"))
    again = load_test_data("set", data.classes, History().after(data))
    assert (again.test.names(), again.repeats.names()) == (data.test.names(), data.repeats.names())


@pytest.mark.slow
def test_at_int8_the_repeats_are_scored_by_the_int8_file_too(tiny_checkpoint, monkeypatch):
    write_shots("set", 24, 4, lambda number, shot: "test" if number < 6 or (number < 10 and not shot) else "train")
    real = trained.file_accuracies
    monkeypatch.setattr(trained, "file_accuracies", lambda *given: [each._replace(top1=7) for each in real(*given)])
    search = {"space": "timm:test_efficientnet", "resolution": 64, "objectives": "top1,macs", "budget": 2, "winners": 1}
    run = archfront.search(**search, precision="int8", epochs=0, weights=tiny_checkpoint, data="set", out="run")
    assert run.winners.top1_with_repeats[0] == pytest.approx(7)


def test_a_test_split_with_no_new_objects_gets_some_from_training():
    data = load_data(write_shots("set", 24, 4, lambda number, shot: "train" if shot else "test"))
    assert len(data.test) + len(data.repeats) == 24
    assert len(data.test) >= 4
    assert not parts_in(data.test) & parts_in(data.train)


def test_the_sheet_has_a_row_for_each_group_and_replaces_no_file(cli):
    assert "48 images form 12 groups" in cli("data --sheet sheet.png", write_shots("set", 12, 4)).err
    assert Image.open("sheet.png").height == 12 * 134
    assert "sheet.png" in cli("data set --sheet sheet.png", status=2).err


@pytest.mark.parametrize("seed", range(10))
def test_no_draw_divides_an_object_or_leaves_a_class_without_training(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(30, size=100)
    labels, names = groups % 4, [f"{rng.random()}.jpg" for _ in groups]
    for drawn in (draw_test_set(names, labels, seed, groups), draw_holdout(names, labels, 0.2, seed, groups)):
        assert drawn.any()
        assert not set(groups[drawn]) & set(groups[~drawn])
        assert set(labels[~drawn]) == set(labels)
    assert len(set(zip(groups, fold_numbers(labels, groups, 5), strict=True))) == len(set(groups))


def test_a_photo_with_a_damaged_header_does_not_stop_the_grouping():
    write_images(Path("set"), ["red", "green"], 8, size=64)
    Image.open("set/red/0.png").save(damaged := Path("set/red/damaged.jpg"))
    damaged.write_bytes(damaged.read_bytes()[:3] + bytes(600) + damaged.read_bytes()[-2:])
    assert sum(map(len, load_data("set").splits.values())) == 16
