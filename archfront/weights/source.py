"""The interface of a source of weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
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
NETWORKS_PER_PASS = 32
"""The number of networks that share one pass over the images."""


class SearchAccuracy(NamedTuple):
    """The top-1 that a search optimises. It never uses the test images."""

    values: Callable[[Genes], NDArray[np.float64]]
    job_size: int
    """The number of architectures to evaluate in one call."""
    method: str
    """A sentence for people on how it is measured."""
    adapt: Callable[[Genes, int, Executor], None] | None = None
    """The function that trains shared weights before an iteration, given the archive and the iteration's number."""
    objects: float | None = None
    """How many independent images it is measured on."""
    recalls: Callable[[Genes], NDArray[np.float64]] | None = None
    """Returns [architectures, classes], in percent, if the source can measure each class."""
    is_smoothed: bool = False
    """Whether it is estimated from margins, and not a count of right answers."""


class ScoredBaseline(NamedTuple):
    """An unpruned timm model, scored as a baseline of a pruning search."""

    model: str
    arch: str
    resolution: ImageSize
    tuned: bool
    accuracy: Accuracy
    network: Callable[[], Network]
    preprocessing: Preprocessing


@dataclass(eq=False)
class WeightSource(ABC):
    """Gives weights to the networks of a space, and measures their accuracy.

    A source loads its files when it is created, so that a missing one is reported before the search starts.
    """

    space: Space
    data: Data
    weights: str | None = None
    """The value of `--weights`."""
    wanted: Genes | None = None
    """The architectures that will be asked for; by default, any that a search proposes."""
    adapted_in: Path | None = None
    """The folder of a search that may have trained these weights on this data."""

    origin = "random weights"
    """A phrase for people that names the initial weights."""
    is_pretrained = False
    """Whether the initial weights were trained, on any data."""
    has_fitted_classifier = False
    """Whether `network` has a classifier that is fitted to the data's classes."""

    @classmethod
    def rewarded_resolutions(cls, space: Space, data: Data, weights: str | None) -> tuple[ImageSize, ...] | None:
        """Return the resolutions to search if the images reward others than the space's own."""
        return None

    @abstractmethod
    def network(self, genes: Genes) -> Network:
        """Return a new torch module of one architecture, with its initial weights."""

    @abstractmethod
    def search_accuracy(self, epochs: int | None, folder: Path | None) -> SearchAccuracy:
        """Return how a search measures top-1. Weights that the search trains and shares are kept in `folder`."""

    def recipe(self, epochs: int | None) -> Recipe:
        """Return the recipe for training from these weights. Raise InputError if it cannot give a useful network."""
        if epochs is None and self.needs_no_training:
            epochs = 0
        recipe = default_recipe(pretrained=self.is_pretrained, epochs=epochs)
        if recipe.epochs:
            self.data.require_training()
        elif not self.has_fitted_classifier:
            raise InputError(
                "with --epochs 0 the classifier would keep its random weights, and top1 would mean nothing"
            )
        return recipe

    @property
    def needs_no_training(self) -> bool:
        """Whether the networks need no training by default, as with ImageNet weights on ImageNet."""
        return self.has_fitted_classifier and self.data.is_imagenet

    def finished(
        self, genes: Genes, epochs: int | None, executor: Executor = map, checkpoints: Path | None = None
    ) -> Iterator[Finished | DivergedError]:
        """Yield each architecture's network, trained as needed and scored on the test images, or its error."""
        finishing = Finishing(self.space, self.data, self.recipe(epochs), self.origin, checkpoints)
        for part in np.split(genes, range(NETWORKS_PER_PASS, len(genes), NETWORKS_PER_PASS)):
            yield from finishing.attempts([self.network(row) for row in part], part, executor)

    def describe_fitting(self, epochs: int) -> str:
        """Return a phrase for people on what `finished` does to a network before it is scored."""
        if epochs:
            return f"train each for {epochs} {'epochs' if epochs > 1 else 'epoch'} on {len(self.data.train):,} images"
        return f"recompute batch norm on {min(RECALIBRATION_IMAGES, len(self.data.calibration)):,} other images"

    def preprocessing(self, genes: Genes) -> Preprocessing:
        """Return the image size, crop and normalisation that an architecture's weights expect."""
        return self.data.preprocessing(self.space.input_size(genes))

    def score_baselines(
        self, genes: Genes, epochs: int | None, checkpoints: Path | None = None
    ) -> list[ScoredBaseline]:
        """Return a pruning search's unpruned models, frozen and fine-tuned, scored on the test images."""
        return []

    @property
    def held_out_description(self) -> str:
        """The start of a sentence on the images that a search scores on."""
        origin = "held out from the training set" if self.data.training else "set apart from the validation set"
        each = ", with each class counting the same," if self.data.has_uneven_classes else ""
        return f"Top-1{each} on {len(self.data.search_split[1])} images {origin}"
