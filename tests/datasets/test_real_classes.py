"""A folder gives its real classes, or a refusal that names the flag that settles them."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import saved

from archfront import InputError
from archfront.datasets.history import NO_HISTORY
from archfront.datasets.listings.layouts import list_images
from archfront.datasets.notes import Note, summaries
from archfront.datasets.reading import Reading
from archfront.datasets.sources import _listed, load_data, load_test_data
from archfront.migrations.images import reader_for
from archfront.migrations.runs import migrate_run

PETS = ["cat", "dog"]


def photos(*templates, count=4):
    """Write noise under `set`. A template is a folder, or a file's path with `{n}` in it."""
    for template in templates:
        for n in range(count):
            file = Path("set", template.format(n=n) if "{" in template else f"{template}/{n}.png")
            file.parent.mkdir(parents=True, exist_ok=True)
            rng = np.random.default_rng(list(bytes(file)))
            Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(file)


def masks(template, count=4):
    for n in range(count):
        (file := Path("set", template.format(n=n))).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.tri(16, k=n, dtype=np.uint8) * 255).save(file)


def table(header, row, name="labels.csv", count=12):
    lines = (row.format(n=n, pet=PETS[n % 2], size="SML"[n % 3], pair=n // 2) for n in range(count))
    Path("set", name).parent.mkdir(exist_ok=True)
    saved(f"set/{name}", "\n".join([header, *lines]))


def cells(title, values):
    photos("images", count=2 * len(values))
    saved("set/labels.csv", "\n".join([f"file,{title}", *(f'{n}.png,"{each}"' for n, each in enumerate(values * 2))]))


def listed(source="set", **reading):
    return list_images(Path(source).absolute(), Reading(**reading))


def found(source="set", **reading):
    listing = listed(source, **reading)
    return sorted(listing.classes), len(listing.files)


def refusal(source="set", **reading):
    with pytest.raises(InputError) as raised:
        load_data(source, reading=Reading(**reading))
    return str(raised.value)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{pet}/Imgs/{n}.jpg", "{pet}/Imgs/{n}.png"),
        ("{pet}/{n}.png", "{pet}/{n}.bmp"),
        ("{pet}/scan ({n}).png", "{pet}/scan ({n})_mask.png"),
        ("{pet}/{n}.jpg", "{pet}/mask_{n}.png"),
        ("{pet}/images/{n}.png", "{pet}/masks/{n}.png"),
        ("images/{pet}/{n}.jpg", "ground_truth/{pet}/{n}_mask.png"),
    ],
)
def test_masks_are_left_out(photo, mask):
    for pet in PETS:
        photos(photo.replace("{pet}", pet))
        masks(mask.replace("{pet}", pet))
    assert set(listed().files) == {
        str(Path("set", photo.format(pet=p, n=n)).absolute()) for p in PETS for n in range(4)
    }
    (warning,) = summaries(listed().notes)
    assert warning.startswith("8 skipped (a mask")


def test_photos_that_are_named_like_masks_are_kept():
    photos("mask", "no_mask", "mask/{n}.jpg", "mask/{n}_mask.png")
    assert found() == (["mask", "no_mask"], 16)


@pytest.mark.parametrize(
    "inner",
    [
        ("images",),
        ("batch1", "batch2"),
        ("session_kitchen", "session_garden"),
        ("2024-03-01 park", "2024-03-02 home"),
        ("{pet}_01", "{pet}_02"),
        ("001", "002"),
        ("3fa85f64", "b7e1c2aa"),
        ("morning", "evening"),
        ("set_a", "set_b"),
        ("train", "test"),
    ],
)
def test_batches_are_not_nested_classes(inner):
    photos(*(f"{pet}/{name.format(pet=pet)}" for pet in PETS for name in inner))
    assert found() == (PETS, 8 * len(inner))


