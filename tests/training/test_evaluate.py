from collections import Counter
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from support import read, saved, uniform_subnet, write_images

from archfront import InputError
from archfront.datasets.imagenet import imagenet_classes
from archfront.datasets.images import Images
from archfront.datasets.sources import load_data
from archfront.spaces.ofa import Ofa
from archfront.training.accuracy import accuracy_from_summary, summarise_logits
from archfront.weights.ofa_checkpoint import load_supernet
from archfront.weights.supernet import Supernet, elastic_network

NAME = "ofa_mbv3_d234_e346_k357_w1.0"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """A file in the format of OFA's published supernet, whose classifier prefers class 1 and then class 0."""
    state = elastic_network(1.0, 1000, seed=7).state_dict()
    state["classifier.linear.bias"][:2] = torch.tensor([500, 1000])
    # The published files call a block's layers by this older name.
    older = {
        name.replace(".conv.", ".mobile_inverted_conv.", 1) if name.startswith("blocks") else name: tensor
        for name, tensor in state.items()
    }
    torch.save({"state_dict": older}, path := tmp_path_factory.mktemp("served") / NAME)
    return path


@pytest.fixture
def imagenet():
    for part, count in (("train", 4), ("val", 2)):
        write_images(Path("imagenet", part), imagenet_classes()[:4], count, size=140, seed=count)
    return "imagenet"


def test_an_inherited_subnet_computes_what_the_supernet_does():
    supernet, images = Supernet([1.0, 1.2], 10), torch.randn(4, 3, 32, 32)
    for parameter in supernet.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    for row in Ofa(10, (32,), (1.0, 1.2), True).sample(3, np.random.default_rng(0)):
        assert torch.allclose(supernet.inherit(row)(images), supernet.activate(row).eval()(images), atol=1e-4)


def test_top1_and_top5_count_the_rank_of_the_label():
    logits, labels = -torch.arange(8.0).repeat(4, 1), torch.tensor([0, 1, 4, 5])
    accuracy = accuracy_from_summary(summarise_logits(logits, labels), labels.numpy())
    assert (accuracy.top1, accuracy.top5, accuracy.predicted.tolist()) == (25, 75, [0] * 4)


def test_the_supernet_trains_mostly_the_genes_of_the_archive(monkeypatch):
    space, supernet, rng, drawn = Ofa(10, (32,), small_images=True), Supernet([1.0], 10), np.random.default_rng(0), []
    archive = np.array([space.parse(uniform_subnet(ks=7, e=6, d=4, r=32))])
    monkeypatch.setattr(supernet, "activate", drawn.append)
    supernet.adapt(space, archive, SimpleNamespace(run=lambda _, before_step: [before_step(rng) for _ in range(50)]))
    assert 0.8 < np.mean(drawn == archive) < 1


def test_the_checkpoint_is_downloaded_once_and_each_image_decoded_once_for_each_size(
    cli, checkpoint, imagenet, monkeypatch, tmp_path
):
    monkeypatch.setenv("ARCHFRONT_CACHE", str(tmp_path / "cache"))
    saved("a.txt", "\n".join(uniform_subnet(ks, r=size) for ks in (3, 5) for size in (128, 132)))
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("ARCHFRONT_OFA_URL", f"http://127.0.0.1:{server.server_port}")
        message = cli("evaluate a.txt --data", imagenet, status=2).err
        assert NAME in message
        assert "--weights none" in message
        assert "timm:" not in message
        Path(NAME).symlink_to(checkpoint)
        load_supernet(None, [1.0], load_data(imagenet))
        server.shutdown()
    # Beside a GPU, other processes would decode the images.
    monkeypatch.setattr("archfront.training.batches.MAX_WORKERS", 0)
    decoded, decode = Counter(), Images.open
    monkeypatch.setattr(
        Images, "open", lambda images, row: decoded.update([images.sources[row]]) or decode(images, row)
    )
    table = cli("evaluate a.txt --data", imagenet).table
    assert table.top1.tolist() == [25] * 4
    assert (table.top5 >= 50).all()
    assert [count for path, count in decoded.items() if "/val/" in path] == [2] * 8


def test_weights_are_loaded_strictly(checkpoint, imagenet):
    data, state = load_data(imagenet), torch.load(checkpoint)["state_dict"]
    with pytest.raises(InputError, match=r"supernet of width 1\.2"):
        load_supernet(str(checkpoint), [1.2], data)
    for content in ({}, dict(list(state.items())[1:])):
        torch.save({"state_dict": content}, "partial")
        with pytest.raises(InputError, match="lacks"):
            load_supernet("partial", [1.0], data)


@pytest.mark.slow
def test_a_search_with_imagenet_measures_its_winners(cli, checkpoint, imagenet):
    flags = "--objectives top1_pred,macs --resolution 128 --budget 20 --winners 1 --out run"
    finished = cli("search", flags, "--data", imagenet, "--weights", checkpoint)
    assert finished.table.top1.tolist() == [25]
    assert "recalibrated" in finished.table.weights[0]
    assert "measured winners" in finished.err
    Path("imagenet/train").rename("elsewhere")
    assert cli("evaluate run").table.top1.tolist() == [25], "a network that has its weights needs no training images"
    assert cli("evaluate run --weights", checkpoint).table.images.tolist() == [4], "half is set apart for batch norm"


def test_other_classes_get_a_new_head(cli, checkpoint, colours):
    assert (
        "random weights"
        in cli(
            "evaluate --epochs 0 --data",
            colours,
            "--weights",
            checkpoint,
            saved("a.txt", uniform_subnet(r=32)),
            status=2,
        ).err
    )
    assert (
        "trained for 1 epoch"
        in cli("evaluate a.txt --epochs 1 --data", colours, "--weights", checkpoint).table.weights[0]
    )


@pytest.mark.slow
def test_evaluating_a_run_on_other_classes_rebuilds_its_winners(cli, colours):
    cli("search --space nb201 --resolution 8 --objectives graph_score,macs --budget 50 --winners 2 --out run")
    measured = cli("evaluate run --epochs 8 --data", colours).table
    assert measured.top1[0] > 90
    winners = read("run/winners.csv")
    assert winners.top1.tolist() == measured.top1.tolist()
    assert (winners.macs_counted == winners.macs - 7 * 64).all()
    assert "has other classes" in cli("evaluate run --data digits", status=2).err


@pytest.mark.slow
def test_a_timm_model_scores_as_in_timms_own_pipeline(cli):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform, hits = timm.data.create_transform(**timm.data.resolve_model_data_config(model)), []
    for number in range(12):
        image = Image.fromarray(load_sample_images().images[number % 2][10 * number :, : 640 - 20 * number])
        # Each crop is filed under its first, third or ninth likeliest class.
        rank = (0, 2, 8)[number % 3]
        label = model(transform(image)[None]).argsort(descending=True)[0, rank]
        (folder := Path("photos/val", imagenet_classes()[label])).mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{number}.png")
        hits.append((rank < 1, rank < 5))
    table = cli("evaluate timm:resnet18.a1_in1k --data photos").table
    assert [table.top1[0], table.top5[0]] == pytest.approx(100 * np.mean(hits, axis=0))
