"""A linear classifier head fitted by ridge regression, with its leave-one-out predictions in closed form."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

# The ridge penalty, as a share of an image's squared feature norm. Choosing it by leave-one-out does no better.
PENALTY = 0.5
# The share of the mean variance that is added to each feature's, so that a nearly dead channel is not amplified.
VARIANCE_FLOOR = 0.02


class Head(NamedTuple):
    """A linear head on standardised features. Its logits are `((features − mean) / std) @ weight + bias`."""

    mean: Tensor
    std: Tensor
    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.std @ self.weight + self.bias

    def as_linear(self) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias of the equivalent `nn.Linear`."""
        weight = self.weight / self.std[:, None]
        return weight.T, self.bias - self.mean @ weight

    def scaled(self, factor: float) -> "Head":
        """Return the head whose logits are this one's times `factor`."""
        return self._replace(weight=self.weight * factor, bias=self.bias * factor)


def fit_head(features: Tensor, labels: Tensor, classes: int, views: float = 1) -> Head:
    """Fit a head to one-hot labels. `features` holds `views` rows for each image, and the penalty grows to match."""
    return fit_ridge(features, functional.one_hot(labels, classes).float(), views)


def fit_ridge(features: Tensor, targets: Tensor, penalty_scale: float) -> Head:
    """Fit a head to `targets`, [rows, classes], with `penalty_scale` times the usual penalty."""
    x, mean, std = _standardise(features)
    bias = targets.mean(dim=0)
    if len(x) < x.shape[1]:
        factor, _ = _penalised_cholesky(x @ x.T, len(x), penalty_scale)
        weight = x.T @ torch.cholesky_solve(targets - bias, factor)
    else:
        factor, _ = _penalised_cholesky(x.T @ x, len(x), penalty_scale)
        weight = torch.cholesky_solve(x.T @ (targets - bias), factor)
    return Head(mean, std, weight, bias)


def leave_one_out_scores(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Return [images, classes]: each image's scores from a head that was fitted to all the others."""
    x, _, _ = _standardise(features)
    one_hot = functional.one_hot(labels, classes).float()
    bias = one_hot.mean(dim=0)
    targets = one_hot - bias
    factor, penalty = _penalised_cholesky(x @ x.T, len(x), 1)
    inverse = torch.cholesky_inverse(factor)
    # The second term is the intercept's share of each image's leverage.
    return targets + bias - inverse @ targets / (inverse.diagonal() - 1 / (len(x) * penalty))[:, None]


def fit_logit_scale(scores: Tensor, labels: Tensor) -> float:
    """Return the factor that turns a head's scores into calibrated logits: temperature scaling on unseen images."""
    factors = torch.logspace(0, 1.7, 35).tolist()
    return min(factors, key=lambda factor: float(functional.cross_entropy(scores * factor, labels)))


def _standardise(features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    mean = features.mean(dim=0)
    centred = features - mean
    variance = centred.square().mean(dim=0)
    std = (variance + VARIANCE_FLOOR * variance.mean() + 1e-12).sqrt()
    return centred.div_(std), mean, std


def _penalised_cholesky(gram: Tensor, rows: int, penalty_scale: float) -> tuple[Tensor, float]:
    penalty = PENALTY * penalty_scale * float(gram.trace()) / rows or 1
    gram.diagonal().add_(penalty)
    return torch.linalg.cholesky(gram), penalty
