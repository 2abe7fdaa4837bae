from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from support import write_images
from torch import nn

from archfront import InputError
from archfront.datasets.images import Data, Images
from archfront.datasets.preprocessing import Preprocessing
from archfront.spaces.nb201 import Nb201
from archfront.training.accuracy import accuracies
from archfront.training.batches import paired_transform, scoring_transform
from archfront.training.distillation import Teacher
from archfront.training.finishing import Finishing
from archfront.training.recipes import Recipe
from archfront.training.trainer import Training
from archfront.weights import timm_teacher
from archfront.weights.timm_teacher import load_teacher

LABELS = np.arange(12) % 3
PIXELS = np.random.default_rng(0).integers(120, size=(12, 16, 16, 3)) + 120 * np.eye(3)[LABELS, None, None]
IMAGES = Images(PIXELS.astype(np.uint8), LABELS)
UNREADABLE = Images(np.array(["nowhere.png"], dtype=object), np.array([0]))
DATA = Data("colours", list("rgb"), IMAGES, UNREADABLE, 0)


def test_a_teacher_learns_the_classes_from_training_images_alone(monkeypatch):
    own = {"input_size": (3, 32, 32), "mean": (0.5,) * 3, "std": (0.25,) * 3}
    model = timm.create_model("test_resnet", pretrained_cfg_overlay=own, zero_init_last=False).eval()
    monkeypatch.setattr(timm_teacher, "create_timm", lambda *_, **__: model)
    _, network, steps = load_teacher("timm:test_resnet", DATA)
    assert (steps.size, steps.mean, steps.std) == (32, own["mean"], own["std"])
    (score,) = accuracies([network], IMAGES, scoring_transform(steps))
    assert score.top1 == 100
    assert score.probability.min() > 0.9


def test_teacher_and_student_see_one_crop_with_their_own_preprocessing():
    steps, other = DATA.preprocessing(16), Preprocessing(size=16, resize=16, mean=(0, 0, 0), std=(1, 1, 1))
    transform = paired_transform(steps, other, Recipe(color_jitter=(0.4, 0.4, 0.4, 0.2)), DATA)
    mean, std = (torch.tensor(values)[:, None, None] for values in (steps.mean, steps.std))
    for row in range(len(IMAGES)):
        student, teacher = transform(IMAGES.open(row))
        assert torch.allclose(student * std + mean, teacher, atol=1e-5)


def test_a_student_learns_what_only_its_teacher_knows():
    def by_colour():
        return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))

    knowing, student = by_colour(), by_colour()
    knowing[2].load_state_dict({"weight": 10 * torch.eye(3), "bias": torch.zeros(3)})
    teacher = Teacher("colour", knowing, DATA.preprocessing(8))
    mislabelled = replace(IMAGES, labels=np.arange(12) // 4)
    recipe = Recipe(epochs=15, learning_rate=0.3, label_smoothing=0.99)
    Training(DATA, mislabelled, 4, recipe, teacher=teacher).run(student)
    (score,) = accuracies([student], IMAGES, scoring_transform(DATA.preprocessing(4)))
    assert score.top1 == 100
    assert score.probability.min() > 0.7


def test_each_teacher_has_checkpoints_of_its_own():
    alone = Finishing(Nb201(), DATA, Recipe(), "random weights", Path())
    taught = [replace(alone, teacher=Teacher(name, nn.Identity(), DATA.preprocessing(8))) for name in "ab"]
    assert len({each.checkpoint(nn.Identity(), np.zeros(6, int)) for each in (alone, *taught)}) == 3


@pytest.mark.parametrize(("name", "cause"), [("resnet18", "not timm:NAME"), ("timm:nothing", "no model 'nothing'")])
def test_unknown_teachers_are_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        load_teacher(name, DATA)


@pytest.mark.slow
def test_a_darts_winner_is_taught_by_a_published_model(cli):
    write_images(Path("few"), "rgb", 10)
    cli("search --space darts --resolution 32 --classes 3 --objectives avg_deg,macs --budget 20 --winners 1 --out run")
    finished = cli("train run --data few --epochs 1 --teacher timm:mobilenetv3_small_100")
    assert "right on 100.0% of the training images" in finished.err
    assert "with timm:mobilenetv3_small_100 as teacher" in finished.table.weights[0]
