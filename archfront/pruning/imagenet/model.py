"""One timm model with its ImageNet classifier, and the networks that are made from it."""

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import torch
from torch import Tensor

from archfront.common.errors import InputError
from archfront.common.sizes import ImageSize, sides
from archfront.datasets.preprocessing import Preprocessing
from archfront.network.layers import Shape
from archfront.network.module import Network
from archfront.pruning.cuts import STOCK, Cut
from archfront.pruning.guide import whole_model
from archfront.pruning.imagenet.classifier import Classifier, fit_repair
from archfront.pruning.timm_reader import WeightedUnit, read_model, units_of
from archfront.pruning.weights.assembly import as_module, feature_reader
from archfront.pruning.weights.cutter import Caches, Cutter
from archfront.pruning.weights.photos import Photos
from archfront.pruning.weights.pieces import Chain, on_device, with_pieces
from archfront.pruning.weights.recent import Recent
from archfront.pruning.weights.surgery import for_grey
from archfront.training.ranks import device
from archfront.training.ridge import Head, smoothed_top1

MOST_IMAGES, SETTLING_IMAGES = 500, 16


class Made(NamedTuple):
    """A network's tensors: its blocks up to the global pooling, and its classifier."""

    cut: Cut
    body: Chain
    classifier: Classifier

    def reader(self) -> Callable[[Tensor], Tensor]:
        """Return a function from a batch of images to its pooled features."""
        return feature_reader(self.cut._replace(trims=self.cut.trims[: len(self.body)]), self.body)


class ImageNetModel:
    """It reads only the `photos` that a search may choose on."""

    def __init__(self, name: str, model: Any, photos: Photos, caches: Caches, features: Recent[Tensor]) -> None:
        self.name, self.photos, self._config = name, photos, model.pretrained_cfg
        self.count = min(len(photos), MOST_IMAGES)
        stem, *blocks = (with_pieces(unit, on_device) for unit in read_model(name, model))
        self._blocks = 1 + len(blocks) - units_of(name)[-1].is_pooled
        if units_of(name)[self._blocks - 1].projection:
            raise InputError(f"timm:{name} cannot keep its classifier, since it pools the output of a projection")
        linear = model.get_classifier()
        hidden = blocks[-1].inner[1:] if units_of(name)[-1].is_pooled else ()
        self._classifier = Classifier(hidden, linear.weight.detach().to(device()), linear.bias.detach().to(device()))
        self._cutters = {
            channels: Cutter([first, *blocks], photos, partial(self._steps, channels, STOCK), caches)
            for channels, first in {3: stem, 1: for_grey(stem, self._config["mean"], self._config["std"])}.items()
        }
        self._known_features = features
        self._stock_features: Tensor | None = None
        self._lock = Lock()

    def steps(self, cut: Cut) -> Preprocessing:
        return self._steps(cut.image.channels, cut.crop or STOCK, cut.resolution)

    def search_top1(self, cut: Cut) -> float:
        """Estimate top-1 on the search's images. Each is classified by a repair that did not see it."""
        features = self._features(self._unrepaired(cut))
        if cut.crop != STOCK:
            features = fit_repair(features, self._targets())[1]
        return smoothed_top1(self._classifier(features), self.photos.labels(self.count))

    def made(self, cut: Cut) -> Made:
        made = self._unrepaired(cut)
        if cut.crop == STOCK:
            return made
        repair = fit_repair(self._features(made), self._targets())[0]
        return made._replace(classifier=self._classifier.with_repair(repair))

    def module(self, made: Made) -> Network:
        hidden, weight, bias = made.classifier
        pooling = self._cutters[3].whole[-1].inner[:1]
        chain = [*made.body, *([WeightedUnit((*pooling, *hidden))] if hidden else [])]
        head = Head(torch.zeros_like(weight[0]), torch.ones_like(weight[0]), weight.T, bias)
        images = self.photos.batch(range(min(self.count, SETTLING_IMAGES)), self.steps(made.cut))
        return as_module(made.cut, chain, head, images)

    def _steps(self, channels: int, crop: int, size: ImageSize) -> Preprocessing:
        (height, width), config = sides(size), self._config
        resize = int(height / (config["crop_pct"] if crop == STOCK else crop / 100))
        own = {name: config[name] for name in ("interpolation", "mean", "std")}
        return Preprocessing(size=height, resize=resize, **own).for_input(channels, height, width)

    def _unrepaired(self, cut: Cut) -> Made:
        return Made(cut, self._cutters[cut.image.channels].chain(cut)[: self._blocks], self._classifier)

    def _features(self, made: Made) -> Tensor:
        if made.cut == self._stock:
            return self._targets()
        if (features := self._known_features.get(made.cut)) is None:
            features = self._read(made)
            self._known_features.put(made.cut, features, features.nbytes)
        return features

    def _read(self, made: Made) -> Tensor:
        return self.photos.read(made.reader(), self.count, self.steps(made.cut))

    @property
    def _stock(self) -> Cut:
        return whole_model(self.name, Shape(*self._config["input_size"]))._replace(crop=STOCK)

    def _targets(self) -> Tensor:
        """Return the features that the classifier was trained on: the stock model's, at its own size."""
        with self._lock:
            if self._stock_features is None:
                self._stock_features = self._read(self._unrepaired(self._stock))
            return self._stock_features
