"""Weights for the pretrained space on ImageNet: timm's own, pruned and repaired without a gradient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.common.executors import Executor
from archfront.common.messages import log, progress
from archfront.datasets.imagenet import CLASS_COUNT
from archfront.datasets.images import Images, Preprocessing
from archfront.datasets.preprocessing import fitted
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.pruning.cuts import STOCK, Cut
from archfront.pruning.imagenet.model import MOST_IMAGES, ImageNetModel, Made
from archfront.pruning.imagenet_space import PretrainedImageNet
from archfront.pruning.weights.cutter import Caches
from archfront.pruning.weights.photos import Photos, as_input
from archfront.pruning.weights.recent import Recent
from archfront.pruning.weights.threads import in_threads, release_freed_memory
from archfront.training.accuracy import Accuracy, accuracy_of, answers_of
from archfront.training.finishing import Finished
from archfront.training.recipes import Recipe
from archfront.weights.source import SearchAccuracy, WeightSource, WholeModel
from archfront.weights.timm_models import load_models, weights_origin

JOB_SIZE, SCORED_TOGETHER = 16, 24
KEPT_SIDE, FEWEST_IMAGES = 320, 4
FEATURE_BYTES = 150e6


class _Session:
    """The models and images that a search, its winners and the runs of a comparison share."""

    def __init__(self, models: dict[str, Any], images: Images, seed: int) -> None:
        photos, self.caches, features = Photos(images, seed, KEPT_SIDE), Caches(), Recent[torch.Tensor](FEATURE_BYTES)
        self.models = {
            name: ImageNetModel(name, model, photos, self.caches, features) for name, model in models.items()
        }
        self.top1: dict[Cut, float] = {}


_sessions: WeakValueDictionary[tuple[object, ...], _Session] = WeakValueDictionary()


@dataclass(eq=False)
class ImageNetWeights(WeightSource):
    space: PretrainedImageNet

    has_learned = knows_classes = True

    def __post_init__(self) -> None:
        if not self.data.is_imagenet:
            raise InputError(f"these networks keep ImageNet's classifier, and {self.data.name} has other classes")
        if len(self._chosen_on) < FEWEST_IMAGES:
            raise InputError(f"{self.data.name} has too few images to search on: give {2 * FEWEST_IMAGES} or more")
        self.origin = weights_origin(self.weights)
        _ = self._session

    def __getstate__(self) -> dict[str, Any]:
        """A worker loads the models itself."""
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def recipe(self, epochs: int | None) -> Recipe:
        if epochs:
            raise InputError("on ImageNet the winners are repaired, not trained; `archfront train` trains one further")
        return super().recipe(epochs)

    def network(self, genes: Genes) -> Network:
        (made,) = in_threads(self._made, [self.space.cut(genes)])
        return self._module(made)

    def fitting(self, epochs: int) -> str:
        return f"repair each on {min(len(self._chosen_on), MOST_IMAGES)} other images"

    def preprocessing(self, genes: Genes) -> Preprocessing:
        return self._steps(self.space.cut(genes))

    def search_accuracy(self, epochs: int | None, folder: Path | None) -> SearchAccuracy:
        self.recipe(epochs)
        kind = "validation" if self.data.validation else "training"
        method = (
            f"Top-1 with the model's own classifier, on {min(len(self._chosen_on), MOST_IMAGES)} {kind} images. It is "
            "smoothed: an estimate from how far the right class leads, which reads about three points low."
        )
        return SearchAccuracy(self._search_top1, JOB_SIZE, method)

    def finished(
        self, genes: Genes, epochs: int | None, executor: Executor = map, checkpoints: Path | None = None
    ) -> Iterator[Finished]:
        self.recipe(epochs)
        for made, score in self._tested(genes, "networks"):
            how = "unchanged" if made.cut.crop == STOCK else f"repaired on {Path(self.data.name).name}"
            yield Finished(self._module(made), score, f"{self.origin}, {how}", preprocessing=self._steps(made.cut))

    def whole_models(self, genes: Genes, epochs: int | None, checkpoints: Path | None = None) -> list[WholeModel]:
        return [
            WholeModel(cut.model, cut.text, cut.resolution, False, score, partial(self._module, made), self._steps(cut))
            for made, score in self._tested(genes, "stock models")
            for cut in [made.cut]
        ]

    @property
    def _chosen_on(self) -> Images:
        return self.data.validation or self.data.train

    @cached_property
    def _session(self) -> _Session:
        key = self.data.name, self.data.search_fingerprint, self.data.seed, self.space.models, self.weights
        if (session := _sessions.get(key)) is None:
            models = load_models(self.space.models, self.weights, classes=CLASS_COUNT)
            _sessions[key] = session = _Session(models, self._chosen_on, self.data.seed)
        return session

    def _model(self, cut: Cut) -> ImageNetModel:
        return self._session.models[cut.model]

    def _steps(self, cut: Cut) -> Preprocessing:
        return self._model(cut).steps(cut)

    def _made(self, cut: Cut) -> Made:
        return self._model(cut).made(cut)

    def _module(self, made: Made) -> Network:
        return self._model(made.cut).module(made)

    def _search_top1(self, genes: Genes) -> NDArray[np.float64]:
        cuts, known = [self.space.cut(row) for row in genes], self._session.top1
        # The largest first, so that no core waits at the end, and equal inputs together, which share their pixels.
        new = sorted(set(cuts) - known.keys(), key=lambda cut: (-cut.image.elements, cut.crop, cut))
        for cut, top1 in zip(new, in_threads(lambda cut: self._model(cut).search_top1(cut), new), strict=True):
            known[cut] = top1
            release_freed_memory()
        return np.array([known[cut] for cut in cuts])

    def _tested(self, genes: Genes, what: str) -> Iterator[tuple[Made, Accuracy]]:
        """Make the networks and score them on the test images, each of which is decoded once."""
        test = self.data.test
        log.info("Scoring the %s (%d) on %s test images.", what, len(genes), f"{len(test):,}")
        for part in np.split(genes, range(JOB_SIZE, len(genes), JOB_SIZE)):
            networks = list(in_threads(self._made, map(self.space.cut, part)))
            self._session.caches.clear()
            release_freed_memory()
            answer = partial(self._answers, networks, [made.reader() for made in networks])
            jobs = np.split(np.arange(len(test)), range(SCORED_TOGETHER, len(test), SCORED_TOGETHER))
            answers = []
            with progress("Scoring", len(test)) as advance:
                for each in in_threads(answer, map(test.take, jobs)):
                    answers.append(each)
                    advance(each.shape[1])
            scores = (accuracy_of(each, test.labels) for each in torch.cat(answers, dim=1))
            yield from zip(networks, scores, strict=True)

    def _answers(self, networks: Sequence[Made], readers: Sequence[Any], images: Images) -> torch.Tensor:
        opened, labels = [images.open(row) for row in range(len(images))], torch.from_numpy(images.labels)
        batches = {
            steps: as_input(np.stack([fitted(image, steps) for image in opened]), steps)
            for steps in {self._steps(made.cut) for made in networks}
        }
        logits = (
            made.classifier(read(batches[self._steps(made.cut)])) for made, read in zip(networks, readers, strict=True)
        )
        return torch.stack([answers_of(each.cpu(), labels) for each in logits])
