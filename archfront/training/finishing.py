"""From starting weights to a network that can be shipped, with its accuracy on the test images."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from archfront.common.executors import Executor
from archfront.common.files import digest
from archfront.datasets.images import Data
from archfront.spaces.layout import Genes
from archfront.spaces.network import Network
from archfront.spaces.space import Space
from archfront.training.accuracy import Accuracy, score_by_size
from archfront.training.auxiliary import for_training
from archfront.training.recipes import Recipe
from archfront.training.trainer import Training


class Finished(NamedTuple):
    network: Network
    accuracy: Accuracy
    origin: str
    checkpoint: Path | None = None
    """Of no more use once the weights are stored."""


@dataclass(frozen=True)
class Finishing:
    """Train networks, recalibrate their batch norm on training images, and score them on the test images."""

    space: Space
    data: Data
    recipe: Recipe
    origin: str
    checkpoints: Path | None = None

    def __call__(self, networks: list[Network], genes: Genes, executor: Executor = map) -> list[Finished]:
        training_images = self.data.train
        if self.recipe.epochs:
            networks = list(executor(self._train, list(zip(networks, genes, strict=True))))
        sizes = [self.space.input_size(row) for row in genes]
        scores = score_by_size(networks, sizes, self.data, self.data.test, training_images)
        return [
            Finished(network, score, self.description, self.checkpoint(row))
            for network, score, row in zip(networks, scores, genes, strict=True)
        ]

    @property
    def description(self) -> str:
        if not self.recipe.epochs:
            return f"inherited from {self.origin}, with batch norm recalibrated"
        epochs = f"{self.recipe.epochs} epochs" if self.recipe.epochs > 1 else "1 epoch"
        return f"trained for {epochs} on {Path(self.data.name).name}, from {self.origin}"

    def checkpoint(self, genes: Genes) -> Path | None:
        """Named for all that decides the training, so that no other resumes from it. The spelling must not change."""
        images = f"{self.data.name!r}, {self.data.classes}, {len(self.data.train)}"
        identity = f"({genes.tolist()}, {self.recipe.key}, {self.origin!r}, {images})"
        return self.checkpoints and self.checkpoints / f"{digest(identity)}.pt"

    def _train(self, job: tuple[Network, Genes]) -> Network:
        network, genes = job
        label = f"Network {digest(self.space.spell(genes.tolist()))[:8]}"
        size, seed = self.space.input_size(genes), self.data.seed
        training = Training(self.data, self.data.train, size, self.recipe, seed, self.checkpoint(genes), label)
        training.run(for_training(network, self.space.layout(genes), seed))
        return network
