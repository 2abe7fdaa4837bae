import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch
from ofa.imagenet_classification.networks import MobileNetV3
from support import CELL, DARTS_V2, read, saved
from torch import nn

import archfront
from archfront.datasets.sources import load_data
from archfront.spaces.darts import Darts
from archfront.training.auxiliary import add_auxiliary_head
from archfront.training.batches import scoring_transform
from archfront.training.recipes import RECIPES, Recipe
from archfront.training.trainer import Training


@pytest.fixture(scope="module")
def digits_run(tmp_path_factory):
    options = {"objectives": "top1,macs,memory", "population": 4, "iterations": 2, "epochs": 1, "winners": 1}
    return archfront.search(data="digits", weights="none", out=tmp_path_factory.mktemp("digits") / "run", **options)


def onnx_top1(file, data):
    session, transform = onnxruntime.InferenceSession(file), scoring_transform(data.preprocessing(32))
    logits = [
        session.run(None, {"images": transform(data.test.open(row))[None].numpy()})[0] for row in range(len(data.test))
    ]
    return 100 * np.mean(np.concatenate(logits).argmax(axis=1) == data.test.labels)


@pytest.mark.slow
def test_the_transfer_search_learns_digits(digits_run):
    first, second = digits_run.summary["iterations"]
    assert second["hypervolume"] > first["hypervolume"]
    assert len(digits_run.trials) == 8
    winner = digits_run.winners.iloc[0]
    assert winner.top1 > 60
    assert winner.macs == winner.macs_counted
    assert onnx_top1(digits_run.folder / winner.file, load_data("digits")) == pytest.approx(winner.top1, abs=0.3)


@pytest.mark.slow
def test_every_format_of_an_export_runs(cli, digits_run):
    cli("export --out shipped", digits_run.folder)
    images, network = torch.randn(1, 3, 32, 32), digits_run.module()
    expected = network(images).detach()
    assert torch.allclose(torch.export.load("shipped/model.pt2").module()(images), expected, atol=1e-4)
    assert all(
        torch.equal(tensor, network.state_dict()[name])
        for name, tensor in safetensors.torch.load_file("shipped/model.safetensors").items()
    )
    theirs = MobileNetV3.build_from_config(json.loads(Path("shipped/net.config").read_text())).eval()
    theirs.load_state_dict(torch.load("shipped/init")["state_dict"])
    assert torch.allclose(theirs(images), expected, atol=1e-4)
    assert cli("score shipped/net.config --objectives macs --data digits").table.arch[0] == digits_run.winners.arch[0]
    card = json.loads(Path("shipped/card.json").read_text())
    assert (card["classes"], card["preprocessing"]["size"]) == (list("0123456789"), 32)
    assert card["figures"]["top1"]["source"] == "359 test images of digits"


@pytest.mark.slow
def test_int8_is_refused_past_the_stated_loss(cli, digits_run):
    assert (
        "nothing was exported"
        in cli("export --format onnx --int8 --max-loss -50 --out small", digits_run.folder, status=2).err
    )
    assert not Path("small").exists()
    cli("export --format onnx --int8 --max-loss 15 --out small", digits_run.folder)
    assert Path("small/model.int8.onnx").stat().st_size < Path("small/model.onnx").stat().st_size / 3
    assert json.loads(Path("small/card.json").read_text())["int8"]["top1"] == pytest.approx(
        onnx_top1("small/model.int8.onnx", load_data("digits"))
    )


@pytest.mark.slow
def test_export_by_budget_and_untrained_only_when_asked(cli):
    cli("search --space nb201 --resolution 8 --objectives graph_score,macs --budget 100 --winners 0 --out run")
    assert "--untrained" in cli("export run --max macs=3M", status=2).err
    chosen, trials = (
        cli("export run --max macs=3M --untrained --format onnx --out shipped").table,
        read("run/trials.csv"),
    )
    assert chosen.graph_score[0] == trials.graph_score[trials.macs <= 3e6].max()
    assert json.loads(Path("shipped/card.json").read_text())["weights"] == "untrained"
    saved("shipped/model.pt2", "mine")
    assert "would be overwritten" in cli("export run --max macs=3M --untrained --out shipped", status=2).err
    saved("model.onnx", "mine")
    assert "would be overwritten" in cli("export run --max macs=3M --untrained --out .", status=2).err
    assert "nearest miss" in cli("export run --max macs=1 --untrained", status=2).err
    assert "another network" in cli("export run --untrained --out shipped --arch", [CELL], status=2).err
    assert "choose from onnx" in cli("export run --untrained --format ofa --arch", [CELL], status=2).err


