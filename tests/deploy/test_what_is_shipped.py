"""Cards and exports give nothing away, name their licence, and classify as `predict` does."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from support import COMMAND, ROOT, contents, installed, write_images
from timm_support import random_timm_model

import archfront
from archfront import InputError
from archfront.pruning.timm_checkpoints import load_models

SEARCH = {"space": "timm:test_efficientnet", "resolution": 64, "objectives": "top1,macs", "budget": 2, "winners": 1}


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_checkpoint):
    """Two of its classes look alike, so it makes mistakes."""
    folder = tmp_path_factory.mktemp("private")
    photos = write_images(folder / "photos", ["red", "green", "blue", "rose"], 15)
    return archfront.search(**SEARCH, epochs=0, weights=tiny_checkpoint, data=photos, out=folder / "run").folder


def assert_gives_nothing_away(folder, run):
    for path, content in contents(folder).items():
        if zipfile.is_zipfile(path):
            content = b"".join(map((archive := zipfile.ZipFile(path)).read, archive.namelist()))
        for secret in (str(run.parent), str(ROOT), sys.prefix, "/tmp/", "base64", ".png"):
            assert secret.encode() not in content, (path, secret)


def test_only_the_report_holds_thumbnails_and_paths(run):
    assert len(archfront.Result(run).mistakes())
    assert_gives_nothing_away(run / "winners", run)
    assert "holds these thumbnails" in (run / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("format", ["onnx", "torch", "safetensors", "litert", "openvino", "ncnn", "coreml"])
def test_an_export_holds_no_thumbnail_and_no_path(run, format):
    if format not in ("onnx", "torch", "safetensors"):
        installed(format)
    assert_gives_nothing_away(archfront.export(run, format=format, out="shipped").folder, run)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["onnx", "litert", "openvino", "ncnn"])
def test_no_runtime_leaves_anything_in_the_home_folder(run, format):
    installed({"onnx": "onnxruntime"}.get(format, format))
    usage = archfront.export(run, format=format, out="shipped").card["usage"]
    archfront.verify(run, kit="kit", runtime={"onnx": "onnxruntime"}.get(format, format))
    shutil.copy(run.parent / "photos/red/0.png", "shipped/photo.jpg")
    (home := Path("home").absolute()).mkdir()
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT)}
    for command in (
        [*COMMAND, "predict", ".", "photo.jpg"],
        [sys.executable, "-c", usage],
        [sys.executable, "../kit/time_networks.py"],
    ):
        subprocess.run(command, cwd="shipped", env=environment, check=True, capture_output=True)
        assert not contents(home), command


@pytest.mark.slow
def test_a_card_names_the_licence_that_its_weights_inherit(run, monkeypatch):
    assert json.loads((run / "winners/winner-1.json").read_text())["license"] == "that of the checkpoint tiny.pth"
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained=False, **options: create(name, **options))
    monkeypatch.setattr(timm.models._registry._model_pretrained_cfgs["test_efficientnet"], "license", "cc-by-nc-4.0")
    archfront.search(**SEARCH, epochs=0, data=run.parent / "photos", out="run")
    assert json.loads(Path("run/winners/winner-1.json").read_text())["license"] == "cc-by-nc-4.0"


def unusual_images():
    rng = np.random.default_rng(0)
    yield Image.fromarray(rng.integers(256, size=(40, 50, 4), dtype=np.uint8)), "PNG"
    yield Image.fromarray(rng.integers(65536, size=(40, 50), dtype=np.uint16)), "PNG"
    yield Image.fromarray(rng.integers(256, size=(1100, 1200, 3), dtype=np.uint8)), "JPEG"


def assert_usage_predicts(model):
    usage = json.loads(model.with_suffix(".json").read_text())["usage"]
    exec(usage, found := {})
    probability = 1 / np.exp(found["logits"].astype(float) - found["logits"].max()).sum()
    assert probability == pytest.approx(archfront.predict(model, "photo.jpg").probability[0], abs=1e-6)


def test_a_cards_usage_decodes_as_predict_does(run):
    shutil.copytree(run / "winners", ".", dirs_exist_ok=True)
    for image, format in unusual_images():
        image.save("photo.jpg", format)
        assert_usage_predicts(Path("winner-1.onnx"))


@pytest.mark.slow
def test_a_winner_trained_on_narrow_16_bit_images_records_their_range(tiny_checkpoint):
    rng = np.random.default_rng(0)
    for number in range(24):
        Path("set", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        values = 30000 + rng.integers(60, size=(32, 32)) + 100 * (np.arange(32) // 8 % 2) * (number % 2)
        Image.fromarray(values.astype(np.uint16)).save(f"set/{'ab'[number % 2]}/{number}.png")
    archfront.search(**SEARCH, epochs=0, weights=tiny_checkpoint, data="set", out="run")
    shutil.copytree("run/winners", ".", dirs_exist_ok=True)
    assert archfront.predict("winner-1.onnx", "set")["class"].tolist() == ["a"] * 12 + ["b"] * 12
    assert archfront.evaluate("winner-1.onnx", data="set").top1[0] == archfront.evaluate("run").top1[0] == 100
    shutil.copy("set/b/1.png", "photo.jpg")
    assert_usage_predicts(Path("winner-1.onnx"))


def prefixed(state, prefix):
    return {prefix + name: tensor for name, tensor in state.items()}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: {"epoch": 1, "state_dict": prefixed(state, "model.") | {"loss.weight": torch.ones(7)}},
        lambda state: {"model_state_dict": state, "optimizer_state_dict": {}, "best": np.float64(0.9)},
        lambda state: {"state_dict": prefixed(state, "module."), "args": argparse.Namespace(lr=0.1)},
        lambda state: {"net": state, "epoch": 3},
        lambda state: prefixed(state, "_orig_mod."),
    ],
    ids=["lightning", "tutorial", "timm", "own name", "compiled"],
)
def test_checkpoints_as_training_loops_save_them(tiny_checkpoint, wrap):
    state = torch.load(tiny_checkpoint)["state_dict"]
    torch.save(wrap(state), "own.ckpt")
    loaded = load_models(["test_efficientnet"], "own.ckpt")["test_efficientnet"].state_dict()
    assert all(loaded[name].equal(tensor) for name, tensor in state.items())


def test_a_checkpoint_of_two_models_is_refused_and_a_resnets_blocks_are_not_models():
    state = random_timm_model("test_resnet").state_dict()
    torch.save(prefixed(state, "model."), "one.ckpt")
    assert load_models(["test_resnet"], "one.ckpt")["test_resnet"].fc.weight.equal(state["fc.weight"])
    torch.save(prefixed(state, "student.") | prefixed(state, "teacher."), "two.ckpt")
    with pytest.raises(InputError, match="holds 2 models"):
        load_models(["test_resnet"], "two.ckpt")


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_checkpoint_runs_no_code_whatever_timm_would_do(tiny_checkpoint, monkeypatch):
    monkeypatch.setattr(timm.models, "load_state_dict", lambda path: torch.load(path, weights_only=False)["state_dict"])
    torch.save(torch.load(tiny_checkpoint) | {"extra": Payload()}, "pickled.pth")
    with pytest.raises(InputError, match="more than plain tensors"):
        load_models(["test_efficientnet"], "pickled.pth")
    assert not Path("ran").exists()
