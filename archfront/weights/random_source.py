"""The source of weights for networks that are trained from scratch."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from archfront.common.errors import InputError
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.training.auxiliary import add_auxiliary_head
from archfront.training.recipes import Recipe
from archfront.training.trainer import Training
from archfront.weights.held_out import HeldOutScores
from archfront.weights.source import NO_WEIGHTS, SearchAccuracy, WeightSource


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
        scores = HeldOutScores(self.space, self.data, partial(self._trained, self.recipe(epochs)), recalibrates=False)
        return SearchAccuracy(scores.top1, 1, method, recalls=scores.recalls)

    def _trained(self, recipe: Recipe, genes: Genes) -> list[Network]:
        data, networks = self.data, list(map(self.network, genes))
        for network, row in zip(networks, genes, strict=True):
            training = Training(data, data.search_split[0], self.space.input_size(row), recipe, data.seed)
            training.run(add_auxiliary_head(network, self.space.layout(row), data.seed))
        return networks
