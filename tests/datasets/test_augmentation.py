"""The images decide which changes training may make to them."""

from pathlib import Path

import numpy as np
import pytest
from support import arrow, write_drawings

import archfront
from archfront.datasets.sources import load_data
from archfront.training.batches import scoring_transform, training_transform
from archfront.training.recipes import RECIPES


def disc(pen, name, x, y):
    radius = {"small": 12, "large": 15}.get(name, 14)
    pen.ellipse(
        (x - radius, y - radius, x + radius, y + radius),
        fill={"orange": "#e08020", "red": "#e02020"}.get(name, "white"),
    )
    if name == "marked":
        pen.rectangle((0, 0, 6, 6), fill="white")


@pytest.mark.parametrize(
    ("draw", "classes", "harmful"),
    [
        (arrow, ["left", "right"], "mirror"),
        (arrow, ["up", "down"], None),
        (disc, ["small", "large"], "crop"),
        (disc, ["orange", "red"], "colour"),
    ],
)
def test_only_the_change_that_alters_the_class_is_left_out(draw, classes, harmful):
    changes = {"mirror", "crop", "colour"}
    assert load_data(write_drawings("set", draw, classes, 20)).allowed(*sorted(changes)) == changes - {harmful}


def test_a_photo_keeps_its_rim_if_the_class_is_there():
    for classes, fit in ((["plain", "marked"], "stretch"), (["orange", "red"], "crop")):
        assert load_data(write_drawings(fit, disc, classes, 20, (128, 128))).preprocessing(64).fit == fit


def test_the_users_word_settles_mirroring():
    assert load_data(write_drawings("sides", arrow, ["left", "right"], 8), mirror=True).allowed("mirror")
    assert not load_data(write_drawings("ends", arrow, ["up", "down"], 8), mirror=False).allowed("mirror")


def test_with_no_change_allowed_training_sees_what_scoring_does():
    data = load_data(write_drawings("set", arrow, ["left", "right"], 3, (90, 64)))
    for steps in (data.preprocessing(32), data.preprocessing(32).model_copy(update={"fit": "crop", "resize": 36})):
        image = data.train.open(0)
        trained_on = training_transform(steps, RECIPES["darts-imagenet"], ())(image)
        assert np.allclose(trained_on, scoring_transform(steps)(image), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("space", ["nb201", "timm:test_efficientnet"])
def test_a_winner_tells_left_from_right(space, tiny_checkpoint):
    write_drawings("set", arrow, ["left", "right"], 40)
    write_drawings("fresh", arrow, ["left", "right"], 25, seed=1)
    options = {"resolution": 16, "objectives": "params", "min": "params=300k", "epochs": 12}
    if space != "nb201":
        options = {"resolution": 64, "objectives": "top1,macs", "weights": tiny_checkpoint}
    archfront.search(space=space, data="set", budget=4, winners=1, out="run", **options)
    answers = archfront.predict("run/winners/winner-1.onnx", "fresh")
    assert np.mean([Path(file).parent.name for file in answers.file] == answers["class"]) >= 0.96
