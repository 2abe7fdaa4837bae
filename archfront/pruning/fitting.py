"""Fit a pruned network to the user's classes: a head on all the training images, and fine-tuning where it helps."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from archfront.datasets.images import Images
from archfront.datasets.preprocessing import Preprocessing
from archfront.datasets.splitting import draw_holdout
from archfront.datasets.strangers import SIDE, stranger_images
from archfront.pruning.architecture import PrunedArch
from archfront.pruning.conversion import feature_extractor
from archfront.pruning.distillation import fit_student, teacher_targets
from archfront.pruning.fine_tuning import FineTuner
from archfront.pruning.folded import UnitWeights
from archfront.pruning.image_cache import CACHED_IMAGES, Augmentations, FeatureExtractor, ImageCache, batch_rows
from archfront.pruning.resources import thread_map
from archfront.pruning.scoring import Pipeline, score_pipelines, search_scores
from archfront.pruning.session import PruningSession
from archfront.training.accuracy import Accuracy
from archfront.training.checkpoints import load_checkpoint, save_checkpoint
from archfront.training.decision import Decision, best_scale, fit_decision
from archfront.training.distributed import device
from archfront.training.familiarity import MAX_OWN_IMAGES, fit_familiarity, known_threshold
from archfront.training.ridge import Head, Labelled, fit_head, leave_one_out_scores

MAX_IMAGES, MAX_LEFT_OUT = 6000, 2000
HELD_OUT_SHARE = 0.2


class FittedNetwork(NamedTuple):
    """A pruned network with its weights and a head for the user's classes."""

    arch: PrunedArch
    weights: UnitWeights
    head: Head
    updates: int
    """The number of fine-tuning updates, or 0 for frozen weights."""
    offsets: list[float]
    """How far the head favours each class; see `Decision`."""
    threshold: float | None = None
    """An image is known if its largest logit reaches this. A baseline has none."""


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
        self._labelled, images = session.labelled.take(slice(self._count)), session.train.images
        images = images.take(np.arange(self._count))
        share = 0 if session.validation else HELD_OUT_SHARE
        is_held_out = draw_holdout(images.names(), images.labels, share, seed, images.groups) & bool(share)
        self._is_held_out, rows = torch.from_numpy(is_held_out), np.flatnonzero(~is_held_out)
        self.tuner = FineTuner(session.train, rows, self._labelled.weights.cpu().numpy()[rows], augmentations, seed)
        # A larger set has enough labels to do without a teacher. A decision rule needs the head's own held-out scores.
        has_teacher = self._count <= CACHED_IMAGES and not (self._labelled.is_weighted or session.min_recall)
        self._targets = teacher_targets(session, augmentations) if has_teacher else None

    def fit_frozen(self, arch: PrunedArch) -> FittedNetwork:
        """Fit a head, and leave the pruned weights as they are."""
        frozen = self._backbone(arch, self.session.pruner(arch).prune(arch), 0)
        return self._with_head(frozen, self._left_out_scores(frozen))

    def fit(self, arch: PrunedArch, epochs: int | None, *, both: bool) -> list[FittedNetwork]:
        """Fit the network frozen and fine-tuned, and return the better on held-out images, or `both` in that order.

        Only the frozen one is returned if nothing can be trained, no image can be held out, or fine-tuning diverges.
        """
        frozen = self._backbone(arch, self.session.pruner(arch).prune(arch), 0)
        backbones, updates = [frozen], self.tuner.updates_for(arch, epochs)
        left_out = self._left_out_scores(frozen)
        if updates and (self.session.validation or self._is_held_out.any()):
            head = self._head_without_held_out(frozen.features).scaled(fit_decision(*left_out, {}).scale / 2)
            weights = self.tuner.run(arch, frozen.weights, head, self.session.preprocessing(arch), updates)
            tuned = self._backbone(arch, weights, updates)
            if tuned.features.isfinite().all():
                backbones.append(tuned)
        if both:
            return [self._with_head(backbone, left_out) for backbone in backbones]
        best = frozen
        if len(backbones) > 1:
            best = max(backbones, key=lambda backbone: search_scores(*self._held_out_scores(backbone), {}).top1)
        logits, network = self._decision(best, left_out)(left_out[0][:MAX_OWN_IMAGES]), self._with_head(best, left_out)
        steps = self.session.preprocessing(arch)
        return [with_known_threshold(network, best.extractor, steps, best.features, self._labelled.groups, logits)]

    def _backbone(self, arch: PrunedArch, weights: UnitWeights, updates: int) -> _Backbone:
        extractor = feature_extractor(arch, weights)
        features = self.session.train.features(extractor, self._count, self.session.preprocessing(arch))
        return _Backbone(arch, weights, updates, extractor, features)

    def _head_without_held_out(self, features: Tensor) -> Head:
        return fit_head(features[~self._is_held_out], self._labelled.take(~self._is_held_out))

    def _held_out_scores(self, backbone: _Backbone) -> tuple[Tensor, Labelled]:
        """Return the class scores and the labels of images that neither the head nor fine-tuning has seen."""
        head, session = self._head_without_held_out(backbone.features), self.session
        if not (session.validation and session.labelled_validation):
            return head(backbone.features[self._is_held_out]), self._labelled.take(self._is_held_out)
        count = session.validation.cached_count
        features = session.validation.features(backbone.extractor, count, session.preprocessing(backbone.arch))
        return head(features), session.labelled_validation.take(slice(count))

    def _left_out_scores(self, frozen: _Backbone) -> tuple[Tensor, Labelled]:
        """Return the leave-one-out scores and the labels of the first training images."""
        images = self._labelled.take(slice(MAX_LEFT_OUT))
        return leave_one_out_scores(frozen.features[:MAX_LEFT_OUT], images), images

    def _decision(self, backbone: _Backbone, left_out: tuple[Tensor, Labelled]) -> Decision:
        """Fit the decision rule. `left_out` has the leave-one-out scores of the frozen network."""
        decision = fit_decision(*left_out, self.session.min_recall)
        if not backbone.updates:
            return decision
        # Fine-tuned weights have seen the images that leave-one-out would score. The held-out images can set a scale,
        # but have too few objects of a rare class to set its bias.
        scores, held_out = self._held_out_scores(backbone)
        scale = best_scale(decision(scores) / decision.scale, held_out)
        lifts = decision.offsets - left_out[1].class_weights.log()
        factor = scale / decision.scale
        return Decision(scale, factor * decision.bias, decision.offsets + (factor - 1) * lifts)

    def _with_head(self, backbone: _Backbone, left_out: tuple[Tensor, Labelled]) -> FittedNetwork:
        """Fit the final head to all the training images, with the decision rule folded in."""
        arch, weights, updates, extractor, features = backbone
        if self._targets:
            preprocessing = self.session.preprocessing(arch)
            views = self.session.train.view_features(extractor, self._targets.views, preprocessing, self.augmentations)
            head = fit_student(torch.cat([features, views]), self._targets.scores, 1 + len(views) / len(features))
        else:
            head = fit_head(features, self._labelled)
        scale, bias, offsets = self._decision(backbone, left_out)
        return FittedNetwork(arch, weights, head.scaled(scale, bias), updates, offsets.tolist())


