"""Training beside a bare torch loop, memory as the data grows, and two workers beside none. Run it when idle."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import archfront, check, photo_set, run_parts, seconds_of

from archfront.datasets.sources import load_data
from archfront.spaces.nb201 import Nb201
from archfront.spaces.ofa import Ofa
from archfront.training.batches import batches, training_transform
from archfront.training.distributed import device, within_usable_cores
from archfront.training.recipes import Recipe
from archfront.training.trainer import Training

IMAGES = 3200


def training(folder: Path) -> None:
    data, recipe, space = load_data(str(folder)), Recipe(epochs=1), Ofa(10, (32,), small_images=True)
    transform = training_transform(data.preprocessing(32), recipe, {"mirror", "crop"})
    images = data.train.sample(IMAGES, 0)

    def bare(network: torch.nn.Module) -> None:
        """With the same loader, threads, memory format and optimizer, so that only the loops differ."""
        network.to(device(), memory_format=torch.channels_last).train()
        optimizer = torch.optim.AdamW(network.parameters(), fused=True)
        plan = np.random.default_rng(0).permutation(IMAGES).reshape(-1, recipe.batch_size).tolist()
        with within_usable_cores():
            for pixels, labels in batches(images, transform, plan):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(network(pixels), labels).backward()
                optimizer.step()

    ours = Training(data, images, 32, recipe).run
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


def on_cifar(part: Callable[[Path], None], _: Path) -> None:
    with photo_set("cifar10_subset") as cifar:
        part(cifar)


if __name__ == "__main__":
    run_parts(
        {"training": partial(on_cifar, training), "memory": partial(on_cifar, memory), "workers": workers}, __doc__
    )