def test_objects_that_are_kept_to_one_split_are_not_nested_classes():
    photos("train/cat/tom", "train/cat/felix", "train/dog/rex", "train/dog/fido", "test/cat/kitty", "test/dog/spot")
    assert found() == (PETS, 24)


@pytest.mark.parametrize(
    ("folders", "level", "classes"),
    [
        (("pets/cat", "pets/dog", "wild/fox"), "folder:2", ["cat", "dog", "fox"]),
        (
            ("fruit/fig/Imgs", "fruit/pear/bosc", "fruit/pear/anjou", "nut"),
            "folder:last",
            ["anjou", "bosc", "fig", "nut"],
        ),
        (("fig/ripe", "fig/rot", "pear/ripe"), "folder:all", ["fig/ripe", "fig/rot", "pear/ripe"]),
        (("greek/character1", "greek/character2", "latin/character1"), "folder:2", ["character1", "character2"]),
        (("101/0", "101/1", "102/0", "103/1"), "folder:2", ["0", "1"]),
        (("site1/cat", "site2/dog", "site3/cat"), "folder:2", PETS),
    ],
)
def test_nested_classes_are_refused_and_either_level_can_be_chosen(folders, level, classes):
    photos(*folders)
    assert f"--label-column {level}  for {len(classes)} classes: {', '.join(classes)}" in refusal()
    assert found(label_column=level)[0] == classes
    assert found(label_column="folder:1")[0] == sorted({folder.split("/")[0] for folder in folders})
    assert "as deep as folder:9" in refusal(label_column="folder:9")


def test_a_networks_classes_settle_the_level():
    photos("pets/cat", "pets/dog", "wild/fox")
    for classes in (["cat", "dog", "fox"], ["pets", "wild"]):
        assert set(load_test_data("set", classes, NO_HISTORY).test.labels) == set(range(len(classes)))


def test_a_table_that_repeats_the_inner_folders_settles_the_level():
    photos("pets/cat", "pets/dog", "wild/fox", count=6)
    table("file,label", "pets/{pet}/{pair}.png,{pet}")
    assert found() == (PETS, 12)


@pytest.mark.parametrize("stray", ["Examples", "sample_images", "test", "docs"])
def test_a_folder_that_is_no_class_is_refused(stray, cli):
    photos("cat", "dog", stray)
    assert f"--exclude {stray}\n" in cli("data set", status=2).err
    assert cli("data set --exclude", stray).table["class"].tolist() == PETS
    assert stray in cli("data set --label-column folder:1").table["class"].tolist()


def test_a_few_class_folders_among_many_loose_images_are_refused():
    photos("cat", "dog")
    photos(".", count=9)
    assert "most of the images, 9, are in none" in refusal()


@pytest.mark.parametrize("folder", ["no_label", "Unlabeled", "unlabelled_images"])
def test_unlabelled_images_are_no_class(folder):
    photos("cat", "dog", folder)
    assert found() == (PETS, 8)
    assert summaries(listed().notes)[0].startswith("4 skipped")


@pytest.mark.parametrize("name", ["{kind}_{n}.png", "{kind}.{n}.png", "{kind}{n}.png", "{n}-{kind}.png"])
@pytest.mark.parametrize(
    "folders", [(".",), ("IMAGES",), ("IMAGES", "Validation_Images"), ("anna", "ben"), ("pics", "pics2")]
)
def test_classes_in_file_names(folders, name):
    kinds = ["cat", "dog", "red_fox"]
    photos(*(f"{folder}/{name.replace('{kind}', kind)}" for folder in folders for kind in kinds))
    assert "--label-column name  for 3 classes: cat, dog, red_fox" in refusal()
    assert found(label_column="name") == (kinds, 12 * len(folders))
    assert ("validation" in listed(label_column="name").splits) == ("Validation_Images" in folders)


