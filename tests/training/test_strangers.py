"""`known`, and calibrated probabilities."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import write_images

import archfront
from archfront.training.accuracy import accuracy_from_summary, summarise_logits
from archfront.training.calibration import fit_calibration
from archfront.training.familiarity import KNOWN_SHARE, fit_familiarity, known_threshold

SEARCHES = {
    "pruned": "--space timm:test_efficientnet --resolution 64 --objectives top1,macs --budget 4",
    "from scratch": "--space nb201 --resolution 8 --objectives params,macs --min params=300k --budget 20 --epochs 2",
}


def test_a_threshold_from_leaving_out_whole_objects_holds_for_new_ones():
    """With more features than images, the fitted scores of the training images would set it far too high."""
    torch.manual_seed(0)
    groups, strangers = torch.arange(600) // 3, torch.randn(2, 300, 1000) + 0.2
    features = torch.randn(200, 1000)[groups] + 0.1 * torch.randn(600, 1000)
    score = fit_familiarity(features, groups, strangers[0], torch.randn(600, 4))
    own, other = (
        (new @ score.weight + score.bias >= known_threshold(score.left_out)).float().mean()
        for new in (torch.randn(2000, 1000), strangers[1])
    )
    assert own == pytest.approx(KNOWN_SHARE, abs=0.025)
    assert other < 0.02


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
def test_the_temperature_undoes_a_networks_overconfidence(temperature):
    logits = 2 * torch.randn(3000, 5, generator=(generator := torch.Generator().manual_seed(0)))
    labels = logits.softmax(dim=1).multinomial(1, generator=generator)[:, 0]
    score = accuracy_from_summary(summarise_logits(temperature * logits, labels), labels.numpy())
    assert fit_calibration(score, labels.numpy()).temperature == pytest.approx(temperature)


@pytest.mark.parametrize("search", SEARCHES)
def test_strangers_are_not_known_to_predict_or_to_the_cards_own_code(
    cli, colours, tiny_checkpoint, search, monkeypatch
):
    weights = ["--weights", tiny_checkpoint] if search == "pruned" else []
    cli("search --winners 1 --out run --data", colours, SEARCHES[search], weights)
    cli("export run --format onnx --out shipped")
    own = archfront.predict("shipped", write_images(Path("new"), ["red", "green", "blue"], 30, seed=1))
    assert own.known.mean() > 0.85
    stripes = np.kron(np.random.default_rng(0).integers(256, size=(20, 4, 1, 1)), np.ones((1, 8, 32, 3)))
    assert archfront.predict("shipped", stripes.astype(np.uint8)).known.mean() < 0.25
    photos = {True: Image.open(own.file[own.known.idxmax()]).copy(), False: Image.new("RGB", (32, 32), "silver")}
    monkeypatch.chdir("shipped")
    for is_known, photo in photos.items():
        photo.save("photo.jpg", "PNG")
        exec(json.loads(Path("card.json").read_text())["usage"], names := {})
        assert names["known"] == is_known
