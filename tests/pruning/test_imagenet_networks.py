"""Networks that keep a timm model's ImageNet classifier."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from support import read, write_images
from timm_support import random_timm_model

import archfront
from archfront import InputError
from archfront.datasets.imagenet import imagenet_classes, readable_names
from archfront.datasets.sources import load_data
from archfront.pruning.imagenet_model import fit_feature_repair
from archfront.pruning.imagenet_space import IMAGENET_MODELS, PretrainedImageNet
from archfront.pruning.imagenet_weight_source import ImageNetWeights
from archfront.pruning.space import Pretrained
from archfront.training.batches import scoring_transform
from archfront.training.distributed import device

TINY = "--space timm:test_efficientnet --resolution 64,96 --objectives top1,macs --budget 12 --population 4"


@pytest.fixture(scope="module")
def validation_set(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("imagenet") / "val", imagenet_classes()[:6], 4, size=130)


def source_for(name, model, images, size):
    torch.save(model.state_dict(), "model.pth")
    space = PretrainedImageNet(models=(name,), resolutions=(size,))
    return ImageNetWeights(space, load_data(images), str(Path("model.pth").absolute()))


@pytest.mark.parametrize(
    "name",
    [
        "test_efficientnet",
        IMAGENET_MODELS[0],
        *(pytest.param(each, marks=pytest.mark.slow) for each in (*IMAGENET_MODELS[1:], "resnet18")),
    ],
)
@torch.no_grad()
def test_a_stock_network_is_timms_model_with_timms_preprocessing(name, validation_set):
    model = random_timm_model(name)
    source = source_for(name, model, validation_set, 64)
    (stock,) = source.space.search_guide().baselines
    config = timm.data.resolve_model_data_config(model) | {"input_size": (3, 64, 64)}
    image = source.data.test.open(0)
    pixels = timm.data.create_transform(**config)(image)
    assert torch.allclose(scoring_transform(source.preprocessing(stock))(image), pixels, atol=1e-5)
    assert torch.allclose(source.network(stock)(pixels[None]), model(pixels[None]), atol=2e-3)


@pytest.mark.parametrize("name", ["test_efficientnet", IMAGENET_MODELS[0]])
@torch.no_grad()
def test_the_shipped_module_has_the_repair_and_gives_the_answers_that_were_scored(name, validation_set):
    model = random_timm_model(name)
    source = source_for(name, model, validation_set, 64)
    genes = source.space.search_guide().first_generation[-1:]
    (finished,) = source.finished(genes, None)

    def logits(network, images, transform):
        return network(torch.stack([transform(images.open(row)) for row in range(len(images))]))

    own = scoring_transform(finished.preprocessing)
    probability = logits(finished.network, source.data.test, own).softmax(dim=1).amax(dim=1)
    assert np.allclose(probability, finished.accuracy.probability, rtol=1e-3)
    # The repair gives the features that enter the classifier the stock model's mean.
    first = "conv_head" if hasattr(model, "norm_head") else "classifier"
    wanted = []
    getattr(model, first).register_forward_hook(lambda _, __, output: wanted.append(output.flatten(1).mean(dim=0)))
    logits(model, source.data.validation, timm.data.create_transform(**timm.data.resolve_model_data_config(model)))
    pruned = source._network(source.space.decode(genes[0]))
    pooled = logits(lambda images: pruned.extractor()(images.to(device())), source.data.validation, own)

    def error(classifier):
        weight, bias = classifier.hidden[0].tensors if classifier.hidden else classifier[1:]
        return (pooled.mean(dim=0) @ weight.flatten(1).T + bias - wanted[0].to(device())).norm()

    assert error(pruned.classifier) < 1e-3 * error(source._model(pruned.arch).classifier)


def test_the_features_that_a_search_scores_come_from_repairs_that_left_them_out(monkeypatch):
    monkeypatch.setattr("archfront.pruning.imagenet_model.PRIOR_IMAGES", 10)
    generator = torch.Generator().manual_seed(0)
    features, targets = torch.randn(2, 200, 300, generator=generator, dtype=torch.float64)
    full_fit, left_out = fit_feature_repair(features, targets)
    others = fit_feature_repair(features[1:], targets[1:])[0]
    assert torch.allclose(left_out[0], features[0] @ others.matrix + others.shift, atol=0.01)
    assert not torch.allclose(left_out[0], features[0] @ full_fit.matrix + full_fit.shift, atol=0.5)


def test_texts_round_trip_and_say_which_classifier_they_have():
    space = PretrainedImageNet()
    genes = np.concatenate([space.sample(50, np.random.default_rng(0)), *space.search_guide()[:2]])
    texts = space.texts(genes)
    assert (space.parse_all(texts) == genes).all()
    assert archfront.score(texts[-1], objectives="params").params[0] > 2e6
    stock = "mobilenetv3_small_100@224:4s,4,4,4s,4s,4s,4s,4s,4s,4s,4s,4,4:stock"
    with pytest.raises(InputError, match="needs --imagenet"):
        Pretrained().parse(stock)
    with pytest.raises(InputError, match="needs --no-imagenet"):
        space.parse("mobilenetv3_small_100@128:4s,4,0,3s,2:3d")
    for other in (stock.replace("4,4:", "4:"), stock.replace("224:4s", "224:4")):
        with pytest.raises(InputError, match="the nearest is"):
            space.parse(other)


def test_a_search_keeps_the_classifier_and_never_scores_what_it_chose_on(cli, validation_set, tiny_imagenet_checkpoint):
    found = cli("search --out run", TINY, "--data", validation_set, "--weights", tiny_imagenet_checkpoint)
    assert "stock model" in found.err
    assert found.table.top1_margin.gt(0).all()
    assert read("run/baselines.csv").resolution.tolist() == [64, 96]
    card = json.loads(Path("run/winners/winner-1.json").read_text())
    assert (card["classes"], card["class_names"]) == (imagenet_classes(), readable_names(imagenet_classes()))
    assert card["answers"]["per_class"][0]["class"] == "tench"
    answers = archfront.predict("run/winners/winner-1.onnx", validation_set)
    assert answers["class"].tolist() == readable_names(answers.wordnet_id) != answers.wordnet_id.tolist()

    # The same images under other names, and six new ones.
    new = write_images(Path("more"), imagenet_classes()[:6], 1, size=130, seed=1)
    for number, file in enumerate(sorted(validation_set.rglob("*.png"))):
        shutil.copy(file, new / file.parent.name / f"renamed-{-number}.png")
    for target in ("run/winners/winner-1.onnx", "run --winner 1"):
        assert cli("evaluate", target, "--data", validation_set).table.images.tolist() == [12]
        assert cli("evaluate", target, "--data more").table.images.tolist() == [18]
    assert "no train/" in cli("train run", status=2).err


def test_a_checkpoint_for_other_classes_is_refused_with_the_flag(cli, validation_set, tiny_checkpoint):
    message = cli("search", TINY, "--data", validation_set, "--weights", tiny_checkpoint, status=2).err
    assert "has 7 classes, not ImageNet's 1000. Give --no-imagenet" in message


@pytest.mark.slow
@pytest.mark.parametrize("selector", ["nsga3", "astar", "hv"])
def test_every_objective_and_selector_applies(cli, selector, validation_set, tiny_imagenet_checkpoint):
    flags = (
        "--space timm:test_efficientnet --resolution 64,96 --objectives top1,avg_deg,latency,macs,memory --winners 3"
    )
    given = "--data", validation_set, "--weights", tiny_imagenet_checkpoint
    winners = cli("search --out run --population 4 --selector", selector, flags, *given).table
    assert winners[["top1", "avg_deg", "latency_measured", "memory"]].notna().all(axis=None)
    assert not read("run/trials.csv").isna().any(axis=None)
