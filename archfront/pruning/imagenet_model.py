"""Prune or resize a timm model that keeps its ImageNet classifier, and repair that classifier without labels."""

from threading import Lock
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from archfront.common.errors import InputError
from archfront.common.sizes import ImageSize, sides
from archfront.datasets.preprocessing import Preprocessing
from archfront.network.layers import GlobalPool
from archfront.network.module import Network
from archfront.network.shapes import Shape
from archfront.pruning.architecture import STOCK, PrunedArch, units_of, unpruned_arch
from archfront.pruning.conversion import feature_extractor, to_module
from archfront.pruning.folded import FoldedLayer, FoldedLayers, FoldedUnit, UnitWeights, run_layers, with_first_tensors
from archfront.pruning.image_cache import FeatureExtractor, ImageCache
from archfront.pruning.pruner import PrunerCaches, create_pruners
from archfront.pruning.resources import LruCache
from archfront.pruning.scoring import smoothed_top1
from archfront.training.distributed import device
from archfront.training.ridge import Head

MAX_IMAGES, BATCH_NORM_IMAGES = 500, 16
# The ridge penalty of the repair, as a number of images that would all ask for no change.
PRIOR_IMAGES = 3000


class FeatureRepair(NamedTuple):
    """The affine map `features @ matrix + shift` from a network's pooled features to the stock model's."""

    matrix: Tensor
    shift: Tensor


class ImageNetClassifier(NamedTuple):
    """The layers that follow a model's global pooling."""

    hidden: FoldedLayers
    """A pointwise convolution with its activation, or nothing."""
    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return functional.linear(run_layers(self.hidden, features[:, :, None, None]).flatten(1), self.weight, self.bias)

    def with_repair(self, repair: FeatureRepair) -> "ImageNetClassifier":
        """Fold a repair into the first layer, so that it costs nothing to run."""
        weight, bias = self.hidden[0].tensors if self.hidden else (self.weight, self.bias)
        folded = (weight.flatten(1) @ repair.matrix.T).reshape(weight.shape), bias + weight.flatten(1) @ repair.shift
        if not self.hidden:
            return ImageNetClassifier((), *folded)
        return self._replace(hidden=with_first_tensors(self.hidden, *folded))


class ImageNetNetwork(NamedTuple):
    """A pruned or resized network with its weights."""

    arch: PrunedArch
    backbone: UnitWeights
    """The units before the global pooling."""
    classifier: ImageNetClassifier

    def extractor(self) -> FeatureExtractor:
        """Return the backbone as a torch module that outputs features."""
        return feature_extractor(self.arch._replace(configs=self.arch.configs[: len(self.backbone)]), self.backbone)


class ImageNetModel:
    """One timm model with its classifier, from which networks are made and scored on the search's `images`."""

    def __init__(
        self, name: str, model: Any, images: ImageCache, caches: PrunerCaches, feature_cache: LruCache[Tensor]
    ) -> None:
        self._images, self._count, self._config = images, min(len(images), MAX_IMAGES), model.pretrained_cfg
        self._pruners = create_pruners(
            name, model, images, lambda channels, size: self._preprocessing(channels, size, STOCK), caches
        )
        units, hidden = units_of(name), FoldedLayers()
        if units[-1].starts_with_pooling:
            units, hidden = units[:-1], self._pruners[3].unpruned[-1].inner[1:]
        if units[-1].projection:
            raise InputError(f"timm:{name} cannot keep its classifier, since it pools the output of a projection")
        self._backbone_length = len(units)
        linear = model.get_classifier()
        weight, bias = linear.weight.detach().to(device()), linear.bias.detach().to(device())
        self.classifier = ImageNetClassifier(hidden, weight, bias)
        self._stock_arch = unpruned_arch(name, Shape(*self._config["input_size"]), crop=STOCK)
        self._stock_features: Tensor | None = None
        self._feature_cache, self._lock = feature_cache, Lock()

    def preprocessing(self, arch: PrunedArch) -> Preprocessing:
        """Return the preprocessing for an architecture's input size and crop."""
        return self._preprocessing(arch.image.channels, arch.resolution, arch.crop or STOCK)

    def search_top1(self, arch: PrunedArch) -> float:
        """Return the smoothed top-1 on the search's images. Each is classified with a repair that did not see it."""
        features = self._features(self._pruned(arch))
        if arch.crop != STOCK:
            _, features = fit_feature_repair(features, self._targets())
        return smoothed_top1(self.classifier(features), self._images.labels(self._count))

    def network(self, arch: PrunedArch) -> ImageNetNetwork:
        """Return an architecture's weights. Its classifier is repaired, unless it is a stock model."""
        network = self._pruned(arch)
        if arch.crop == STOCK:
            return network
        repair, _ = fit_feature_repair(self._features(network), self._targets())
        return network._replace(classifier=self.classifier.with_repair(repair))

    def module(self, network: ImageNetNetwork) -> Network:
        """Build the torch module of a network."""
        hidden, weight, bias = network.classifier
        units = list(network.backbone)
        if hidden:
            units.append(FoldedUnit((FoldedLayer(GlobalPool()), *hidden)))
        head = Head(torch.zeros_like(weight[0]), torch.ones_like(weight[0]), weight.T, bias)
        images = self._images.first(BATCH_NORM_IMAGES, self.preprocessing(network.arch))
        return to_module(network.arch, units, head, images)

    def _preprocessing(self, channels: int, size: ImageSize, crop: int) -> Preprocessing:
        height, width = sides(size)
        resize = int(height / (self._config["crop_pct"] if crop == STOCK else crop / 100))
        from_timm = {name: self._config[name] for name in ("interpolation", "mean", "std")}
        return Preprocessing(size=height, resize=resize, **from_timm).for_input(channels, height, width)

    def _pruned(self, arch: PrunedArch) -> ImageNetNetwork:
        backbone = self._pruners[arch.image.channels].prune(arch)[: self._backbone_length]
        return ImageNetNetwork(arch, backbone, self.classifier)

    def _features(self, network: ImageNetNetwork) -> Tensor:
        if network.arch == self._stock_arch:
            return self._targets()
        if (features := self._feature_cache.get(network.arch)) is None:
            features = self._extract(network)
            self._feature_cache.put(network.arch, features, features.nbytes)
        return features

    def _extract(self, network: ImageNetNetwork) -> Tensor:
        return self._images.features(network.extractor(), self._count, self.preprocessing(network.arch))

    def _targets(self) -> Tensor:
        """Return the features that the classifier expects: the stock model's, at its own input size."""
        with self._lock:
            if self._stock_features is None:
                self._stock_features = self._extract(self._pruned(self._stock_arch))
            return self._stock_features


def fit_feature_repair(features: Tensor, targets: Tensor) -> tuple[FeatureRepair, Tensor]:
    """Fit the map from pooled `features` to the stock model's `targets`, by ridge regression towards the identity.

    Return the map, and the leave-one-out repaired features: each from a fit without its own image.
    """
    mean, mean_error = features.mean(dim=0), (targets - features).mean(dim=0)
    centred = features - mean
    penalty = PRIOR_IMAGES * float(centred.square().mean()) + 1e-12
    gram = centred @ centred.T
    gram.diagonal().add_(penalty)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    duals = inverse @ (targets - features - mean_error)
    correction = centred.T @ duals
    # The second term is the intercept's share of each image's leverage.
    left_out = targets - duals / (inverse.diagonal() - 1 / (len(features) * penalty))[:, None]
    return FeatureRepair(correction + torch.diag(torch.ones_like(mean)), mean_error - mean @ correction), left_out
