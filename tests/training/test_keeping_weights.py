"""`evaluate` and `train` lose no weights, and remember what a run was trained on and started from."""

import shutil
from pathlib import Path

import pytest
from support import contents, uniform_subnet, write_images

import archfront
from archfront.common.staging import Staging
from archfront.store.run import StoredRun

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for seed, name in enumerate(("learned", "holdout")):
        write_images(folder / name, ["red", "green"], 10, size=8, seed=seed)
    return folder


@pytest.fixture(scope="module")
def trained_run(images):
    options = {"objectives": "macs", "resolution": 8, "budget": 4, "winners": 1, "epochs": 2}
    return archfront.search(space="nb201", data=images / "learned", out=images / "run", **options).folder


def test_a_shorter_training_does_not_replace_a_longer(cli, trained_run):
    shutil.copytree(trained_run, "my run")
    archfront.train("my run", epochs=1)
    before = contents("my run/weights")
    for flags in ("--epochs 2", "--epochs 1 --weights none"):
        assert "archfront train 'my run' --winner 1" in cli("evaluate", ["my run"], flags).err
        assert contents("my run/weights") == before
    assert archfront.evaluate("my run", epochs=4).weights[0] == "trained for 4 epochs on learned, from random weights"


def test_images_that_only_scored_a_network_do_not_train_it(trained_run, images):
    shutil.copytree(trained_run, "run")
    for _ in range(2):
        archfront.evaluate("run", data=images / "holdout")
    assert "holdout" in Path("run/winners/winner-1.json").read_text()
    assert archfront.train("run", epochs=1).weights[0].startswith("trained for 1 epoch on learned, from weights")


def test_another_network_starts_from_the_runs_adapted_supernet(images):
    options = {"objectives": "top1,macs", "budget": 2, "population": 2, "winners": 0, "epochs": 1}
    archfront.search(data=images / "learned", weights="none", out="run", **options)
    assert "trained during the search" in archfront.train("run", arch=uniform_subnet(r=32), epochs=1).weights[0]
    assert "during the search" not in archfront.train("run", arch=uniform_subnet(r=32, w=1.2), epochs=1).weights[0]


def test_another_network_starts_from_the_weights_that_evaluate_was_given(images):
    archfront.search(objectives="macs", resolution=128, classes=2, budget=2, winners=1, out="run")
    archfront.evaluate("run", data=images / "learned", weights="none", epochs=1)
    archfront.train("run", arch=uniform_subnet(ks=5, r=128), epochs=1)
    assert [each.started_from for each in StoredRun(Path("run")).results.trained.values()] == ["none", "none"]


def test_a_training_stopped_just_after_the_store_took_it_is_not_repeated(trained_run, monkeypatch):
    shutil.copytree(trained_run, "run")
    install = Staging.install

    def stop_if_there_are_files(staging):
        if staging.new.exists():
            raise KeyboardInterrupt
        install(staging)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Staging, "install", stop_if_there_are_files)
        archfront.train("run", epochs=1)
    assert not Path("run/winners/winner-1.onnx").exists()
    assert archfront.Result("run").module(), "its weights can be read before the next command"
    origin = archfront.train("run", epochs=1).weights[0]
    assert origin.count("1 epoch") == 1
    assert origin.encode() in Path("run/winners/winner-1.onnx").read_bytes()
    assert archfront.train("run", epochs=1).weights[0].count("1 epoch") == 2