@pytest.mark.slow
def test_train_stores_weights_and_continues_from_them(cli, colours):
    cli("search --space nb201 --resolution 8 --objectives graph_score,macs --budget 20 --winners 1 --out run")
    trained = cli("train run --epochs 6 --batch-size 16 --data", colours).table
    assert trained.top1[0] > 90
    assert read("run/winners.csv").top1[0] == trained.top1[0]
    assert "from weights trained for 6 epochs" in cli("train run --epochs 1").table.weights[0]
    assert "choose from short" in cli("train run --recipe long", status=2).err


def test_a_resumed_training_equals_an_uninterrupted_one():
    data = load_data("digits")

    def trained(checkpoint, stop_at=None):
        torch.manual_seed(0)
        network, steps = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 10)), []

        def count(_rng):
            steps.append(None)
            if len(steps) == stop_at:
                raise KeyboardInterrupt

        Training(data, data.test, 4, Recipe(epochs=3), checkpoint=Path(checkpoint)).run(network, count)
        return network[0].weight

    with pytest.raises(KeyboardInterrupt):
        trained("broken.pt", stop_at=8)
    assert torch.equal(trained("broken.pt"), trained("whole.pt"))


def test_the_darts_recipe_and_auxiliary_head(colours):
    genes, data = Darts().parse(DARTS_V2), load_data(str(colours))
    with_head = add_auxiliary_head(Darts().module(genes), Darts().layout(genes), seed=0)
    assert sum(parameter.numel() for parameter in with_head.parameters()) == 5_979_528
    training = Training(data, data.train, 32, RECIPES["darts-imagenet"])
    optimizer = training._optimizer(with_head)
    training._schedule(optimizer).step_update(2 * training.steps)
    (group,) = optimizer.param_groups
    assert (group["lr"], group["momentum"], group["weight_decay"], group["nesterov"]) == (
        pytest.approx(0.1 * 0.97**2),
        0.9,
        3e-5,
        False,
    )


@pytest.mark.slow
def test_a_darts_winner_trains_on_two_processes_is_killed_and_resumes(cli, colours):
    cli("search --space darts --resolution 32 --classes 3 --objectives avg_deg,macs --budget 20 --winners 1 --out run")

    def launch():
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        torchrun = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
        arguments = f"{torchrun} -m archfront train run --data {colours} --epochs 4 --batch-size 48"
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
        return subprocess.Popen(
            [sys.executable, *arguments.split()],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    first = launch()
    while not list(Path("run").glob("checkpoints/*.pt")):
        assert first.poll() is None, first.communicate()[1]
        time.sleep(0.05)
    for rank in subprocess.check_output(["pgrep", "-P", str(first.pid)]).split():
        os.kill(int(rank), signal.SIGKILL)
    first.communicate()
    output, messages = launch().communicate()
    assert messages.count("resuming after epoch") == 1, messages
    assert output.count("Genotype") == 1
    winner = read("run/winners.csv").iloc[0]
    assert cli("evaluate run").table.top1[0] == winner.top1, "two processes count each image once, as one does"
    cli("export run --format safetensors,onnx --out shipped")
    weights = safetensors.torch.load_file("shipped/model.safetensors")
    assert (
        sum(tensor.numel() for name, tensor in weights.items() if name.endswith(("weight", "bias")))
        == winner.params_counted
    )


@pytest.mark.slow
def test_an_extended_transfer_search_equals_an_uninterrupted_one(colours):
    options = {
        "data": colours,
        "weights": "none",
        "objectives": "top1,macs",
        "population": 4,
        "epochs": 1,
        "winners": 0,
    }
    whole = archfront.search(budget=12, **options).trials
    assert len(whole) == 12
    for stopped_at in (4, 6):
        assert archfront.resume(archfront.search(budget=stopped_at, **options), budget=12).trials.equals(whole)
