"""Exports, trainings and timings keep the work that came before them."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import contents, read, write_images

import archfront
from archfront import InputError
from archfront.pruning.fitting import NetworkFitter
from archfront.store.run import StoredRun

pytestmark = pytest.mark.slow

# Every network tells the colours apart, so by top1 the front would be one network, too small to fine-tune.
SEARCH = {"space": "timm:test_efficientnet", "resolution": [64, 96], "objectives": "graph_score,macs", "budget": 12}


@pytest.fixture(scope="module")
def cut_run(tmp_path_factory, tiny_checkpoint, colours):
    out = tmp_path_factory.mktemp("cuts") / "run"
    return archfront.search(**SEARCH, weights=tiny_checkpoint, data=colours, epochs=1, winners=3, out=out).folder


@pytest.fixture
def run(cut_run):
    return shutil.copytree(cut_run, "run")


def test_a_second_export_keeps_the_files_of_the_first(run):
    archfront.export(run, format="onnx", out="shipped")
    first = Path("shipped/model.onnx").read_bytes()
    archfront.export(run, format="safetensors,torch", out="shipped")
    card = archfront.export(run, format="onnx", precision="int8", out="shipped").card
    assert Path("shipped/model.onnx").read_bytes() == first
    names = {"model.onnx", "model.safetensors", "model.pt2", "model.int8.onnx"}
    names |= {"README.md", "labels.txt", "example.py"}
    assert set(card["files"]) == names == {file.name for file in Path("shipped").iterdir()} - {"card.json"}
    assert {name: facts["precision"] for name, facts in card["by_file"].items()} == {
        "model.int8.onnx": "int8",
        "model.pt2": "float32",
        "model.onnx": "float32",
    }


def test_an_export_of_other_weights_is_refused(run):
    usual = archfront.export(run, format="onnx").folder
    before = contents(usual)
    archfront.train(run, epochs=1, learning_rate=1e-6)
    with pytest.raises(InputError, match="other weights"):
        archfront.export(run, format="safetensors", out=usual)
    assert archfront.export(run, format="onnx").folder != usual
    assert contents(usual) == before


def test_a_worse_training_does_not_replace_good_weights(run, cli, colours):
    # With the labels swapped in its training split, a training can only do harm.
    for name, other in (("red", "green"), ("green", "blue"), ("blue", "red")):
        shutil.copytree(colours / name, f"swapped/train/{other}")
    write_images(Path("swapped/test"), ["red", "green", "blue"], 5, seed=9)
    before, flags = contents("run/weights"), "--data swapped --epochs 3 --batch-size 16 --learning-rate 0.01"
    assert cli("train run", flags).table.top1[0] > 90
    assert contents("run/weights") == before
    assert cli("train run --replace", flags).table.top1[0] < 50


def test_no_epochs_do_not_replace_a_fine_tuned_winner(tiny_checkpoint, colours, monkeypatch):
    versions = NetworkFitter.fit
    with monkeypatch.context() as patch:
        patch.setattr(NetworkFitter, "fit", lambda *given, both: versions(*given, both=True)[-1:])
        archfront.search(**SEARCH, weights=tiny_checkpoint, data=colours, epochs=1, winners=1, out="run")
    before = contents("run/weights")
    assert archfront.evaluate("run", epochs=0).weights[0].startswith("fine-tuned")
    assert contents("run/weights") == before


def test_the_winner_that_replaces_a_slow_one_is_trained(colours):
    cells = archfront.search(space="nb201", objectives="macs,params", resolution=8, budget=40, winners=0).trials
    timings = cells[["arch"]].assign(latency=1 + cells.macs / 1e6)
    archfront.profile(timings=timings, resolution=8, out="board.json")
    options = {"objectives": "graph_score,latency", "max": "latency=50", "device_profile": "board.json", "epochs": 1}
    archfront.search(space="nb201", resolution=8, budget=40, winners=1, data=colours, out="run", **options)
    slow = read("run/winners.csv")[["arch"]].assign(latency=51)
    (winner,) = archfront.verify("run", timings=slow).winners.itertuples()
    assert winner.arch != slow.arch[0]
    assert winner.weights.startswith("trained for 1 epoch")


def test_an_interruption_keeps_the_winners_that_were_finished(cut_run, tiny_checkpoint, colours, monkeypatch):
    versions, begun = NetworkFitter.fit, []

    def counted(finisher, cut, epochs, both):
        if not both:
            begun.append(cut.text)
        if len(begun) == 2:
            raise KeyboardInterrupt
        return versions(finisher, cut, epochs, both=both)

    monkeypatch.setattr(NetworkFitter, "fit", counted)
    with pytest.raises(KeyboardInterrupt):
        archfront.search(**SEARCH, weights=tiny_checkpoint, data=colours, epochs=1, winners=3, out="run")
    archfront.resume("run")
    assert begun.count(begun[0]) == 1
    resumed, unbroken = (StoredRun(Path(folder)) for folder in ("run", cut_run))
    assert resumed.results.trained == unbroken.results.trained
    weights = ({file.name: load_file(file) for file in Path(each, "weights").iterdir()} for each in ("run", cut_run))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert not list(Path("run").glob("checkpoints/*"))
    assert json.loads(Path("run/summary.json").read_text())["finished"]
