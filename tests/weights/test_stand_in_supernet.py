"""A supernet file in OFA's format and a validation set give a top-1 that is known in advance."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from support import read, saved, uniform_subnet, write_images

import archfront
from archfront.datasets.imagenet import imagenet_classes
from archfront.datasets.preprocessing import Preprocessing
from archfront.datasets.sources import load_data
from archfront.training.accuracy import accuracies
from archfront.training.batches import scoring_transform
from archfront.training.ridge import fit_head, labelled
from archfront.weights.supernet import elastic_network

CLASSES = [7, 500, 999]
SUBNETS = [uniform_subnet(ks=3, e=3, d=depth, r=32) for depth in (2, 3)]
TRANSFORM = scoring_transform(Preprocessing(size=32, resize=32))


def write_set(folder, count, seed):
    return write_images(folder, [imagenet_classes()[label] for label in CLASSES], count, seed=seed)


@pytest.fixture(scope="module")
@torch.no_grad()
def supernet_file(tmp_path_factory):
    """Write a supernet that tells three colours apart only if its batch norm has the statistics of all three."""
    folder = tmp_path_factory.mktemp("supernet")
    images = load_data(write_set(folder / "fitted", 20, seed=1)).unsplit
    network = elastic_network(1.0, 1000, seed=3)
    network.set_active_subnet(3, 3, 2)
    norms = [each for each in network.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for norm in norms:
        # Where activations are nearly linear, random layers pass colour on and do not magnify noise.
        norm.bias.fill_(2 * norm.weight[0])
    linear, network.classifier = network.classifier, torch.nn.Identity()
    features = network.train()(torch.stack([TRANSFORM(images.open(row)) for row in range(len(images))]))
    weight, bias = fit_head(features, labelled(images, 1000, features.device)).as_linear()
    network.classifier = linear
    linear.linear.weight.copy_(weight)
    linear.linear.bias.copy_(bias)
    for norm in norms:
        norm.running_mean.fill_(3)
    assert accuracies([network.eval()], images, TRANSFORM)[0].top1 < 40
    # The published files call a block's layers by this older name.
    state = {
        name.replace(".conv.", ".mobile_inverted_conv.", 1) if name.startswith("blocks") else name: tensor
        for name, tensor in network.state_dict().items()
    }
    torch.save({"state_dict": state}, folder / "ofa_mbv3_d234_e346_k357_w1.0")
    return folder / "ofa_mbv3_d234_e346_k357_w1.0"


@pytest.fixture(scope="module")
def validation_set(tmp_path_factory):
    """Write enough images that batches in class order would each hold one class. Some are mislabelled."""
    folder = write_set(tmp_path_factory.mktemp("imagenet") / "val", 200, seed=2)
    first, second, _ = sorted(folder.iterdir())
    for number in range(50):
        (first / f"{number}.png").rename(second / f"wrong-{number}.png")
    return folder.parent


def expected_top1(validation_set, seed=0):
    return 100 * np.mean(["wrong" not in name for name in load_data(validation_set, seed).test.names()])


@pytest.fixture
def run(cli):
    saved("t.csv", "arch,merit\n" + "".join(f'"{arch}",{merit}\n' for merit, arch in enumerate(SUBNETS)))
    # Small images let the subnets be small, and the run is then one that has seen none of the validation set.
    flags = "--table t.csv --objectives merit,macs --maximize merit --resolution 32 --winners 0 --out run"
    cli("search", flags, "--data", write_set(Path("few/val"), 2, seed=5).parent)
    return "run"


def test_a_table_of_subnets_scores_what_the_weights_should(supernet_file, validation_set):
    table = archfront.evaluate(SUBNETS, data=validation_set, weights=supernet_file)
    assert table.images.tolist() == [300, 300]
    assert table.top1.tolist() == pytest.approx([expected_top1(validation_set)] * 2)
    assert 85 < table.top1[0] < 97


@pytest.mark.slow
def test_a_run_says_what_it_will_do_and_keeps_each_score_as_it_comes(
    cli, run, supernet_file, validation_set, monkeypatch
):
    given = "--data", validation_set, "--weights", supernet_file
    with monkeypatch.context() as patch:
        scored = []

        def stop_at_the_second(*arguments):
            scored.append(arguments)
            if len(scored) == 2:
                raise KeyboardInterrupt
            return accuracies(*arguments)

        patch.setattr("archfront.training.accuracy.accuracies", stop_at_the_second)
        message = cli("evaluate", run, *given, status=130).err
    assert "recompute batch norm on 300 other images and score 2 winners on 300 test images. It takes" in message
    assert message.index("This will") < message.index("Winner 1: top-1")
    right = pytest.approx(expected_top1(validation_set))
    assert read("run/winners.csv").top1.fillna(0).tolist() == [right, 0]

    assert cli("evaluate --winner 2", run, *given).table[["top1", "images"]].to_numpy().tolist() == [[right, 300]]
    assert cli("evaluate run/winners/winner-2.onnx --data", validation_set).table.top1.tolist() == [right]
    assert "recalibrated" in json.loads(Path("run/winners/winner-2.json").read_text())["weights"]
    assert "winners 1 to 2" in cli("evaluate run --winner 3", status=2).err
