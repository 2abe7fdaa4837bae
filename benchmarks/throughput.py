"""Training beside a bare torch loop, memory as the data grows, and two workers beside none. Run it when idle."""

import shutil
from pathlib import Path

import numpy as np
import torch
from common import archfront, check, cifar_subset, finish, seconds_of
from torchvision.datasets import ImageFolder

from archfront.datasets.sources import load_data
from archfront.spaces.nb201 import Nb201
from archfront.spaces.ofa import Ofa
from archfront.training.batches import training_transform
from archfront.training.recipes import Recipe
from archfront.training.trainer import Training

IMAGES = 3200


def training(folder: Path) -> None:
    data, recipe, space = load_data(str(folder)), Recipe(epochs=1), Ofa(10, (32,), small_images=True)
    transform = training_transform(data.preprocessing(32), recipe, mirrors=True)
    subset = torch.utils.data.Subset(ImageFolder(folder / "train", transform), range(IMAGES))

    def bare(network: torch.nn.Module) -> None:
        optimizer = torch.optim.AdamW(network.train().parameters())
        for pixels, labels in torch.utils.data.DataLoader(subset, recipe.batch_size, shuffle=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(pixels), labels).backward()
            optimizer.step()

    ours = Training(data, data.train.sample(IMAGES, 0), 32, recipe).run
    own, theirs = np.min(
        [[seconds_of(train, space.module(space.extremes()[0])) for train in (ours, bare)] for _ in range(3)], axis=0
    )
    check(f"training: {IMAGES / own:.0f} images/s over a bare loop's {IMAGES / theirs:.0f}", theirs / own, at_least=0.9)


def memory(folder: Path) -> None:
    space = Ofa(10, (32,), small_images=True)
    (subnets := folder.parent / "subnets.txt").write_text(
        "\n".join(space.texts(space.sample(1, np.random.default_rng(0))))
    )
    shutil.copytree(folder, larger := folder.parent / "larger")
    for copy in range(4):
        for part in ("train", "test"):
            for images in (folder / part).iterdir():
                shutil.copytree(images, larger / part / images.name / str(copy))
    small, large = (
        archfront("evaluate", subnets, "--data", data, "--weights", "none", "--epochs", 1).gigabytes
        for data in (folder, larger)
    )
    check(f"five times the images: {large:.2f} GB over {small:.2f} GB", large / small, at_most=1.1)


def workers(folder: Path) -> None:
    (cells := folder / "cells.txt").write_text("\n".join(Nb201().texts(Nb201().sample(300, np.random.default_rng(0)))))
    alone, shared = (archfront("score", cells, "--objectives", "jacob_cov", *flags) for flags in ((), ("--workers", 2)))
    check("two workers: rows that differ", sum(map(str.__ne__, alone.output.split(), shared.output.split())), at_most=0)
    check(
        f"two workers, Ray's start included: {alone.seconds:.0f} s over {shared.seconds:.0f} s",
        alone.seconds / shared.seconds,
        at_least=1.6,
    )


if __name__ == "__main__":
    with cifar_subset() as cifar:
        training(cifar)
        memory(cifar)
        workers(cifar.parent)
    finish()
