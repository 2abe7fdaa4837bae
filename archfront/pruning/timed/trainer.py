"""Train the later units of a network on many images, as fast as a CPU allows.

The early units are frozen and run in ONNX Runtime. Depthwise and squeeze-and-excitation weights are frozen too, since
their gradients cost a third more time and gain nothing. Each core takes its own part of a batch.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil, log2, prod, sqrt
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from archfront.datasets.preprocessing import Preprocessing
from archfront.network.layers import Conv
from archfront.network.shapes import Shape
from archfront.pruning.conversion import early_units
from archfront.pruning.fitting import FittedNetwork
from archfront.pruning.folded import FoldedLayer, UnitWeights, pooled_features
from archfront.pruning.resources import thread_count, thread_map, training_dtype
from archfront.pruning.timed.examples import BATCH_SIZE, Examples, Phase, SoftLabels
from archfront.pruning.whitening import WhitenedConv
from archfront.training.distillation import TEMPERATURE, distillation_loss
from archfront.training.distributed import device

FROZEN_SHARE, STUDENT_FROZEN_SHARE = 0.25, 0.45
"""The share of the units that are frozen. A student's early units are adapted already, and its training is short."""
LEARNING_RATE = 1e-2
HEAD_LEARNING_RATE = 0.06
"""It is divided by the root of the number of features."""
LABEL_SMOOTHING = 0.1
SKIP_PROBABILITY = 0.15
"""Stochastic depth: the chance that a residual unit is left out of one part of a batch."""
MOST_PARTS = 16
WHITENING_PIXELS, PIXELS_PER_PART = 128 * 128**2, 64 * 128**2