@pytest.mark.parametrize("pattern", ["*.jpg", "cat/*.jpg", "**/cat/*.jpg", "set/*/?.jpg", "./cat/*.jpg"])
def test_exclude(pattern):
    photos("cat", "dog", "cat/{n}.jpg")
    assert (found(exclude=(pattern,)), listed(exclude=(pattern,)).notes) == ((PETS, 8), [])


def test_a_pattern_that_matches_nothing_is_named():
    photos("cat", "dog")
    (warning,) = load_data("set", reading=Reading(exclude=("*.gif",))).warnings
    assert "matching nothing" in warning and "'*.gif'" in warning
    photos("examples")
    assert "'exmples'" in refusal(exclude=("exmples",))


@pytest.mark.parametrize(("name", "header"), [("labels.csv", "file,label"), ("labels.txt", "")])
def test_excluded_images_of_a_table_are_left_out_quietly(name, header):
    photos("images", count=12)
    table(header, "images/{n}.png,{pet}", name)
    assert (found(exclude=("1?.png",)), listed(exclude=("1?.png",)).notes) == ((PETS, 10), [])


@pytest.mark.parametrize("several", ["dent stain", "dent|stain", "dent, stain", "['dent', 'stain']", "dent;rust"])
def test_images_with_several_labels_in_a_cell_are_skipped(several):
    cells("labels", ["dent", "stain", several])
    assert found() == (["dent", "stain"], 4)
    assert summaries(listed().notes)[0].startswith("2 skipped (it is given several classes)")


@pytest.mark.parametrize("classes", [["dog", "hot dog"], ["red wine", "white wine"], ["carp, koi", "tench, Tinca"]])
def test_a_class_may_have_several_words(classes):
    cells("label", classes)
    assert found()[0] == classes


def test_a_cell_that_may_be_one_class_or_several_is_refused():
    cells("label", ["juice", "orange", "orange juice"])
    assert "label:whole" in refusal() and "label:split" in refusal()
    assert found(label_column="label:whole") == (["juice", "orange", "orange juice"], 6)
    assert found(label_column="label:split") == (["juice", "orange"], 4)


def test_mostly_several_labels_are_refused():
    cells("tags", ["a", "b", "a b", "b c", "a b c"])
    assert "several classes to 6 of 10 images" in refusal()


@pytest.mark.parametrize(
    ("header", "pets", "sizes"),
    [
        ("file,label,category", "label", "category"),
        ("file,species,disease", "species", "disease"),
        ("file,animal,size", "animal", "size"),
        ("file,coarse_label,fine_label", "coarse_label", "fine_label"),
        ("", "column_2", "column_3"),
    ],
)
@pytest.mark.parametrize("source", ["set", "set/labels.csv"])
def test_several_label_columns(source, header, pets, sizes):
    photos("images", count=12)
    table(header, "{n}.png,{pet},{size}")
    assert f"--label-column {pets}  for 2 classes: cat, dog" in refusal(source)
    assert found(source, label_column=pets) == (PETS, 12)
    assert found(source, label_column=sizes) == (["L", "M", "S"], 12)
    assert "'colour'" in (unknown := refusal(source, label_column="colour")) and sizes in unknown


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("file,label,label_name", "{n}.png,{pet},a {pet}"),
        ("file,label,severity", "{n}.png,{pet},{size}"),
        ("", "{n},{pet},{n}.png"),
        ("", "{n}.png,train,{pet}"),
        ("id,annotation_id,annotator,image,animal", "{n},{n},1,/data/upload/3/0a1b2c3d-{n}.png,{pet}"),
        ("image,choice", "/data/local-files/?d=my%20images/{n}.png,{pet}"),
    ],
)
def test_tables_that_leave_no_doubt(header, row):
    photos("my images", count=12)
    table(header, row)
    assert found() == (PETS, 12)


def test_columns_of_0_and_1_that_are_labels_of_their_own_are_refused():
    photos("images", count=12)
    saved("set/labels.csv", "\n".join(["file,hat,scarf", *(f"{n}.png,{n % 2},{n // 6}" for n in range(12))]))
    assert "only 6 of its 12 rows" in refusal()
    assert found(label_column="hat") == (["0", "1"], 12)


