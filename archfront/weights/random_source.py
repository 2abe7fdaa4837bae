"""The source of weights for networks that are trained from scratch."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.training.accuracy import score_at_own_sizes
from archfront.training.auxiliary import add_auxiliary_head
from archfront.training.recipes import Recipe
from archfront.training.trainer import Training
from archfront.weights.source import NO_WEIGHTS, SearchAccuracy, WeightSource, top1_or_nan


@dataclass(eq=False)
class RandomWeights(WeightSource):
    """Random initial weights. A search scores each network after a short training."""

    def __post_init__(self) -> None:
        if self.weights not in (None, NO_WEIGHTS):
            raise InputError(
                f"--weights starts OFA's supernet, and networks of {self.space.name} are trained from scratch; "
                "they can learn from a pretrained model with `archfront train --teacher timm:NAME`"
            )

    def network(self, genes: Genes) -> Network:
        return self.space.module(genes, self.data.seed)

    def search_accuracy(self, epochs: int | None, folder: Path | None) -> SearchAccuracy:
        method = f"{self.held_out_description}, after a short training from scratch."
        return SearchAccuracy(partial(self._trained_top1, self.recipe(epochs)), 1, method)

    def _trained_top1(self, recipe: Recipe, genes: Genes) -> NDArray[np.float64]:
        data, scores = self.data, []
        train, held_out = data.search_split
        for row in genes:
            network, size = self.network(row), self.space.input_size(row)
            training = Training(data, train, size, recipe, data.seed)
            training.run(add_auxiliary_head(network, self.space.layout(row), data.seed))
            scores += score_at_own_sizes([network], [size], data, held_out)
        return top1_or_nan(scores)
