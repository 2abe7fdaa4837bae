"""Adapt a pretrained model to the images, and train the networks that are pruned from it, round by round.

Each network's weights after each round are a checkpoint in the run's folder, from which a longer `--time` goes on.
"""

import time
from dataclasses import replace
from functools import cached_property
from math import nan, sqrt
from pathlib import Path
from statistics import median_low

import numpy as np
import torch
from torch import Tensor

from archfront.common.files import digest
from archfront.common.messages import log
from archfront.datasets.balance import is_uneven
from archfront.datasets.images import Data
from archfront.datasets.unlabelled import concatenated
from archfront.problem.options import Round
from archfront.pruning.architecture import PrunedArch
from archfront.pruning.conversion import feature_extractor
from archfront.pruning.distillation import fit_student
from archfront.pruning.fitting import (
    HELD_OUT_SHARE,
    FittedNetwork,
    load_fitted,
    save_fitted,
    with_known_threshold,
)
from archfront.pruning.folded import UnitWeights
from archfront.pruning.image_cache import CACHED_IMAGES, FeatureExtractor, ImageCache
from archfront.pruning.resources import release_freed_memory, thread_count, thread_map
from archfront.pruning.scoring import search_scores
from archfront.pruning.session import CROP_FRACTION, PruningSession
from archfront.pruning.timed.budget import Allowance
from archfront.pruning.timed.examples import Examples, Phase, SoftLabels
from archfront.pruning.timed.schedule import run_schedule
from archfront.pruning.timed.space import Adapted, one_size_smaller
from archfront.pruning.timed.teacher import TeacherLabels
from archfront.pruning.timed.trainer import Trainer
from archfront.pruning.timm_checkpoints import load_models
from archfront.reports.margins import is_within_noise
from archfront.training.accuracy import Accuracy
from archfront.training.checkpoints import load_checkpoint, save_checkpoint
from archfront.training.decision import LOGITS_PER_SCORE, best_scale, fit_decision
from archfront.training.ridge import Head, Labelled, fit_ridge

HEAD_IMAGES = 3000
"""The most images that a ridge head is fitted to. A set with no more keeps such a head in the end."""
TRIAL_IMAGES = 48
WINNER_RATE = 0.6
"""A winner's learning rate, as a share of the adapted model's."""


