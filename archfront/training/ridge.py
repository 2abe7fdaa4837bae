"""A linear head by ridge regression, whose leave-one-out predictions come in closed form."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

# As a share of an image's squared norm, for each view of it. Choosing it by leave-one-out does no better.
STRENGTH = 0.5
TAUGHT_SHARE = 0.3
# Keeps a nearly dead channel from being magnified, as a share of the mean variance.
VARIANCE_FLOOR = 0.02


class Head(NamedTuple):
    """Logits are ((features − mean) / deviation) @ weight + bias."""

    mean: Tensor
    deviation: Tensor
    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation @ self.weight + self.bias

    def as_linear(self) -> tuple[Tensor, Tensor]:
        """The weight and the bias of a linear layer that does the same."""
        weight = self.weight / self.deviation[:, None]
        return weight.T, self.bias - self.mean @ weight

    def scaled(self, factor: float) -> "Head":
        return self._replace(weight=self.weight * factor, bias=self.bias * factor)


def fit_head(features: Tensor, labels: Tensor, classes: int, views: float = 1) -> Head:
    """`features` holds `views` rows for each image."""
    return _fitted(features, *_centred_targets(labels, classes), views)


def fit_to_teacher(features: Tensor, scores: Tensor, views: float) -> Head:
    """To another head's scores. Those are smooth already, and so need less penalty than labels do."""
    return _fitted(features, scores - scores.mean(dim=0), scores.mean(dim=0), TAUGHT_SHARE * views)


def _fitted(features: Tensor, targets: Tensor, shares: Tensor, views: float) -> Head:
    standard, mean, deviation = _standardised(features)
    if len(standard) < standard.shape[1]:
        weight = standard.T @ torch.cholesky_solve(targets, _factor(standard @ standard.T, len(standard), views)[0])
    else:
        weight = torch.cholesky_solve(standard.T @ targets, _factor(standard.T @ standard, len(standard), views)[0])
    return Head(mean, deviation, weight, shares)


def left_out_scores(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """[images, classes]: each image's scores from a head that was fitted to all the others."""
    standard, (targets, shares) = _standardised(features)[0], _centred_targets(labels, classes)
    factor, penalty = _factor(standard @ standard.T, len(standard), 1)
    inverse = torch.cholesky_inverse(factor)
    # The second term is the intercept's share of each image's leverage.
    return targets + shares - inverse @ targets / (inverse.diagonal() - 1 / (len(standard) * penalty))[:, None]


def smoothed_top1(scores: Tensor, labels: Tensor) -> float:
    """In percent: how often the right class would lead, if its lead over the next were normally distributed.

    On a few hundred images that ranks networks more steadily than the count of right answers.
    """
    own = scores.gather(1, labels[:, None])[:, 0]
    leads = (own - scores.scatter(1, labels[:, None], -torch.inf).amax(dim=1)).double()
    return 100 * float(torch.special.ndtr(leads.mean() / (leads.std(correction=0) + 1e-9)))


def calibrating_factor(scores: Tensor, labels: Tensor) -> float:
    """What turns the scores of unseen images into logits with honest probabilities."""
    factors = torch.logspace(0, 1.7, 35).tolist()
    return min(factors, key=lambda factor: float(functional.cross_entropy(scores * factor, labels)))


def _standardised(features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    centred = features - (mean := features.mean(dim=0))
    variance = centred.square().mean(dim=0)
    deviation = (variance + VARIANCE_FLOOR * variance.mean() + 1e-12).sqrt()
    return centred.div_(deviation), mean, deviation


def _centred_targets(labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    targets = functional.one_hot(labels, classes).float()
    return targets - targets.mean(dim=0), targets.mean(dim=0)


def _factor(products: Tensor, rows: int, views: float) -> tuple[Tensor, float]:
    penalty = STRENGTH * views * float(products.trace()) / rows or 1
    products.diagonal().add_(penalty)
    return torch.linalg.cholesky(products), penalty
