"""Fine-tune a pruned network in a few hundred updates.

Only its later pointwise convolutions are trained, with batch norm frozen. Each takes Adam's steps in coordinates in
which its input is whitened. Without that, so few updates gain nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from archfront.datasets.preprocessing import Preprocessing
from archfront.network.layers import Conv, Layer
from archfront.network.shapes import Shape
from archfront.pruning.architecture import PrunedArch, layout_of
from archfront.pruning.folded import FoldedLayer, UnitWeights, pooled_features
from archfront.pruning.image_cache import Augmentations, ImageCache
from archfront.pruning.resources import training_dtype
from archfront.pruning.whitening import WhitenedConv
from archfront.training.ridge import Head

BATCH_SIZE, WHITENING_IMAGES = 8, 32
LEARNING_RATE, HEAD_LEARNING_RATE = 1.4e-2, 1e-3
# The learning rate of the first trained layer, as a share of the last one's.
FIRST_LAYER_RATE_SHARE = 0.4
# The first layers cost most to train, and gain nothing from it.
FROZEN_SHARE = 0.3
WARMUP_SHARE = 0.1
# By default each network gets this budget in MACs, a few seconds of one core. Counted and not timed, it is repeatable.
COMPUTE_BUDGET, MAX_EPOCHS = 1.4e11, 30
# The overhead, in MACs, of one call of a layer, one activation value and one trained weight.
CALL_COST, ACTIVATION_COST, WEIGHT_COST = 7e6, 50, 200


@dataclass(frozen=True)
class FineTuner:
    """Fine-tunes pruned networks on some `rows` of `images`, each of which is drawn as often as its weight says."""

    images: ImageCache
    rows: NDArray[np.intp]
    weights: NDArray[np.float32]
    augmentations: Augmentations
    seed: int

    @property
    def count(self) -> int:
        """The number of images in an epoch."""
        return len(self.rows)

    def updates_for(self, arch: PrunedArch, epochs: int | None) -> int:
        """Return the number of updates in `epochs`, or by default in the budget. It is 0 if no layer can be trained."""
        blocks = [block for step in layout_of(arch, None).steps for block in step.options if block]
        layers = [layer_and_shape for block in blocks for layer_and_shape in block.layers]
        if not any(_is_trainable(layer, shape) for layer, shape in layers):
            return 0
        if epochs is not None:
            return ceil(epochs * self.count / BATCH_SIZE)
        return max(1, int(min(COMPUTE_BUDGET / _update_cost(layers), MAX_EPOCHS * self.count / BATCH_SIZE)))

    def epochs_in(self, updates: int) -> int:
        """Return the number of whole epochs in `updates`, and at least one if there are any updates."""
        return max(1, updates * BATCH_SIZE // self.count) if updates else 0

    def run(
        self, arch: PrunedArch, weights: UnitWeights, head: Head, preprocessing: Preprocessing, updates: int
    ) -> UnitWeights:
        """Return a fine-tuned copy of `weights`. `head` must already be fitted to them, and is left unchanged."""
        weights = [unit and unit.map_tensors(lambda tensors: list(map(torch.clone, tensors))) for unit in weights]
        convolutions = self._trained_convolutions(arch, weights, preprocessing)
        head = head._replace(weight=head.weight.clone().requires_grad_(), bias=head.bias.clone().requires_grad_())
        deltas, head_tensors = [convolution.delta for convolution in convolutions], [head.weight, head.bias]
        groups = [{"params": deltas, "lr": LEARNING_RATE}, {"params": head_tensors, "lr": HEAD_LEARNING_RATE}]
        optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-12, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: _warmup_and_decay((done + 0.5) / updates))
        for pixels, labels in self._batches(preprocessing, updates):
            with torch.enable_grad():
                features = pooled_features(arch, weights, pixels.to(training_dtype()))
                cross_entropy(head(features), labels, label_smoothing=0.1).backward()
            with torch.no_grad():
                for convolution in convolutions:
                    convolution.whiten_gradient()
                torch.nn.utils.clip_grad_norm_([*deltas, *head_tensors], 1, foreach=True)
                optimizer.step()
                for convolution in convolutions:
                    convolution.apply_delta()
            optimizer.zero_grad()
            schedule.step()
        for convolution in convolutions:
            convolution.weight.requires_grad_(False)
            convolution.bias.requires_grad_(False)
        return weights

    @torch.no_grad()
    def _trained_convolutions(
        self, arch: PrunedArch, weights: UnitWeights, preprocessing: Preprocessing
    ) -> list[WhitenedConv]:
        convolutions = []

        def measure(folded: FoldedLayer, x: Tensor, y: Tensor) -> None:
            if _is_trainable(folded.layer, Shape(*x.shape[1:])):
                convolutions.append(WhitenedConv(folded, x, y))

        pooled_features(arch, weights, self.images.first(WHITENING_IMAGES, preprocessing), measure)
        convolutions = convolutions[int(FROZEN_SHARE * len(convolutions)) :]
        depths = np.linspace(1, 0, len(convolutions))[::-1].tolist()
        for convolution, depth in zip(convolutions, depths, strict=True):
            convolution.weight.requires_grad_()
            convolution.bias.requires_grad_()
            convolution.scale *= FIRST_LAYER_RATE_SHARE ** (1 - depth)
        return convolutions

    def _batches(self, preprocessing: Preprocessing, updates: int) -> Iterator[tuple[Tensor, Tensor]]:
        rng, labels = np.random.default_rng(self.seed), self.images.labels(len(self.images))
        epochs = updates * BATCH_SIZE // self.count + 1
        order = np.concatenate([self.rows[weighted_epoch(self.weights, rng)] for _ in range(epochs)])
        for rows in order[: updates * BATCH_SIZE].reshape(updates, BATCH_SIZE).tolist():
            yield self.images.random_views(rows, preprocessing, rng, self.augmentations), labels[rows]


def weighted_epoch(weights: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw as many rows as there are weights, by systematic sampling. With equal weights it takes each row once."""
    ends = np.cumsum(weights, dtype=float) * (len(weights) / weights.sum(dtype=float))
    return rng.permutation(np.searchsorted(ends[:-1], np.arange(len(weights)) + rng.random()))


def _is_trainable(layer: Layer, shape: Shape) -> bool:
    """Return whether a layer is a pointwise convolution. One after global pooling sees too few vectors to whiten."""
    return isinstance(layer, Conv) and layer.kernel == layer.groups == 1 and shape.height * shape.width > 1


def _update_cost(layers: Sequence[tuple[Layer, Shape]]) -> float:
    """Estimate the cost of one update, in MACs."""
    trainable = [index for index, (layer, shape) in enumerate(layers) if _is_trainable(layer, shape)]
    cost, first_trained = 0.0, trainable[int(FROZEN_SHARE * len(trainable))]
    for index, (layer, shape) in enumerate(layers):
        if isinstance(layer, Conv):
            forward = CALL_COST + BATCH_SIZE * (layer.macs(shape) + ACTIVATION_COST * layer.output(shape).elements)
            cost += forward * (3 if index >= first_trained else 1)
        if index >= first_trained and _is_trainable(layer, shape):
            cost += layer.params(shape) * (2 * shape.channels + WEIGHT_COST)
    return cost


def _warmup_and_decay(progress: float) -> float:
    return max(0, min(progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE)))