class Trainer:
    """Trains a copy of a network, one update at a time. Use it without gradients, as `thread_map`'s jobs run."""

    def __init__(
        self,
        start: FittedNetwork,
        examples: Examples,
        preprocessings: Sequence[Preprocessing],
        teacher: SoftLabels | None,
    ) -> None:
        """`preprocessings` has one for each size that it trains at, with the network's own last.

        `teacher` has another network's softened predictions for the examples, to distil.
        """
        self._arch, self.examples, self._teacher = start.arch, examples, teacher
        self.weights = [unit and unit.map_tensors(lambda own: list(map(torch.clone, own))) for unit in start.weights]
        self.head = start.head._replace(weight=start.head.weight.clone(), bias=start.head.bias.clone())
        self.predictions = examples.labels.take(np.arange(len(examples)))
        """The network's softened prediction for each example when it last met it, which costs nothing to keep."""
        frozen_share = STUDENT_FROZEN_SHARE if teacher else FROZEN_SHARE
        self._first = min(round(frozen_share * len(self.weights)), *self._arch.pooled_indexes)
        self._parts = {each: _parts_of_batch(prod(each.shape[1:])) for each in preprocessings}
        self._early = {
            each: early_units(self._arch.at(Shape(*each.shape)), self.weights, self._first, BATCH_SIZE // parts)
            for each, parts in self._parts.items()
        }
        # The largest come first, so that the threads finish their steps together.
        self._convolutions = sorted(
            self._whitened_convolutions(preprocessings[-1]), key=lambda each: -each.weight.numel()
        )
        self._tensors = [*([each.weight, each.bias] for each in self._convolutions), [self.head.weight, self.head.bias]]
        self._rates = [LEARNING_RATE] * len(self._convolutions) + [HEAD_LEARNING_RATE / sqrt(len(self.head.mean))]
        stepped = [*([each.delta] for each in self._convolutions), self._tensors[-1]]
        self._optimizers = [torch.optim.Adam(each, betas=(0.9, 0.99), eps=1e-12, fused=True) for each in stepped]

    def update(self, round_number: int, update: int, rate: float, phase: Phase) -> None:
        """Train on the batch with these numbers, at `rate` times the full learning rate."""
        parts = np.split(self.examples.batch(round_number, update), self._parts[phase.preprocessing])
        for tensor in self._each_tensor():
            tensor.requires_grad_()
        jobs = [(rows, phase, (round_number, update, number)) for number, rows in enumerate(parts)]
        gradients, predictions = zip(*thread_map(lambda job: self._gradients(*job), jobs), strict=True)
        for rows, predicted in zip(parts, predictions, strict=True):
            self.predictions.classes[rows], self.predictions.probabilities[rows] = predicted
        list(thread_map(partial(self._step, gradients, rate), range(len(self._tensors))))
        for tensor in self._each_tensor():
            tensor.requires_grad_(False)

    def state(self) -> dict[str, Any]:
        """Return all that has changed since the start."""
        optimizers = [optimizer.state_dict() for optimizer in self._optimizers]
        return {"tensors": list(self._each_tensor()), "optimizers": optimizers, "predictions": list(self.predictions)}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from the `state` of a trainer that had the same start."""
        for tensor, stored in zip(self._each_tensor(), state["tensors"], strict=True):
            tensor.copy_(stored)
        for optimizer, stored in zip(self._optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(stored)
        self.predictions = SoftLabels(*state["predictions"])

    def _each_tensor(self) -> Iterator[Tensor]:
        return (tensor for pair in self._tensors for tensor in pair)

    def _whitened_convolutions(self, preprocessing: Preprocessing) -> list[WhitenedConv]:
        convolutions = []

        def measure(folded: FoldedLayer, x: Tensor, y: Tensor) -> None:
            if isinstance(folded.layer, Conv) and folded.layer.groups == 1:
                convolutions.append(WhitenedConv(folded, x, y))

        count = int(np.clip(WHITENING_PIXELS // prod(self._arch.image[1:]), 32, 256))
        images = self.examples.views(np.arange(count) % len(self.examples), Phase(preprocessing, is_regularised=True))
        pooled_features(self._arch, self.weights, self._early[preprocessing](images), measure, self._first)
        return convolutions

    def _gradients(
        self, rows: NDArray[np.intp], phase: Phase, key: tuple[int, ...]
    ) -> tuple[tuple[Tensor, ...], SoftLabels]:
        examples = self.examples
        x = self._early[phase.preprocessing](examples.views(rows, phase, *key)).to(training_dtype())
        weights = self._without_some_units(key) if phase.is_regularised else self.weights
        with torch.enable_grad():
            logits = self.head(pooled_features(self._arch, weights, x, first=self._first))
            labels = examples.labels.take(rows).dense(examples.classes)
            loss = cross_entropy(logits, labels, label_smoothing=LABEL_SMOOTHING)
            if self._teacher:
                softened = self._teacher.take(rows).dense(examples.classes)
                loss = distillation_loss(loss, logits, TEMPERATURE * (softened + 1e-9).log())
            gradients = torch.autograd.grad(loss, list(self._each_tensor()), materialize_grads=True)
        return gradients, SoftLabels.of((logits / TEMPERATURE).softmax(dim=1))

    def _without_some_units(self, key: tuple[int, ...]) -> UnitWeights:
        is_skipped = np.random.default_rng(key).random(len(self.weights)) < SKIP_PROBABILITY
        is_skipped[list(self._arch.pooled_indexes)] = False
        return [
            None if skips and unit and unit.shortcut == () else unit
            for unit, skips in zip(self.weights, is_skipped, strict=True)
        ]

    def _step(self, gradients: tuple[tuple[Tensor, ...], ...], rate: float, layer: int) -> None:
        for index, tensor in enumerate(self._tensors[layer], start=2 * layer):
            first, *others = (part[index] for part in gradients)
            # Fused Adam reads memory in order, so a gradient must be laid out as its tensor is.
            tensor.grad = torch.empty_like(tensor).copy_(sum(others, first))
        optimizer, convolutions = self._optimizers[layer], self._convolutions[layer : layer + 1]
        optimizer.param_groups[0]["lr"] = rate * self._rates[layer]
        for convolution in convolutions:
            convolution.whiten_gradient()
        optimizer.step()
        optimizer.zero_grad()
        for convolution in convolutions:
            convolution.apply_delta()


def _parts_of_batch(pixels: int) -> int:
    """Return into how many equal jobs a batch is split: one for each core, or more to bound the memory."""
    least = max(thread_count(), BATCH_SIZE * pixels / PIXELS_PER_PART) if device().type == "cpu" else 1
    return min(MOST_PARTS, 2 ** ceil(log2(least)))
