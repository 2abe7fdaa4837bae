"""The source of weights for pruned timm models on ImageNet's classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from archfront.common.errors import InputError
from archfront.common.executors import Executor
from archfront.common.messages import log
from archfront.datasets.imagenet import CLASS_COUNT
from archfront.datasets.images import Images, Preprocessing
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.pruning.architecture import STOCK, PrunedArch
from archfront.pruning.image_cache import ImageCache
from archfront.pruning.imagenet_model import MAX_IMAGES, ImageNetModel, ImageNetNetwork
from archfront.pruning.imagenet_space import PretrainedImageNet
from archfront.pruning.pruner import PrunerCaches
from archfront.pruning.resources import LruCache, release_freed_memory, thread_map
from archfront.pruning.scoring import Pipeline, score_pipelines
from archfront.pruning.timm_checkpoints import load_models, weights_origin
from archfront.training.accuracy import Accuracy
from archfront.training.calibration import fit_calibration
from archfront.training.finishing import Finished
from archfront.training.recipes import Recipe
from archfront.weights.source import ScoredBaseline, SearchAccuracy, WeightSource

JOB_SIZE, TEST_BATCH_SIZE = 16, 24
CACHED_SIDE, MIN_IMAGES = 320, 4
FEATURE_CACHE_BYTES = 150e6


class _Session:
    """The models, decoded images and scores that a search, its winners and the runs of a comparison share."""

    def __init__(self, models: dict[str, Any], images: Images, seed: int) -> None:
        image_cache, feature_cache = ImageCache(images, seed, CACHED_SIDE), LruCache[Tensor](FEATURE_CACHE_BYTES)
        self.pruner_caches = PrunerCaches()
        self.models = {
            name: ImageNetModel(name, model, image_cache, self.pruner_caches, feature_cache)
            for name, model in models.items()
        }
        self.top1: dict[PrunedArch, float] = {}


@dataclass(eq=False)
class ImageNetWeights(WeightSource):
    """timm's weights with their ImageNet classifier, pruned and repaired without gradient descent."""

    space: PretrainedImageNet

    is_pretrained = has_fitted_classifier = True

    def __post_init__(self) -> None:
        if not self.data.is_imagenet:
            raise InputError(f"these networks keep ImageNet's classifier, and {self.data.name} has other classes")
        if len(self._search_images) < MIN_IMAGES:
            raise InputError(f"{self.data.name} has too few images to search on: give {2 * MIN_IMAGES} or more")
        self.origin = weights_origin(self.weights)
        self._load_session()

    def recipe(self, epochs: int | None) -> Recipe:
        if epochs:
            raise InputError("on ImageNet the winners are repaired, not trained; `archfront train` trains one further")
        return super().recipe(epochs)

    def network(self, genes: Genes) -> Network:
        (network,) = thread_map(self._network, [self.space.decode(genes)])
        return self._module(network)

    def describe_fitting(self, epochs: int) -> str:
        return f"repair each on {min(len(self._search_images), MAX_IMAGES)} other images"

    def preprocessing(self, genes: Genes) -> Preprocessing:
        return self._preprocessing(self.space.decode(genes))

    def search_accuracy(self, epochs: int | None, folder: Path | None) -> SearchAccuracy:
        self.recipe(epochs)
        count, split = min(len(self._search_images), MAX_IMAGES), "validation" if self.data.validation else "training"
        method = (
            f"Top-1 with the model's own classifier, on {count} {split} images. It is smoothed: "
            "an estimate from the true class's margin, which is about three points too low."
        )
        return SearchAccuracy(self._search_top1, JOB_SIZE, method, is_smoothed=True)

    def finished(
        self, genes: Genes, epochs: int | None, executor: Executor = map, checkpoints: Path | None = None
    ) -> Iterator[Finished]:
        self.recipe(epochs)
        for network, accuracy in self._build_and_score(genes, "networks"):
            how = "unchanged" if network.arch.crop == STOCK else f"repaired on {Path(self.data.name).name}"
            preprocessing = self._preprocessing(network.arch)
            calibration = fit_calibration(accuracy, self.data.test.labels)
            yield Finished(
                self._module(network), accuracy, f"{self.origin}, {how}", calibration, preprocessing=preprocessing
            )

    def score_baselines(
        self, genes: Genes, epochs: int | None, checkpoints: Path | None = None
    ) -> list[ScoredBaseline]:
        models = []
        for network, accuracy in self._build_and_score(genes, "stock models"):
            arch, module, preprocessing = (
                network.arch,
                partial(self._module, network),
                self._preprocessing(network.arch),
            )
            models.append(
                ScoredBaseline(arch.model, arch.text, arch.resolution, False, accuracy, module, preprocessing)
            )
        return models

    @property
    def _search_images(self) -> Images:
        return self.data.validation or self.data.train

    def _load_session(self) -> _Session:
        """Return the session that every source on these images shares."""
        key = _Session, self.space.models, self.weights
        if key not in self.data.derived:
            models = load_models(self.space.models, self.weights, classes=CLASS_COUNT)
            self.data.derived[key] = _Session(models, self._search_images, self.data.seed)
        return self.data.derived[key]

    def _model(self, arch: PrunedArch) -> ImageNetModel:
        return self._load_session().models[arch.model]

    def _preprocessing(self, arch: PrunedArch) -> Preprocessing:
        return self._model(arch).preprocessing(arch)

    def _network(self, arch: PrunedArch) -> ImageNetNetwork:
        return self._model(arch).network(arch)

    def _module(self, network: ImageNetNetwork) -> Network:
        return self._model(network.arch).module(network)

    def _search_top1(self, genes: Genes) -> NDArray[np.float64]:
        archs, known = [self.space.decode(row) for row in genes], self._load_session().top1
        # The largest go first, so that no core waits at the end, and equal inputs together, to share their pixels.
        new = sorted(set(archs) - known.keys(), key=lambda arch: (-arch.image.elements, arch.crop, arch))
        for arch, top1 in zip(new, thread_map(lambda arch: self._model(arch).search_top1(arch), new), strict=True):
            known[arch] = top1
            release_freed_memory()
        return np.array([known[arch] for arch in archs])

    def _build_and_score(self, genes: Genes, what: str) -> Iterator[tuple[ImageNetNetwork, Accuracy]]:
        """Yield each network with its test accuracy. `JOB_SIZE` networks share one pass over the images."""
        test, rows = self.data.test, range(len(self.data.test))
        log.info("Scoring the %s (%d) on %s test images.", what, len(genes), f"{len(test):,}")
        batches = [rows[start : start + TEST_BATCH_SIZE] for start in rows[::TEST_BATCH_SIZE]]
        for part in np.split(genes, range(JOB_SIZE, len(genes), JOB_SIZE)):
            networks = list(thread_map(self._network, map(self.space.decode, part)))
            self._load_session().pruner_caches.clear()
            release_freed_memory()
            pipelines = [Pipeline(self._preprocessing(net.arch), net.extractor(), net.classifier) for net in networks]
            yield from zip(networks, score_pipelines(pipelines, test, batches), strict=True)
