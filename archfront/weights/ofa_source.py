"""The accuracy that a search chooses on. Test images play no part in it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.datasets.images import Data
from archfront.spaces.layout import Genes
from archfront.spaces.ofa import Ofa
from archfront.spaces.space import Space
from archfront.training.accuracy import score_by_size
from archfront.training.auxiliary import for_training
from archfront.training.checkpoints import load_weights, save_weights
from archfront.training.recipes import NO_WEIGHTS, default_recipe
from archfront.training.trainer import Training
from archfront.weights.ofa_checkpoint import load_supernet, weights_origin

TOGETHER = 32
"""Subnets that share one pass over the images."""


def supernet_file(folder: Path, iteration: int) -> Path:
    return folder / "weights" / f"supernet-{iteration}.safetensors"


class InheritedAccuracy:
    """Top-1 of OFA subnets with the supernet's weights, which `adapt` trains between iterations."""

    def __init__(self, space: Ofa, data: Data, weights: str | None, epochs: int | None, folder: Path | None) -> None:
        self.space, self.data, self.folder = space, data, folder
        self.supernet = load_supernet(weights, set(space.widths), data)
        self.needs_training = weights == NO_WEIGHTS or not data.is_imagenet
        self.recipe = default_recipe(pretrained=weights != NO_WEIGHTS, epochs=epochs)
        self.origin = weights_origin(weights) + ", trained on the data during the search" * self.needs_training
        if self.needs_training and not self.recipe.epochs:
            raise InputError("with --epochs 0 the classifier would stay random, and so would top1")

    def __call__(self, genes: Genes) -> NDArray[np.float64]:
        learned, held_out = self.data.search_split
        networks = [self.supernet.inherit(row) for row in genes]
        sizes = [self.space.input_size(row) for row in genes]
        return np.array([score.top1 for score in score_by_size(networks, sizes, self.data, held_out, learned)])

    def adapt(self, archive: Genes, iteration: int) -> None:
        """Continue from the stored weights of the iteration before, so that a resumed run can do the same."""
        assert self.folder
        if iteration:
            load_weights(supernet_file(self.folder, iteration - 1), self.supernet)
        checkpoint = self.folder / "checkpoints" / f"supernet-{iteration}.pt"
        training = Training(
            self.data,
            self.data.search_split[0],
            max(self.space.resolutions),
            self.recipe,
            seed=self.data.seed + iteration,
            checkpoint=checkpoint,
            label=f"Supernet, iteration {iteration + 1}",
        )
        self.supernet.adapt(self.space, archive, training)
        save_weights(supernet_file(self.folder, iteration), self.supernet)
        checkpoint.unlink()
        supernet_file(self.folder, iteration - 2).unlink(missing_ok=True)


def trained_accuracy(space: Space, data: Data, epochs: int | None) -> Callable[[Genes], NDArray[np.float64]]:
    """Top-1 of networks that are each trained from scratch."""
    learned, held_out = data.search_split
    recipe = default_recipe(pretrained=False, epochs=epochs)
    if not recipe.epochs:
        raise InputError("with --epochs 0 the weights would stay random, and so would top1")

    def measure(genes: Genes) -> float:
        network, size = space.module(genes, data.seed), space.input_size(genes)
        Training(data, learned, size, recipe, data.seed).run(for_training(network, space.layout(genes), data.seed))
        return score_by_size([network], [size], data, held_out)[0].top1

    return lambda genes: np.array([measure(row) for row in genes])
