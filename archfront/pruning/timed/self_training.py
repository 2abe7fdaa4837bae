"""Fit a ridge head to a few labelled images, and then again and again to its own labels of many unlabelled ones.

The classes' shares among the unlabelled images are left free. Making them even gains little where they are, and loses
ten points or more where they are not.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from archfront.training.decision import best_scale
from archfront.training.ridge import Head, Labelled, left_out_residuals, standardise

ROUNDS = 5
PENALTY = 0.25
"""The ridge penalty, as a share of an image's squared feature norm."""


def self_trained_head(features: Sequence[Tensor], shares: Sequence[float], known: Labelled) -> Head:
    """Return a head with calibrated logits, which reads the `features` of several models side by side.

    Args:
        features: For each model, [images, features], with the labelled images first.
        shares: How much each model counts, whatever its number of features. They add up to 1.
        known: The labels of the first images.
    """
    count, labels = len(known.labels), known.one_hot()
    weights = torch.cat([known.weights, labels.new_ones(len(features[0]) - count)])
    x, mean, std = _side_by_side(features, shares)
    # The constant stands for an intercept.
    gram = x @ x.T + 1 + torch.diag(PENALTY / weights)

    def fit(targets: Tensor, inverse: Tensor) -> Head:
        coefficients = inverse @ targets
        left_out = labels - left_out_residuals(inverse, coefficients, known.groups)
        head = Head(mean, std, x[: len(targets)].T @ coefficients, coefficients.sum(dim=0))
        return head.scaled(best_scale(left_out, known))

    head, inverse = fit(labels, torch.linalg.inv(gram[:count, :count])), torch.linalg.inv(gram)
    for _ in range(ROUNDS):
        guesses = (x[count:] @ head.weight + head.bias).softmax(dim=1)
        head = fit(torch.cat([labels, guesses]), inverse)
    return head


def _side_by_side(features: Sequence[Tensor], shares: Sequence[float]) -> tuple[Tensor, Tensor, Tensor]:
    """Return standardised features with a mean squared norm of 1, and the mean and the divisor that give them."""
    parts = []
    for own, share in zip(features, shares, strict=True):
        x, mean, std = standardise(own, own.new_ones(len(own)))
        norm = (x.square().sum(dim=1).mean() / share).sqrt() + 1e-12
        parts.append((x / norm, mean, std * norm))
    x, mean, std = (torch.cat(part, dim=-1) for part in zip(*parts, strict=True))
    return x, mean, std
