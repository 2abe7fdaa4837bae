"""ImageNet in the forms that people have it. A stand-in model reads each image's class from its colour."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from support import saved, write_images

import archfront
from archfront import InputError
from archfront.datasets.imagenet import imagenet_classes, readable_names
from archfront.datasets.sources import load_data
from archfront.migrations.images import reader_for

MODEL = "timm:mobilenetv3_small_100"
LABELS = [label for label in (*range(3, 990, 90), 999) for _ in range(2)]
SHOWN = [label if number % 4 else 500 for number, label in enumerate(LABELS)]
"""Every fourth image shows another class than its label, so the right top-1 is 75."""


class ColourReader(torch.nn.Module):
    num_classes = 1000
    pretrained_cfg = timm.get_pretrained_cfg("mobilenetv3_small_100").to_dict()

    def forward(self, images):
        mean, std = (torch.tensor(self.pretrained_cfg[name]) for name in ("mean", "std"))
        digits = ((images.mean((2, 3)) * std + mean) * 255 / 8).round().long()
        return torch.nn.functional.one_hot(32 * digits[:, 0] + digits[:, 1], 1024)[:, :1000].float()


@pytest.fixture(autouse=True)
def colour_reader(monkeypatch):
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: ColourReader())


def lay_out(path, line=None, lines_file=None, header="", first=0):
    """`path` and `line` are templates of an image's number `n`, its `label` and its WordNet `id`."""
    lines = []
    for n, (label, shown) in enumerate(zip(LABELS, SHOWN, strict=True)):
        fields = {"n": n, "label": label + first, "id": imagenet_classes()[label]}
        (file := Path("set", path.format(**fields))).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (shown // 32 * 8, shown % 32 * 8, n)).save(file, "PNG")
        lines.append((line or "").format(**fields) + "\n")
    return saved(f"set/{lines_file}", header + "".join(lines)) if line else Path("set")


LAYOUTS = {
    "WordNet folders": ("{id}/{n}.JPEG",),
    "a validation split alone": ("val/{id}/{n}.JPEG",),
    "numbered folders": ("imagenetv2/{label}/{n}.jpeg",),
    "padded numbers": ("{label:04}/{n}.jpeg",),
    "Caffe's list": ("val/v_{n}.JPEG", "v_{n}.JPEG {label}", "val.txt"),
    "a list with commas": ("data/{n}.JPEG", "./data/{n}.JPEG, {label}", "dataset.txt"),
    "a list from Windows": ("my data/v {n}.JPEG", "C:\\sets\\my data\\v {n}.JPEG\t{label}\r", "l.txt", "\ufeff"),
    "a list without suffixes": ("val/v_{n}.JPEG", "v_{n} {id}", "val_map.txt"),
    "a list with a header": ("images/{n}.JPEG", "images/{n}.JPEG {label}.0", "list.txt", "file label\n"),
    "a list that counts from 1": ("data/{n}.JPEG", "data/{n}.JPEG,{label}", "list.txt", "", 1),
    "a CSV without a header": ("data/{n}.JPEG", "data/{n}.JPEG,{label}", "labels.csv"),
    "Kaggle's table": (
        "ILSVRC/Data/CLS-LOC/val/v_{n}.JPEG",
        "v_{n},{id} 1 2 3 4 {id} 5 6 7 8 ",
        "LOC_val_solution.csv",
        "ImageId,PredictionString\n",
    ),
    "Kaggle's table, retitled": (
        "val/v_{n}.JPEG",
        "v_{n},{id} 1 2 3 4",
        "solution.csv",
        "image id,prediction string\n",
    ),
    "names that begin with the id": ("{id}_{n}.JPEG",),
    "names that end with the id": ("val_images/ILSVRC2012_val_{n:08}_{id}.JPEG",),
    "Tiny ImageNet": ("val/images/val_{n}.JPEG", "val_{n}.JPEG\t{id}\t0\t0\t63\t63", "val/val_annotations.txt"),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_accuracy_and_the_split_of_wordnet_folders(layout):
    expected = load_data(lay_out(*LAYOUTS["WordNet folders"]))
    Path("set").rename("first")
    for source in {"set", lay_out(*layout)}:
        for flag in (None, True):
            table = archfront.evaluate(MODEL, data=source, imagenet=flag)
            assert (table.top1[0], table.images[0]) == (75, 24)
        data = load_data(source)
        assert (data.seen, data.test.labels.tolist()) == (expected.seen, expected.test.labels.tolist())


def test_of_two_lists_the_one_that_counts_from_0_is_used():
    lay_out("data/{n}.JPEG", "./data/{n}.JPEG,{label}", "dataset_1001.txt", first=1)
    lay_out(*LAYOUTS["a list with commas"])
    saved("set/synset_words.txt", "n01440764 tench, Tinca tinca\n")
    assert archfront.evaluate(MODEL, data="set").top1[0] == 75
    saved("set/other.txt", "data/0.JPEG 7\n")
    with pytest.raises(InputError, match=r"dataset\.txt and .*other\.txt give .*0\.JPEG different classes"):
        load_data("set")


def test_missing_files_are_named_and_the_rest_are_scored(cli):
    listed = lay_out(*LAYOUTS["Caffe's list"])
    saved(listed, listed.read_text() + "".join(f"gone_{n}.JPEG 5\n" for n in range(500)))
    finished = cli("evaluate", MODEL, "--data set")
    assert (finished.table.top1[0], finished.table.images[0]) == (75, 24)
    assert "it is in val.txt, but there is no such image): gone_0.JPEG" in finished.err
    saved(listed, "gone.JPEG 5\n")
    for source in ("set", listed):
        assert "such as gone.JPEG" in cli("evaluate", MODEL, "--data", source, status=2).err


@pytest.mark.parametrize("label", [1000, 1005, -1])
@pytest.mark.parametrize("flag", [None, True])
def test_a_label_outside_imagenets_is_named(label, flag):
    listed = lay_out(*LAYOUTS["Caffe's list"])
    saved(listed, listed.read_text().replace("v_0.JPEG 3\n", f"v_0.JPEG {label}\n"))
    with pytest.raises(InputError, match=rf"v_0\.JPEG has the label {label}, and ImageNet's classes are 0 to 999"):
        load_data(listed, imagenet=flag)


def test_numbers_in_another_order_are_never_scored_as_imagenets():
    listed = lay_out(*LAYOUTS["Caffe's list"])
    saved(listed, "".join(f"v_{n}.JPEG {1003 - label}\n" for n, label in enumerate(LABELS)))
    with pytest.raises(InputError, match="give --imagenet"):
        archfront.evaluate(MODEL, data=listed)
    with pytest.raises(InputError, match="devkit's numbers are in another order"):
        archfront.evaluate(MODEL, data=listed, imagenet=True)


def test_without_a_model_to_check_them_high_numbers_need_the_flag(monkeypatch):
    lay_out(*LAYOUTS["numbered folders"])
    Path("set/imagenetv2/3").rename("set/imagenetv2/0")
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: open("offline"))  # noqa: PTH123, SIM115
    with pytest.raises(InputError, match="give --imagenet or --no-imagenet"):
        load_data("set")
    assert load_data("set", imagenet=True).is_imagenet
    assert len(load_data(write_images(Path("digits"), "0123456789", 3)).classes) == 10


@pytest.mark.parametrize("line", ["val_{n}.JPEG\t{id}\t0\t0\t63\t63", "val_{n}.JPEG {label}"])
def test_a_list_labels_the_validation_split_beside_class_folders(line):
    lay_out("val/images/val_{n}.JPEG", line, "val/val_annotations.txt")
    write_images(Path("set/train"), [imagenet_classes()[label] for label in LABELS[::2]], 3)
    data = load_data("set")
    assert (len(data.train), sorted(data.test.labels), data.warnings) == (36, LABELS, ())
    assert load_data("set", read=reader_for("by-name")).unsplit, "a stored run keeps the split that it began with"


def test_files_named_by_wordnet_id_keep_their_splits():
    lay_out("train_images/{id}_{n}.JPEG")
    lay_out("val_images/v_{n}_{id}.JPEG")
    for file in Path("set/val_images").iterdir():
        Image.open(file).resize((9, 9)).save(file, "PNG")
    data = load_data("set")
    assert [{name.split("/")[0] for name in part.names()} for part in (data.train, data.test)] == [
        {"train_images"},
        {"val_images"},
    ]


def test_a_few_wordnet_folders_say_how_many_outputs_there_are(cli):
    write_images(Path("set"), imagenet_classes()[:3], 6)
    search = "search --space nb201 --objectives macs,params --budget 9 --winners 0 --data set"
    assert "all 1,000 outputs; --no-imagenet gives them 3" in cli(search, "--out all").err
    assert "outputs" not in cli(search, "--no-imagenet --out few").err
    sizes = [archfront.Result(run).trials.params.min() for run in ("all", "few")]
    assert sizes[0] - sizes[1] == 997 * 65


def test_what_is_set_apart_covers_the_classes_shuffled_and_has_no_copy_among_the_scored():
    write_images(Path("set/val"), imagenet_classes()[:20], 4, size=4)
    for file in list(Path("set").rglob("0.png")):
        file.with_name("copy.png").write_bytes(file.read_bytes())
    data = load_data("set")
    assert set(data.calibration.labels) == set(data.test.labels) == set(range(20))
    assert (np.diff(data.calibration.labels) < 0).mean() > 0.3
    assert not set(data.seen) & set(data.test.contents)
    assert len(data.calibration) + len(data.test) == 100
    assert data.seen != load_data("set", seed=1).seen


@pytest.mark.parametrize("line", ["images/{n}.jpg {k}", "./images/{n}.jpg, {k}", '"images/{n}.jpg";{k}'])
def test_a_list_may_give_classes_of_its_own(line):
    write_images(Path("set"), ["images"], 12)
    for n in range(12):
        Path(f"set/images/{n}.png").rename(f"set/images/{n}.jpg")
    for classes in (["0", "1"], ["golden retriever", "pug"]):
        saved("set/list.txt", "".join(line.format(n=n, k=classes[n % 2]) + "\n" for n in range(12)))
        assert load_data("set").classes == classes
    saved("set/list.txt", "images/0.jpg  0.0    mono\n")
    with pytest.raises(InputError, match=r"list\.txt, line 1 has several values"):
        load_data("set")


def test_readable_names_tell_all_the_classes_apart():
    names = readable_names(imagenet_classes())
    assert (names[1], names[134], len(set(names))) == ("goldfish", "crane (n02012849)", 1000)
    assert readable_names(["cat", "n99999999"]) == ["cat", "n99999999"]