class Adaptation:
    """The adapted model of one run, and the networks that it teaches."""

    def __init__(self, space: Adapted, data: Data, weights: str | None, folder: Path) -> None:
        self.arch, self._data, self._folder = space.unpruned, data, folder / "checkpoints"
        self._split = data
        if not data.validation:
            training, held_out = data.hold_out(min(HELD_OUT_SHARE, CACHED_IMAGES / len(data.train)))
            self._split = replace(data, training=training, validation=held_out)
        # Bicubic resizing is worth a point where small images are enlarged.
        self.session = PruningSession(load_models(space.models, weights), self._split, self.arch.image, "bicubic")
        assert self.session.validation
        assert self.session.labelled_validation
        self.held_out = self.session.validation
        self._held_out_labels = self.session.labelled_validation.take(slice(self.held_out.cached_count))
        if not is_uneven(data.train.labels):
            # Holding out whole objects can leave both parts of an even set uneven.
            even = torch.ones_like(self._held_out_labels.class_weights)
            self._held_out_labels = self._held_out_labels._replace(class_weights=even)
        self._pretrained, self._is_adopted = self.session.pruner(self.arch).unpruned, False
        self.scored: dict[PrunedArch, tuple[FittedNetwork, Accuracy]] = {}
        """The finished adapted model with its test accuracy, since it may be both a winner and the baseline."""
        self.teacher_file = self._folder / "teacher.pt"

    @classmethod
    def of(cls, space: Adapted, data: Data, weights: str | None, folder: Path) -> "Adaptation":
        """Return the adaptation that a run's search and winners share. `data` keeps it."""
        if (key := (cls, folder.resolve())) not in data.derived:
            data.derived[key] = cls(space, data, weights, folder)
        return data.derived[key]

    @cached_property
    def examples(self) -> Examples:
        """The training images that are not held out, and the photos that the teacher labelled."""
        images, classes = replace(self._split.train, numbers=None), len(self._data.classes)
        labels = SoftLabels.certain(images.labels, classes)
        if self.teacher_file.exists():
            photos, theirs, _ = TeacherLabels.load(self.teacher_file, self._data)
            images, labels = concatenated(images, photos), SoftLabels(*map(torch.cat, zip(labels, theirs, strict=True)))
        side, allowed = int(max(self.arch.image[1:]) / CROP_FRACTION), self.session.allowed_augmentations(self._data)
        return Examples(images, labels, classes, side, allowed, self._data.seed)

    @cached_property
    def seconds_per_image(self) -> float:
        """How long the unpruned model takes to score an image, with all the threads at work."""
        extractor = feature_extractor(self.arch, self._pretrained)
        images = self.held_out.first(TRIAL_IMAGES, self.session.preprocessing(self.arch))
        jobs, began = [images] * (4 * thread_count()), time.monotonic()
        count = sum(map(len, thread_map(extractor, jobs)))
        return (time.monotonic() - began) / count

    def is_trained(self, arch: PrunedArch, number: int) -> bool:
        """Tell whether a network has had the round with this number."""
        return self._file(arch, number).exists()

    def train(self, arch: PrunedArch, rounds: tuple[Round, ...], allowance: Allowance, label: str) -> None:
        """Give a network the last of `rounds`. It keeps its weights if the held-out images clearly prefer those."""
        number, is_adapted_model = len(rounds) - 1, arch == self.arch
        start = self.trained(arch, number - 1) if number else self._untrained(arch)
        self.session.clear_caches()
        self.session.clear_batches()
        rate = 1 if is_adapted_model else WINNER_RATE
        if number:
            # A short round has no time to recover from large steps.
            rate *= min(1, sqrt(rounds[-1].time / rounds[-2].time - 1))
        teacher, taught = (None, 0) if is_adapted_model else self._teacher(number)
        # Smaller images are quicker to learn from, and prepare the model for the winners that take them.
        images = dict.fromkeys([one_size_smaller(arch.image) if is_adapted_model else arch.image, arch.image])
        preprocessings = [self.session.preprocessing(arch.at(image)) for image in images]
        with torch.no_grad():
            trainer = Trainer(start, self.examples, preprocessings, teacher)

        def update(done: int, share: float, phase: Phase) -> None:
            # A winner takes the adapted model's batches from the last back, since the last have its best predictions.
            trainer.update(number, taught - 1 - done if done < taught else done, rate * share, phase)

        running = self._file(arch, number).with_suffix(".running")
        updates = run_schedule(trainer, update, preprocessings, allowance, running, label)
        ended = start._replace(weights=trainer.weights, head=trainer.head, updates=start.updates + updates)
        before, after = self._held_out_top1(start), self._held_out_top1(ended)
        log.info("%s: %d updates, and the estimated top-1 went from %.1f%% to %.1f%%.", label, updates, before, after)
        if is_adapted_model:
            save_checkpoint(self._predictions_file(number), {"labels": list(trainer.predictions), "updates": updates})
        is_no_worse = is_within_noise(after, before, self.held_out.cached_objects)
        save_fitted(self._file(arch, number), [ended if is_no_worse else start])
        running.unlink(missing_ok=True)
        release_freed_memory()

    def catch_up(self, arch: PrunedArch, rounds: tuple[Round, ...]) -> None:
        """Give a network the ended `rounds` that it lacks: its stored updates, or else those of a typical winner."""
        for number, own in enumerate(rounds):
            for each in (self.arch, arch):
                if not self.is_trained(each, number):
                    allowance = Allowance(own.updates.get(each.text, median_low(own.updates.values())))
                    self.train(each, rounds[: number + 1], allowance, f"Training {each.text}")

    def trained(self, arch: PrunedArch, number: int) -> FittedNetwork:
        """Return a network as it was after a round, with the head that it was trained with."""
        layers = self._pretrained if arch == self.arch else self._pruned(arch)
        return load_fitted(self._file(arch, number), arch, layers)[0]

    def adopt(self) -> PruningSession:
        """Return the session, which from now on prunes the model as it was after the first round."""
        if not self._is_adopted:
            self.session.prune_from(self.arch, self.trained(self.arch, 0).weights)
            self._is_adopted = True
        return self.session

    def finished(self, network: FittedNetwork) -> FittedNetwork:
        """Give a trained network its final head, with the decision rule and the score for `known` folded in."""
        arch, extractor = network.arch, feature_extractor(network.arch, network.weights)
        held_out, labels = self._features(arch, extractor, self.held_out), self._held_out_labels
        head = network.head.scaled(1 / LOGITS_PER_SCORE)
        scores = head(held_out)
        if len(self.examples) <= HEAD_IMAGES:
            features = self._features(arch, extractor, self.examples.images)
            head = self._ridge_head(features)
            scores = head(held_out)
            if not self._data.validation:
                # So few labels cannot spare those that were held out.
                head = self._ridge_head(features, held_out, labels)
        decision = fit_decision(scores, labels, self.session.min_recall)
        network = network._replace(head=head.scaled(decision.scale, decision.bias), offsets=decision.offsets.tolist())
        own, groups = held_out, labels.groups
        if more := min(len(self.session.train), CACHED_IMAGES - len(held_out)):
            own = torch.cat([own, self._features(arch, extractor, self.session.train, more)])
            groups = torch.cat([groups, groups.max() + 1 + self.session.labelled.groups[:more]])
        return with_known_threshold(network, extractor, self.session.preprocessing(arch), own, groups, decision(scores))

    def held_out_scores(self, network: FittedNetwork) -> Tensor:
        """Return a network's logits for the held-out images."""
        return network.head(self._features(network.arch, feature_extractor(*network[:2]), self.held_out))

    def _held_out_top1(self, network: FittedNetwork) -> float:
        scores = self.held_out_scores(network) / LOGITS_PER_SCORE
        return search_scores(scores, self._held_out_labels, {}).top1 if scores.isfinite().all() else nan

    def _untrained(self, arch: PrunedArch) -> FittedNetwork:
        """Return the pretrained model with a head for the labels, or a pruned network with one for its logits.

        The adapted model at another size starts as it is, with its own head.
        """
        if arch != self.arch and arch.at(self.arch.image) == self.arch:
            return self.trained(self.arch, 0)._replace(arch=arch, updates=0)
        weights = self._pretrained if arch == self.arch else self._pruned(arch)
        features = self._features(arch, feature_extractor(arch, weights), self.examples.images, HEAD_IMAGES)
        if arch != self.arch:
            return FittedNetwork(arch, weights, fit_student(features, self._adapted_logits, 1), 0, [])
        network = FittedNetwork(arch, weights, self._ridge_head(features), 0, [])
        scale = best_scale(self.held_out_scores(network), self._held_out_labels)
        return network._replace(head=network.head.scaled(scale / 2))

    def _ridge_head(self, features: Tensor, more: Tensor | None = None, labels: Labelled | None = None) -> Head:
        """Fit a head to the features of the first examples, and of any `more` images with `labels`."""
        examples = self.examples
        targets = examples.labels.take(np.arange(len(features))).dense(examples.classes)
        if more is not None and labels:
            features, targets = torch.cat([features, more]), torch.cat([targets, labels.one_hot()])
        weights = features.new_tensor(examples.class_weights)[targets.argmax(dim=1)]
        return fit_ridge(features, targets, 1, weights / weights.mean())

    @cached_property
    def _adapted_logits(self) -> Tensor:
        model = self.trained(self.arch, 0)
        return model.head(self._features(self.arch, feature_extractor(*model[:2]), self.examples.images, HEAD_IMAGES))

    def _pruned(self, arch: PrunedArch) -> UnitWeights:
        (weights,) = thread_map(self.adopt().pruner(arch).prune, [arch])
        return weights

    def _features(
        self, arch: PrunedArch, extractor: FeatureExtractor, images: ImageCache, most: int | None = None
    ) -> Tensor:
        most = most or (images.cached_count if images is self.held_out else len(images))
        return images.features(extractor, min(len(images), most), self.session.preprocessing(arch), thread_map)

    def _teacher(self, number: int) -> tuple[SoftLabels, int]:
        """Return the adapted model's predictions in a round, and its number of updates there."""
        state = load_checkpoint(self._predictions_file(number))
        return SoftLabels(*state["labels"]), state["updates"]

    def _file(self, arch: PrunedArch, number: int) -> Path:
        return self._folder / f"round-{number + 1}-{digest(arch.text)}.pt"

    def _predictions_file(self, number: int) -> Path:
        return self._folder / f"round-{number + 1}-predictions.pt"
