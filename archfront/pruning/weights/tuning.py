"""Fine-tune a cut in a few hundred steps.

Only its later pointwise convolutions learn, with batch norm frozen. Each takes Adam's steps in coordinates where its
input is whitened, without which so few steps gain nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from archfront.datasets.preprocessing import Preprocessing
from archfront.network.layers import Conv, Layer, Shape
from archfront.pruning.cuts import Cut
from archfront.pruning.timm_reader import Piece
from archfront.pruning.weights.photos import Changes, Photos
from archfront.pruning.weights.pieces import Chain, features, with_pieces
from archfront.pruning.weights.surgery import sampled_rows
from archfront.training.ridge import Head

BATCH_SIZE, WHITENING_IMAGES = 8, 32
RATE, HEAD_RATE = 1.4e-2, 1e-3
FIRST_LAYERS_SHARE, BIAS_SHARE = 0.4, 0.3
# The first layers cost most to teach, and gain nothing from it.
FROZEN_SHARE = 0.3
DAMPING, WARMUP_SHARE = 0.3, 0.1
CALL_WORK, ACTIVATION_WORK, WEIGHT_WORK = 7e6, 50, 200


@dataclass
class _Learner:
    """One convolution. Adam moves `steps`, which are then turned into a change of its weight and bias."""

    weight: Tensor
    bias: Tensor
    mean: Tensor
    whitening: Tensor
    scale: Tensor

    def __post_init__(self) -> None:
        self.steps = torch.zeros(len(self.bias), len(self.mean) + 1, device=self.bias.device)

    def take_gradient(self) -> None:
        assert self.weight.grad is not None
        assert self.bias.grad is not None
        centred = self.weight.grad.flatten(1) - self.bias.grad[:, None] * self.mean
        self.steps.grad = torch.cat([centred @ self.whitening.T, self.bias.grad[:, None]], dim=1)
        self.weight.grad = self.bias.grad = None

    def move(self) -> None:
        change = (self.steps[:, :-1] * (self.scale / sqrt(len(self.mean)))[:, None]) @ self.whitening
        self.weight += change.view_as(self.weight)
        self.bias += BIAS_SHARE * self.scale * self.steps[:, -1] - change @ self.mean
        self.steps.zero_()


@dataclass(frozen=True)
class Tuning:
    photos: Photos
    rows: NDArray[np.intp]
    """Those of the photos that it learns from."""
    steps: Preprocessing
    changes: Changes
    seed: int

    def __call__(self, cut: Cut, chain: Chain, head: Head, updates: int) -> Chain:
        """A tuned copy of `chain`, starting from a head that is already fitted to it."""
        chain = [unit and with_pieces(unit, _copied) for unit in chain]
        learners = self._learners(cut, chain)
        head = head._replace(weight=head.weight.clone().requires_grad_(), bias=head.bias.clone().requires_grad_())
        moved = [learner.steps for learner in learners]
        groups = [{"params": moved, "lr": RATE}, {"params": [head.weight, head.bias], "lr": HEAD_RATE}]
        optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-12, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: _rate_share((done + 0.5) / updates))
        for pixels, labels in self._batches(updates):
            with torch.enable_grad():
                cross_entropy(head(features(cut, chain, pixels)), labels, label_smoothing=0.1).backward()
            with torch.no_grad():
                for learner in learners:
                    learner.take_gradient()
                torch.nn.utils.clip_grad_norm_([*moved, head.weight, head.bias], 1, foreach=True)
                optimizer.step()
                for learner in learners:
                    learner.move()
            optimizer.zero_grad()
            schedule.step()
        for learner in learners:
            learner.weight.requires_grad_(False)
            learner.bias.requires_grad_(False)
        return chain

    @torch.no_grad()
    def _learners(self, cut: Cut, chain: Chain) -> list[_Learner]:
        learners = []

        def watch(piece: Piece, entering: Tensor, leaving: Tensor) -> None:
            if learns(piece.layer, Shape(*entering.shape[1:])):
                rows = sampled_rows(entering)
                weight, bias = piece.tensors
                scale = _deviations(sampled_rows(leaving))
                learners.append(_Learner(weight, bias, rows.mean(dim=0), _whitening(rows), scale))

        features(cut, chain, self.photos.batch(range(min(len(self.photos), WHITENING_IMAGES)), self.steps), watch)
        learners = learners[int(FROZEN_SHARE * len(learners)) :]
        for learner, depth in zip(learners, np.linspace(1, 0, len(learners))[::-1].tolist(), strict=True):
            learner.weight.requires_grad_()
            learner.bias.requires_grad_()
            learner.scale *= FIRST_LAYERS_SHARE ** (1 - depth)
        return learners

    def _batches(self, count: int) -> Iterator[tuple[Tensor, Tensor]]:
        rng, labels = np.random.default_rng(self.seed), self.photos.labels(len(self.photos))
        order = np.concatenate([rng.permutation(self.rows) for _ in range(count * BATCH_SIZE // len(self.rows) + 1)])
        for rows in order[: count * BATCH_SIZE].reshape(count, BATCH_SIZE).tolist():
            yield self.photos.views(rows, self.steps, rng, self.changes), labels[rows]


def learns(layer: Layer, shape: Shape) -> bool:
    """One that follows the pooling sees too few vectors to whiten them."""
    return isinstance(layer, Conv) and layer.kernel == layer.groups == 1 and shape.height * shape.width > 1


def update_work(layers: Sequence[tuple[Layer, Shape]]) -> float:
    """What one update costs, in MACs and their equivalents."""
    learners = [place for place, each in enumerate(layers) if learns(*each)]
    work, first = 0.0, learners[int(FROZEN_SHARE * len(learners))]
    for place, (layer, shape) in enumerate(layers):
        if isinstance(layer, Conv):
            forward = CALL_WORK + BATCH_SIZE * (layer.macs(shape) + ACTIVATION_WORK * layer.output(shape).elements)
            work += forward * (3 if place >= first else 1)
        if place >= first and learns(layer, shape):
            work += layer.params(shape) * (2 * shape.channels + WEIGHT_WORK)
    return work


def _copied(piece: Piece) -> Piece:
    return (
        piece._replace(tensors=tuple(tensor.clone() for tensor in piece.tensors))
        if isinstance(piece.layer, Conv)
        else piece
    )


def _deviations(rows: Tensor) -> Tensor:
    return (rows - rows.mean(dim=0)).square().mean(dim=0).sqrt()


def _whitening(rows: Tensor) -> Tensor:
    rows = rows - rows.mean(dim=0)
    covariance, identity = rows.T @ rows / len(rows), torch.eye(rows.shape[1], device=rows.device)
    unit = (covariance.diagonal() + 0.05 * covariance.diagonal().mean() + 1e-12).rsqrt()
    factor = torch.linalg.cholesky(covariance * unit * unit[:, None] + DAMPING * identity)
    return torch.linalg.solve_triangular(factor, identity, upper=False) * unit * sqrt(1 + DAMPING)


def _rate_share(progress: float) -> float:
    return max(0, min(progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE)))