def with_known_threshold(
    network: FittedNetwork,
    extractor: FeatureExtractor,
    preprocessing: Preprocessing,
    features: Tensor,
    groups: Tensor,
    logits: Tensor,
) -> FittedNetwork:
    """Add the familiarity score to a network's head, and set its threshold.

    `features` and `groups` are of its own images. `logits` are of the first of those, from a head that never saw them.
    """
    features, groups, logits = (part[:MAX_OWN_IMAGES] for part in (features, groups[: len(features)], logits))
    images = ImageCache(stranger_images(), 0, SIDE)
    score = fit_familiarity(features, groups, images.features(extractor, len(images), preprocessing), logits)
    threshold = known_threshold(logits.amax(dim=1) + score.left_out[: len(logits)])
    return network._replace(head=network.head.raised_by(score.weight, score.bias), threshold=threshold)


def score_fitted(session: PruningSession, networks: Sequence[FittedNetwork], images: Images) -> list[Accuracy]:
    """Score networks on `images`. Those with the same preprocessing share one pass over the files."""

    def pipeline(network: FittedNetwork) -> Pipeline:
        extractor = feature_extractor(network.arch, network.weights)
        return Pipeline(session.preprocessing(network.arch), extractor, network.head)

    scores: dict[int, Accuracy] = {}
    preprocessings = [session.preprocessing(network.arch) for network in networks]
    for shared in dict.fromkeys(preprocessings):
        group = {index: networks[index] for index, own in enumerate(preprocessings) if own == shared}
        pipelines, batches = list(thread_map(pipeline, group.values())), batch_rows(len(images), shared.size)
        scores.update(zip(group, score_pipelines(pipelines, images, batches), strict=True))
    return [scores[index] for index in range(len(networks))]


def save_fitted(path: Path, networks: Sequence[FittedNetwork]) -> None:
    """Write a checkpoint of an architecture's fitted networks, so that an interruption does not lose them."""
    states = []
    for _, weights, head, updates, offsets, threshold in networks:
        layers = (
            layer for unit in weights if unit for layer in (*(unit.shortcut or ()), *unit.inner, *unit.projection)
        )
        tensors = [layer.tensors for layer in layers]
        states.append(
            {"tensors": tensors, "head": list(head), "updates": updates, "offsets": offsets, "threshold": threshold}
        )
    save_checkpoint(path, {"versions": states})


def load_fitted(path: Path, arch: PrunedArch, frozen: UnitWeights) -> list[FittedNetwork]:
    """Read a checkpoint from `save_fitted`. `frozen` gives the layers, and the file their tensors."""

    def load(state: dict) -> FittedNetwork:
        stored = iter(state["tensors"])
        weights = [unit and unit.map_tensors(lambda _: next(stored)).to(device()) for unit in frozen]
        head = Head(*(tensor.to(device()) for tensor in state["head"]))
        return FittedNetwork(arch, weights, head, state["updates"], state.get("offsets", []), state.get("threshold"))

    return list(map(load, load_checkpoint(path)["versions"]))
