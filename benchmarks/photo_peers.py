"""What an engineer would do without archfront: fine-tune timm's models, with or without Torch-Pruning first.

Run alone, it sweeps their recipes on training images: python benchmarks/photo_peers.py
"""

import io
import math
import time
import warnings
from itertools import product
from typing import NamedTuple

import numpy as np
import timm
import torch
import torch_pruning
from common import photo_set
from sklearn.linear_model import LogisticRegression
from timm.optim import create_optimizer_v2
from torch import nn
from torch.nn.functional import cross_entropy
from torchvision.transforms import v2

from archfront.datasets.images import Images
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised
from archfront.datasets.sources import load_data

SMALL, LARGE, V4 = "mobilenetv3_small_100", "mobilenetv3_large_100", "mobilenetv4_conv_small"
BATCH_SIZE = 16


class Peer(NamedTuple):
    """A timm model at an input size, optionally pruned."""

    model: str
    size: int
    pruned: float = 0
    """The share of each layer's channels that is removed."""


class Recipe(NamedTuple):
    """A learning rate, and whether batch norm is in training mode."""

    rate: float
    trains_norms: bool


FINE_TUNED = [Peer(SMALL, 64), Peer(SMALL, 96), Peer(SMALL, 160), Peer(V4, 160), Peer(LARGE, 160)]
PRUNED = [
    Peer(SMALL, 96, 0.5),
    Peer(SMALL, 128, 0.25),
    Peer(SMALL, 192, 0.25),
    Peer(LARGE, 128, 0.5),
    Peer(LARGE, 160, 0.25),
]
# By whether the model is pruned: the best of the sweep below. On unpruned models 1e-4 ties, but harms MobileNetV4.
RECIPES = {False: Recipe(3e-5, trains_norms=False), True: Recipe(3e-4, trains_norms=True)}


def trained(peer: Peer, images: Images, fit: str, seconds: float, seed: int, recipe: Recipe | None = None) -> nn.Module:
    """Train a peer for `seconds`: a linear probe, and then AdamW on every layer with a cosine schedule."""
    recipe, deadline = recipe or RECIPES[bool(peer.pruned)], time.perf_counter() + seconds
    torch.manual_seed(seed)
    labels = torch.from_numpy(images.labels)
    model = timm.create_model(peer.model, pretrained=True, num_classes=int(labels.max()) + 1).eval()
    inputs = pixels(images, peer.size, fit)
    if peer.pruned:
        _prune(model, peer, inputs, labels)
    _fit_linear_probe(model.to(memory_format=torch.channels_last), inputs, labels)
    wider = pixels(images, round(peer.size / 0.875), fit, crop_fraction=1)
    view = v2.Compose([v2.RandomResizedCrop(peer.size, (0.6, 1), (0.85, 1.18)), v2.RandomHorizontalFlip()])
    optimizer = create_optimizer_v2(model, "adamw", lr=recipe.rate, weight_decay=0.01, fused=True)
    model.train(recipe.trains_norms)
    start, order = time.perf_counter(), []
    while (done := (time.perf_counter() - start) / (deadline - start)) < 1 and deadline > start:
        if len(order) < BATCH_SIZE:
            order += torch.randperm(len(labels)).tolist()
        rows, order = order[:BATCH_SIZE], order[BATCH_SIZE:]
        for group in optimizer.param_groups:
            group["lr"] = recipe.rate * min(done / 0.1, (1 + math.cos(math.pi * done)) / 2)
        batch = torch.stack([view(wider[row]) for row in rows]).contiguous(memory_format=torch.channels_last)
        optimizer.zero_grad()
        cross_entropy(model(batch), labels[rows], label_smoothing=0.1).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
        optimizer.step()
    return model.eval()


def pixels(images: Images, size: int, fit: str, crop_fraction: float = 0.875) -> torch.Tensor:
    steps = Preprocessing(size=size, resize=int(size / crop_fraction) if fit == "crop" else size, fit=fit)
    return torch.from_numpy(
        normalised(np.stack([fitted(images.open(row), steps) for row in range(len(images))]), steps)
    )


@torch.no_grad()
def top1(model: nn.Module, images: Images, size: int, fit: str) -> float:
    logits = torch.cat([model(batch) for batch in pixels(images, size, fit).split(32)])
    return 100 * float(np.mean(logits.argmax(dim=1).numpy() == images.labels))


def onnx_of(model: nn.Module, size: int) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        plain = model.to(memory_format=torch.contiguous_format)
        torch.onnx.export(plain, (torch.zeros(1, 3, size, size),), file, dynamo=False, opset_version=17)
    return file.getvalue()


@torch.no_grad()
def _fit_linear_probe(model: nn.Module, inputs: torch.Tensor, labels: torch.Tensor) -> None:
    features = torch.cat(
        [model.forward_head(model.forward_features(batch), pre_logits=True) for batch in inputs.split(32)]
    )
    mean, scale = features.mean(dim=0), features.std(dim=0).mean()
    fit = LogisticRegression(C=0.01, max_iter=200).fit(((features - mean) / scale).numpy(), labels.numpy())
    model.classifier.weight.copy_(torch.from_numpy(fit.coef_) / scale)
    model.classifier.bias.copy_(torch.from_numpy(fit.intercept_) - model.classifier.weight @ mean)


def _prune(model: nn.Module, peer: Peer, inputs: torch.Tensor, labels: torch.Tensor) -> None:
    """Prune by Taylor importance on the user's images, to multiples of 8, and recalibrate batch norm."""
    sample = torch.randperm(len(labels))[:160]
    _fit_linear_probe(model, inputs[sample], labels[sample])
    for rows in sample[:64].split(BATCH_SIZE):
        cross_entropy(model(inputs[rows]), labels[rows], label_smoothing=0.1).backward()
    # Pruning the residual stream as well does far worse.
    outer = ("conv_stem", "conv_pwl", "conv_reduce", "blocks.0.0.conv_pw", "classifier")
    ignored = [layer for name, layer in model.named_modules() if name.endswith(outer)]
    importance = torch_pruning.importance.GroupTaylorImportance()
    torch_pruning.pruner.BasePruner(
        model, inputs[:1], importance, pruning_ratio=peer.pruned, round_to=8, ignored_layers=ignored
    ).step()
    model.zero_grad()
    torch.optim.swa_utils.update_bn(inputs[sample].split(32), model)
    model.eval()


def sweep(seconds: float = 12) -> None:
    """Print the held-out top-1 of each recipe, from which `RECIPES` was chosen."""
    unpruned = product(
        [Peer(SMALL, 96)], map(Recipe, (3e-5, 1e-4, 3e-4, 3e-4, 1e-3), (False, False, False, True, True))
    )
    pruned = product([Peer(SMALL, 96, 0.25)], map(Recipe, (1e-4, 3e-4, 1e-4), (True, True, False)))
    with photo_set("flowers") as flowers, photo_set("trash") as trash:
        splits = [load_data(folder, quiet=True).train.split(0.4, seed=0) for folder in (flowers, trash)]
        for peer, recipe in [*unpruned, *pruned]:
            scores = [
                top1(trained(peer, fit, "crop", seconds, 0, recipe), out, peer.size, "crop") for fit, out in splits
            ]
            print(peer, recipe, f"{np.mean(scores):.1f}", flush=True)


if __name__ == "__main__":
    sweep()
