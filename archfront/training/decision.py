"""Turn a head's held-out scores into logits: calibrate them, and shift them to favour rare or required classes."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from scipy.special import stdtrit
from torch import Tensor
from torch.nn import functional

from archfront.training.ridge import Labelled

SCALES = torch.logspace(0, 1.7, 35).tolist()
LOGITS_PER_SCORE = 7
"""The middle of `SCALES`. A trained network's logits are divided by it, to be on the scale of a ridge head's scores."""
ROUNDS = 8
MAX_RECALL = 0.999


class Decision(NamedTuple):
    """The logits are `scale · scores + bias`, and the largest of them is the predicted class."""

    scale: float
    bias: Tensor
    offsets: Tensor
    """How far each class is favoured. The softmax of the logits less these is the calibrated probability."""

    def __call__(self, scores: Tensor) -> Tensor:
        return self.scale * scores + self.bias


def fit_decision(scores: Tensor, held_out: Labelled, min_recall: Mapping[int, float]) -> Decision:
    """Fit a decision rule to the scores of images that the head has not seen.

    Even classes get temperature scaling alone. Uneven ones also get a bias each, as if all were equally common. Each
    class in `min_recall` is then favoured until new objects can be expected to have that recall, in percent.
    """
    shift = scores.new_zeros(scores.shape[1])
    scale = best_scale(scores, held_out)
    for _ in range(2 if held_out.is_weighted else 0):
        shift = shift + _balancing_bias(scale * (scores + shift), held_out) / scale
        scale = best_scale(scores + shift, held_out)
    lift = _lift_for_recall(scale * (scores + shift), held_out, min_recall)
    return Decision(scale, scale * shift + lift, held_out.class_weights.log() + lift)


def margins_of(scores: Tensor, labels: Tensor) -> Tensor:
    """Return by how much each image's true class outscores the best other class."""
    return scores.gather(1, labels[:, None])[:, 0] - scores.scatter(1, labels[:, None], -torch.inf).amax(dim=1)


def best_scale(scores: Tensor, held_out: Labelled) -> float:
    """Return the factor that turns held-out scores into calibrated logits: temperature scaling."""

    def loss(scale: float) -> float:
        return float(functional.cross_entropy(scores * scale, held_out.labels, held_out.class_weights))

    return min(SCALES, key=loss)


def _balancing_bias(logits: Tensor, held_out: Labelled) -> Tensor:
    """Return the bias at which each class is predicted as much as it occurs, both weighted, by iterative scaling.

    Each class has one more, imagined image that asks for no bias. Otherwise a single miss would set a rare class's.
    """
    bias = logits.new_zeros(logits.shape[1])
    occurring = bias.index_add(0, held_out.labels, held_out.weights)
    imagined = bias.scatter(0, held_out.labels, held_out.weights)
    for _ in range(ROUNDS):
        predicted = held_out.weights @ (logits + bias).softmax(dim=1) + imagined * bias.exp()
        bias += torch.where(occurring > 0, ((occurring + imagined) / predicted).log(), 0)
    return bias


def _lift_for_recall(logits: Tensor, held_out: Labelled, min_recall: Mapping[int, float]) -> Tensor:
    """Return what to add to each class's logit. Lifting one class costs the others, so they take turns."""
    lift = logits.new_zeros(logits.shape[1])
    for _ in range(ROUNDS):
        for label, percent in min_recall.items():
            if (is_member := held_out.labels == label).any():
                margins = margins_of(logits[is_member] + lift, held_out.labels[is_member])
                objects = len(held_out.groups[is_member].unique())
                lift[label] += max(0, 1e-3 - _lowest_expected(margins, objects, min(percent / 100, MAX_RECALL)))
    return lift


def _lowest_expected(margins: Tensor, objects: int, share: float) -> float:
    """Return the margin that `share` of new objects exceed: by the sample, or by Student's t if that is lower."""
    deviations = float(stdtrit(max(2, objects - 1), max(0.5, share))) * (1 + 1 / objects) ** 0.5
    bessel = (objects / max(1, objects - 1)) ** 0.5
    by_model = float(margins.mean() - deviations * margins.std(correction=0) * bessel) if share > 0.5 else torch.inf
    return min(by_model, float(margins.quantile(1 - max(0, share), interpolation="lower")))
