"""Fit a pruned network to the user's classes: a head on all the training images, and fine-tuning where it helps."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from archfront.datasets.images import Images
from archfront.pruning.architecture import PrunedArch
from archfront.pruning.conversion import feature_extractor
from archfront.pruning.distillation import fit_student, teacher_targets
from archfront.pruning.fine_tuning import FineTuner
from archfront.pruning.folded import UnitWeights
from archfront.pruning.image_cache import CACHED_IMAGES, Augmentations, FeatureExtractor, batch_rows
from archfront.pruning.resources import thread_map
from archfront.pruning.scoring import Pipeline, score_pipelines, smoothed_top1
from archfront.pruning.session import PruningSession
from archfront.training.accuracy import Accuracy
from archfront.training.checkpoints import load_checkpoint, save_checkpoint
from archfront.training.distributed import device
from archfront.training.ridge import Head, fit_head, fit_logit_scale, leave_one_out_scores

MAX_IMAGES = 6000
HELD_OUT_SHARE = 0.2


class FittedNetwork(NamedTuple):
    """A pruned network with its weights and a head for the user's classes."""

    arch: PrunedArch
    weights: UnitWeights
    head: Head
    updates: int
    """The number of fine-tuning updates, or 0 for frozen weights."""


class _Backbone(NamedTuple):
    """A frozen or fine-tuned network that has no head yet."""

    arch: PrunedArch
    weights: UnitWeights
    updates: int
    extractor: FeatureExtractor
    features: Tensor
    """The features of the training images, without augmentation."""


class NetworkFitter:
    """Fits the winners and the baselines of one search to its training images. Threads may share it."""

    def __init__(self, session: PruningSession, augmentations: Augmentations, seed: int) -> None:
        self.session, self.augmentations = session, augmentations
        self._count = min(len(session.train), MAX_IMAGES)
        self._labels = session.train.labels(self._count)
        # Without a validation set the last images are held out. The stratified order begins with one of each class.
        held_out = 0 if session.validation else round(HELD_OUT_SHARE * self._count)
        self._train_count = max(self._count - held_out, len(self._labels.unique()))
        self.tuner = FineTuner(session.train, self._train_count, augmentations, seed)
        # A larger set has enough labels to do without a teacher.
        self._targets = teacher_targets(session, augmentations) if self._count <= CACHED_IMAGES else None

    def fit_frozen(self, arch: PrunedArch) -> FittedNetwork:
        """Fit a head, and leave the pruned weights as they are."""
        return self._with_head(self._backbone(arch, self.session.pruner(arch).prune(arch), 0))

    def fit(self, arch: PrunedArch, epochs: int | None, *, both: bool) -> list[FittedNetwork]:
        """Fit the network frozen and fine-tuned, and return the better on held-out images, or `both` in that order.

        Only the frozen one is returned if nothing can be trained, no image can be held out, or fine-tuning diverges.
        """
        frozen = self._backbone(arch, self.session.pruner(arch).prune(arch), 0)
        backbones, updates = [frozen], self.tuner.updates_for(arch, epochs)
        if updates and (self.session.validation or self._train_count < self._count):
            scale = self._leave_one_out_scale(frozen.features[: self._train_count]) / 2
            head = self._head_without_held_out(frozen.features).scaled(scale)
            weights = self.tuner.run(arch, frozen.weights, head, self.session.preprocessing(arch), updates)
            tuned = self._backbone(arch, weights, updates)
            if tuned.features.isfinite().all():
                backbones.append(tuned)
        if not both and len(backbones) > 1:
            backbones = [max(backbones, key=lambda backbone: smoothed_top1(*self._held_out_scores(backbone)))]
        return list(map(self._with_head, backbones))

    def score(self, networks: Sequence[FittedNetwork], images: Images) -> list[Accuracy]:
        """Score networks on `images`. Those with the same preprocessing share one pass over the files."""

        def pipeline(network: FittedNetwork) -> Pipeline:
            extractor = feature_extractor(network.arch, network.weights)
            return Pipeline(self.session.preprocessing(network.arch), extractor, network.head)

        scores: dict[int, Accuracy] = {}
        preprocessings = [self.session.preprocessing(network.arch) for network in networks]
        for shared in dict.fromkeys(preprocessings):
            group = {index: networks[index] for index, own in enumerate(preprocessings) if own == shared}
            pipelines, batches = list(thread_map(pipeline, group.values())), batch_rows(len(images), shared.size)
            scores.update(zip(group, score_pipelines(pipelines, images, batches), strict=True))
        return [scores[index] for index in range(len(networks))]

    def _backbone(self, arch: PrunedArch, weights: UnitWeights, updates: int) -> _Backbone:
        extractor = feature_extractor(arch, weights)
        features = self.session.train.features(extractor, self._count, self.session.preprocessing(arch))
        return _Backbone(arch, weights, updates, extractor, features)

    def _head_without_held_out(self, features: Tensor) -> Head:
        return fit_head(features[: self._train_count], self._labels[: self._train_count], self.session.classes)

    def _held_out_scores(self, backbone: _Backbone) -> tuple[Tensor, Tensor]:
        """Return the class scores and the labels of images that neither the head nor fine-tuning has seen."""
        head, validation = self._head_without_held_out(backbone.features), self.session.validation
        if not validation:
            return head(backbone.features[self._train_count :]), self._labels[self._train_count :]
        count, preprocessing = validation.cached_count, self.session.preprocessing(backbone.arch)
        return head(validation.features(backbone.extractor, count, preprocessing)), validation.labels(count)

    def _leave_one_out_scale(self, features: Tensor) -> float:
        features = features[:CACHED_IMAGES]
        labels = self._labels[: len(features)]
        return fit_logit_scale(leave_one_out_scores(features, labels, self.session.classes), labels)

    def _with_head(self, backbone: _Backbone) -> FittedNetwork:
        """Fit the final head to all the training images, and calibrate its logits."""
        arch, weights, updates, extractor, features = backbone
        if self._targets:
            preprocessing = self.session.preprocessing(arch)
            views = self.session.train.view_features(extractor, self._targets.views, preprocessing, self.augmentations)
            head = fit_student(torch.cat([features, views]), self._targets.scores, 1 + len(views) / len(features))
        else:
            head = fit_head(features, self._labels, self.session.classes)
        # Fine-tuned weights have seen the images that leave-one-out would score.
        scale = fit_logit_scale(*self._held_out_scores(backbone)) if updates else self._leave_one_out_scale(features)
        return FittedNetwork(arch, weights, head.scaled(scale), updates)


def save_fitted(path: Path, networks: Sequence[FittedNetwork]) -> None:
    """Write a checkpoint of an architecture's fitted networks, so that an interruption does not lose them."""
    states = []
    for _, weights, head, updates in networks:
        layers = (
            layer for unit in weights if unit for layer in (*(unit.shortcut or ()), *unit.inner, *unit.projection)
        )
        states.append({"tensors": [layer.tensors for layer in layers], "head": list(head), "updates": updates})
    save_checkpoint(path, {"versions": states})


def load_fitted(path: Path, arch: PrunedArch, frozen: UnitWeights) -> list[FittedNetwork]:
    """Read a checkpoint from `save_fitted`. `frozen` gives the layers, and the file their tensors."""

    def load(state: dict) -> FittedNetwork:
        stored = iter(state["tensors"])
        weights = [unit and unit.map_tensors(lambda _: next(stored)).to(device()) for unit in frozen]
        return FittedNetwork(arch, weights, Head(*(tensor.to(device()) for tensor in state["head"])), state["updates"])

    return list(map(load, load_checkpoint(path)["versions"]))