def test_an_empty_label_column_is_not_replaced_by_the_next():
    photos("images", count=12)
    table("file,label,size", "{n}.png,,{size}")
    assert "missing or empty" in refusal() and "missing or empty" in refusal("set/labels.csv")


def test_a_gap_in_another_column_loses_no_row():
    photos("images", count=12)
    table("file,label,weight\n11.png,dog,about 3", "{n}.png,{pet},{n}.5", count=11)
    assert found() == (PETS, 12)


def test_spellings_of_a_class_are_merged_and_named():
    cells("label", ["cat", "cat", "Cat", "1", "1", "1.0", "A", "a"])
    assert found() == (["1", "A", "a", "cat"], 16)
    assert summaries(listed().notes) == ["2 read as another spelling of a class: '1.0' as '1', 'Cat' as 'cat'"]


def test_a_column_of_a_list_can_be_chosen():
    photos("images", count=12)
    table("", "images/{n}.png  {pair}  {pet}", "labels.txt")
    assert "--label-column column_2" in refusal()
    assert found(label_column="column_3") == (PETS, 12)


def test_an_untitled_column_does_not_silently_replace_class_folders():
    photos("cat", "dog", count=6)
    table("file,photographer", "{pet}/{pair}.png,{size}")
    assert "--label-column photographer" in refusal()
    assert found(label_column="folder:last") == (PETS, 12)


def test_a_table_of_a_few_other_images_does_not_silently_replace_class_folders():
    photos("cat", "dog", "icons")
    table("file,label", "icons/{n}.png,{size}", count=4)
    assert "labels 4 images, and 8 others" in refusal()


def test_prose_and_captions_are_no_labels():
    photos("images/lime{n}.png", count=12)
    saved("set/about.txt", "Fruit\nlime0 is sour\nlime1 is green\nAll are\nfrom a\nsmall shop")
    table("", "images/lime{n}.png lime number {n}", "captions.txt")
    assert "a text of its own" in refusal()


def test_lists_tell_equal_names_apart_inside_a_folder_that_is_named_as_a_split():
    photos("Training_Data/train", "Training_Data/val")
    for split in ("train", "val"):
        table("", "{n}.png {pet}", f"Training_Data/{split}.txt", count=4)
    assert {split: len(labels) for split, labels in listed().splits.items()} == {"train": 4, "validation": 4}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("file,label,size", "../images/{n}.png,{pet},{size}"),
        ("label,file", "{pet},../images/{n}.png"),
        ("label,file", "{pet},images/{n}.png"),
        ("label,file", "{pet},HERE/set/images/{n}.png"),
    ],
)
def test_a_table_whose_images_lie_outside_its_folder(header, row):
    photos("images", count=12)
    table(header, row.replace("HERE", str(Path.cwd())), "meta/labels.csv")
    assert len(load_data("set/meta/labels.csv").unsplit) == 12
    assert found("set/meta/labels.csv", exclude=("1?.png",)) == (PETS, 10)


def exports():
    labels = [[PETS[n % 2]] for n in range(10)] + [[], PETS]
    tags = ["".join(f'<tag label="{each}"/>' for each in own) for own in labels]
    images = "".join(f'<image id="{n}" name="{n}.png">{own}</image>' for n, own in enumerate(tags))
    yield "annotations.xml", f"<annotations>\n  <version>1.1</version>{images}</annotations>"
    items = [
        {"id": str(n), "annotations": [{"type": "label", "label_id": PETS.index(each)} for each in own]}
        for n, own in enumerate(labels)
    ]
    categories = {"label": {"labels": [{"name": pet} for pet in PETS]}}
    yield "annotations/default.json", json.dumps({"categories": categories, "items": items})
    urls = [f"/data/upload/1/0a1b2c3d-{n}.png" for n in range(12)]
    tasks = [
        {"annotations": [{"result": [{"from_name": "pet", "value": {"choices": own}}]}], "data": {"image": url}}
        for url, own in zip(urls, labels, strict=True)
    ]
    yield "project.json", json.dumps(tasks)
    short = [
        {"image": urls[n], "id": n, "annotation_id": n, "pet": own[0] if len(own) == 1 else {"choices": own}}
        for n, own in enumerate(labels)
    ]
    yield "project-min.json", json.dumps(short)


