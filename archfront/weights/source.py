"""What every source of weights is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import DivergedError, InputError
from archfront.common.executors import Executor
from archfront.common.sizes import ImageSize
from archfront.datasets.images import Data, Preprocessing
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.spaces.space import Space
from archfront.training.accuracy import RECALIBRATION_IMAGES, Accuracy
from archfront.training.finishing import Finished, Finishing
from archfront.training.recipes import Recipe, default_recipe

NO_WEIGHTS = "none"
"""The value of `--weights` that starts from random weights."""
TOGETHER = 32
"""Networks that share one pass over the images."""


class SearchAccuracy(NamedTuple):
    """The top-1 that a search chooses on. Test images play no part in it."""

    values: Callable[[Genes], NDArray[np.float64]]
    job_size: int
    method: str
    adapt: Callable[[Genes, int, Executor], None] | None = None


def searched_top1(scores: Iterable[Accuracy]) -> NDArray[np.float64]:
    """NaN, which fails a trial, for a network whose logits are not finite."""
    return np.array([score.top1 if score.is_finite else np.nan for score in scores])


class WholeModel(NamedTuple):
    model: str
    arch: str
    resolution: ImageSize
    tuned: bool
    accuracy: Accuracy
    network: Callable[[], Network]
    preprocessing: Preprocessing


@dataclass(eq=False)
class WeightSource(ABC):
    """Making one loads what it needs, so that a missing file is found before anything is spent."""

    space: Space
    data: Data
    weights: str | None = None
    """As given in `--weights`."""
    wanted: Genes | None = None
    """The architectures that will be asked for; by default, any that a search proposes."""
    adapted_in: Path | None = None
    """The folder of a search that may have trained these weights on this data."""

    origin = "random weights"
    has_learned = False
    knows_classes = False

    @abstractmethod
    def network(self, genes: Genes) -> Network: ...

    @abstractmethod
    def search_accuracy(self, epochs: int | None, folder: Path | None) -> SearchAccuracy:
        """`folder` is where weights that the search shares are kept."""

    def recipe(self, epochs: int | None) -> Recipe:
        """Weights that were made for ImageNet need no training on it, unless epochs are asked for."""
        recipe = default_recipe(pretrained=self.has_learned, epochs=(epochs or 0) if self.is_ready else epochs)
        if recipe.epochs:
            _ = self.data.train
        if not recipe.epochs and not self.knows_classes:
            raise InputError(
                "with --epochs 0 the classifier would keep its random weights, and top1 would mean nothing"
            )
        return recipe

    @property
    def is_ready(self) -> bool:
        return self.knows_classes and self.data.is_imagenet

    def finished(
        self, genes: Genes, epochs: int | None, executor: Executor = map, checkpoints: Path | None = None
    ) -> Iterator[Finished | DivergedError]:
        """Each architecture, in order, trained as far as it needs and scored on the test images."""
        finishing = Finishing(self.space, self.data, self.recipe(epochs), self.origin, checkpoints)
        for part in np.split(genes, range(TOGETHER, len(genes), TOGETHER)):
            yield from finishing.attempts([self.network(row) for row in part], part, executor)

    def fitting(self, epochs: int) -> str:
        """Say what `finished` does to a network before it is scored."""
        if epochs:
            return f"train each for {epochs} {'epochs' if epochs > 1 else 'epoch'} on {len(self.data.train):,} images"
        return f"recompute batch norm on {min(RECALIBRATION_IMAGES, len(self.data.calibration)):,} other images"

    def preprocessing(self, genes: Genes) -> Preprocessing:
        """What the weights of `network` expect."""
        return self.data.preprocessing(self.space.input_size(genes))

    def whole_models(self, genes: Genes, epochs: int | None, checkpoints: Path | None = None) -> list[WholeModel]:
        """Where the space was cut from models: each of these, frozen and fine-tuned, scored on the test images."""
        return []

    @property
    def held_out(self) -> str:
        origin = "held out from the training set" if self.data.training else "set apart from the validation set"
        return f"Top-1 on {len(self.data.search_split[1])} images {origin}"
