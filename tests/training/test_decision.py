"""Decision rules, on Gaussian classes whose best rule is known."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import write_images

import archfront
from archfront.datasets.balance import balanced_accuracy, class_weights, recalls
from archfront.training.decision import fit_decision
from archfront.training.ridge import Labelled


def drawn(counts, seed):
    """Return scores that lean towards the first class, as a head's do when that is the largest."""
    labels = np.repeat(range(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(labels), len(counts)))
    scores = 0.2 * (1.5 * np.eye(len(counts))[labels] + noise) + 0.4 * np.eye(len(counts))[0]
    parts = labels, np.arange(len(labels)), class_weights(labels, len(counts))
    return torch.from_numpy(scores).float(), Labelled(*map(torch.from_numpy, parts))


def test_rare_classes_are_found_and_probabilities_stay_calibrated():
    decision, (scores, new) = fit_decision(*drawn([1800, 100, 100], 0), {}), drawn([18000, 1000, 1000], 1)
    assert balanced_accuracy(new.labels, scores.argmax(dim=1)) < 60
    assert balanced_accuracy(new.labels, decision(scores).argmax(dim=1)) > 74
    probabilities = (decision(scores) - decision.offsets).softmax(dim=1)
    assert probabilities.mean(dim=0).tolist() == pytest.approx([0.9, 0.05, 0.05], abs=0.015)


def test_one_held_out_image_a_class_does_not_spoil_a_fair_head():
    def scored(labels, seed):
        noise = torch.randn(len(labels), 60, generator=torch.Generator().manual_seed(seed))
        return 0.15 * (3 * torch.eye(60)[labels] + noise)

    labels, new = torch.tensor([0, 0, 0, *range(60)]), torch.arange(60).repeat(100)
    held_out = Labelled(labels, torch.arange(63), torch.from_numpy(class_weights(labels.numpy(), 60)))
    decision, scores = fit_decision(scored(labels, 0), held_out, {}), scored(new, 1)
    before, after = (balanced_accuracy(new, each.argmax(dim=1)) for each in (scores, decision(scores)))
    assert after > before - 4


def test_even_classes_are_only_scaled():
    decision = fit_decision(*drawn([100, 80, 60], 0), {})
    assert not decision.bias.any()
    assert not decision.offsets.any()


def test_a_required_recall_holds_on_new_images_though_few_set_it():
    scores, new = drawn([2000, 2000, 2000], 99)
    decisions = [fit_decision(*drawn([300, 12, 40], seed), {1: 90}) for seed in range(30)]
    assert 89 < np.mean([recalls(new.labels, each(scores).argmax(dim=1))[1] for each in decisions]) < 97


@pytest.mark.parametrize("space", ["nb201 --resolution 8", pytest.param("ofa --weights none", marks=pytest.mark.slow)])
def test_a_required_recall_holds_in_a_space_that_is_trained_and_after_more_training(cli, space):
    """The two classes look the same, so only the rule can find the rare one."""
    write_images(Path("set"), ["good"], 320)
    write_images(Path("set"), ["cracked"], 150, seed=1)
    flags = "--objectives balanced_top1,macs --min recall:cracked=95 --budget 2 --population 2 --winners 1 --epochs 1"
    searched = cli(f"search --space {space} --data set --out run", flags).table
    assert searched["recall:cracked_search"][0] >= 95
    assert 40 < searched.balanced_top1_search[0] < 70
    new = write_images(Path("new"), ["cracked"], 60, seed=2)
    assert (archfront.predict("run/winners/winner-1.onnx", new)["class"] == "cracked").mean() >= 0.85
    cli("train run --epochs 1 --replace")
    assert (archfront.predict("run/winners/winner-1.onnx", new)["class"] == "cracked").mean() >= 0.85