@pytest.mark.parametrize(("name", "text"), dict(exports()).items(), ids=dict(exports()))
def test_the_exports_of_labelling_tools(name, text):
    photos("images", count=12)
    Path("set/annotations").mkdir()
    saved(f"set/{name}", text)
    assert {Path(file).name: pet for file, pet in listed().splits["train"].items()} == {
        f"{n}.png": PETS[n % 2] for n in range(10)
    }
    assert "/" in name or load_data(f"set/{name}").classes == sorted(PETS[:2])
    saved(f"set/{name}", text[:-9])
    assert "cannot be read as an export" in refusal()


def test_a_label_is_one_class_however_its_accents_are_stored():
    composed, decomposed = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    photos(f"train/{composed}", "train/tea", f"test/{decomposed}", "test/tea")
    assert load_data("set").classes == [composed, "tea"]
    assert len(load_test_data("set", [decomposed, "tea"], NO_HISTORY).test) == 8
    Path("set").rename("folders")
    cells("label", [composed, decomposed, "tea"])
    assert found() == ([composed, "tea"], 6)


@pytest.mark.parametrize(
    ("folders", "header", "row"),
    [(["."], "file,category,animal", "{n}.png,{pair},{pet}"), (PETS, "file,category", "{pet}/{n}.png,{pair}")],
)
def test_a_column_of_groups_is_kept_and_is_never_the_class(folders, header, row):
    photos(*folders, count=12)
    table(header, row)
    listing, *_ = _listed(Path("set").absolute(), None, Reading(group="category"))
    assert sorted(listing.classes) == PETS
    assert {Path(file).name: group for file, group in listing.groups.items()} == {
        f"{n}.png": str(n // 2) for n in range(12)
    }


def test_a_warning_has_a_count_and_comes_once():
    notes = [Note("skipped (empty)", f"{n}.png") for n in range(7)]
    assert summaries(notes * 2) == ["7 skipped (empty): 0.png, 1.png, 2.png, 3.png, 4.png and 2 more"]


@pytest.mark.parametrize(("version", "rule"), [(2, "by-name"), (3, "by-content")])
def test_an_earlier_run_lists_its_folder_as_it_did(version, rule):
    photos("pets/cat/{n}.jpg", "pets/dog", "no_label", "examples")
    masks("pets/cat/{n}.png")
    documents = {
        "settings": 'data = "set"',
        "plan": json.dumps({"split_rule": rule}),
        "results": json.dumps({"trained": {"arch": {"origin": "", "images": 1}}}),
    }
    migrated = migrate_run(documents, version, Path("run"))
    data = load_data("set", read=reader_for(json.loads(migrated["plan"])["split_rule"]))
    assert (data.classes, len(data.unsplit)) == (["examples", "no_label", "pets"], 20)
    # A network is tested by the reading that it records, whether it was trained before the upgrade or after.
    for reading in (Reading(*json.loads(migrated["results"])["trained"]["arch"]["reading"]), data.reading):
        assert len(load_test_data("set", data.classes, NO_HISTORY, reading=reading).test) == 20


def test_an_earlier_run_reads_its_table_as_it_did():
    cells("labels", ["dent", "stain", "dent stain", "no_label"] * 2)
    assert load_data("set", read=reader_for("by-content-literal")).classes == [
        "dent",
        "dent stain",
        "no_label",
        "stain",
    ]
