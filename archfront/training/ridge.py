"""A linear classifier head fitted by ridge regression, with its leave-one-out predictions in closed form."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from archfront.datasets.balance import class_weights
from archfront.datasets.images import Images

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

    def raised_by(self, weight: Tensor, bias: Tensor) -> "Head":
        """Return the head that adds `features @ weight + bias` to each of this one's logits."""
        return self._replace(
            weight=self.weight + (weight * self.std)[:, None], bias=self.bias + bias + self.mean @ weight
        )

    def scaled(self, factor: float, shift: Tensor | float = 0) -> "Head":
        """Return the head whose logits are this one's times `factor`, plus `shift`."""
        return self._replace(weight=self.weight * factor, bias=self.bias * factor + shift)


class Labelled(NamedTuple):
    """The labels of some images, with the object that each shows and the weight of each class."""

    labels: Tensor
    groups: Tensor
    class_weights: Tensor
    """All ones, unless the classes are uneven."""

    @property
    def weights(self) -> Tensor:
        """The weight of each image. Their mean is 1."""
        weights = self.class_weights[self.labels]
        return weights / weights.mean()

    @property
    def is_weighted(self) -> bool:
        """Whether the classes have different weights."""
        return bool((self.class_weights != 1).any())

    def take(self, rows: Tensor | slice) -> "Labelled":
        """Return those of some of the images."""
        return self._replace(labels=self.labels[rows], groups=self.groups[rows])

    def one_hot(self) -> Tensor:
        """Return the labels as [images, classes]."""
        return functional.one_hot(self.labels, len(self.class_weights)).float()


def labelled(images: Images, classes: int, device: torch.device) -> Labelled:
    """Return the labels of a set of images as tensors, with weights that even out its classes."""
    parts = images.labels, images.objects, class_weights(images.labels, classes)
    return Labelled(*(torch.from_numpy(part).to(device) for part in parts))


def fit_head(features: Tensor, images: Labelled, penalty_scale: float = 1) -> Head:
    """Fit a head to one-hot labels. With several views of each image, `penalty_scale` should be their number."""
    return fit_ridge(features, images.one_hot(), penalty_scale, images.weights)


def fit_ridge(features: Tensor, targets: Tensor, penalty_scale: float, weights: Tensor | None = None) -> Head:
    """Fit a head to `targets`, [rows, classes], with `penalty_scale` times the usual penalty."""
    weights = features.new_ones(len(features)) if weights is None else weights
    x, mean, std = standardise(features, weights)
    bias = weights @ targets / len(x)
    y = (targets - bias) * weights.sqrt()[:, None]
    if len(x) < x.shape[1]:
        factor, _ = _penalised_cholesky(x @ x.T, len(x), penalty_scale)
        weight = x.T @ torch.cholesky_solve(y, factor)
    else:
        factor, _ = _penalised_cholesky(x.T @ x, len(x), penalty_scale)
        weight = torch.cholesky_solve(x.T @ y, factor)
    return Head(mean, std, weight, bias)


def leave_one_out_scores(features: Tensor, images: Labelled, penalty_scale: float = 1) -> Tensor:
    """Return [images, classes]: each image's scores from a head that was fitted to the images of all other objects."""
    weights, one_hot = images.weights, images.one_hot()
    x, _, _ = standardise(features, weights)
    roots = weights.sqrt()[:, None]
    factor, penalty = _penalised_cholesky(x @ x.T, len(x), penalty_scale)
    inverse = torch.cholesky_inverse(factor)
    residuals = inverse @ ((one_hot - weights @ one_hot / len(x)) * roots)
    # The intercept adds to each image's leverage.
    inverse -= roots * roots.T / (len(x) * penalty)
    return one_hot - left_out_residuals(inverse, residuals, images.groups) / roots


def left_out_residuals(inverse: Tensor, coefficients: Tensor, groups: Tensor) -> Tensor:
    """Return the residuals that a kernel ridge regression's first rows have when each one's group is left out.

    `inverse` is that of the penalised Gram matrix, and `coefficients` are it times the targets.
    """
    residuals = torch.empty_like(coefficients[: len(groups)])
    for rows in _groups_by_size(groups):
        residuals[rows] = torch.linalg.solve_ex(inverse[rows[:, :, None], rows[:, None]], coefficients[rows])[0]
    return residuals


def _groups_by_size(groups: Tensor) -> Iterator[Tensor]:
    """Yield, for each size of group, the rows of all such groups as [groups, size]."""
    _, members, counts = groups.unique(return_inverse=True, return_counts=True)
    order = members.argsort(stable=True)
    for size in counts.unique().tolist():
        yield order[counts[members[order]] == size].view(-1, size)


def standardise(features: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return standardised features, each row times the root of its weight, and their weighted mean and deviation."""
    mean = weights @ features / len(features)
    centred = (features - mean).mul_(weights.sqrt()[:, None])
    variance = centred.square().mean(dim=0)
    std = (variance + VARIANCE_FLOOR * variance.mean() + 1e-12).sqrt()
    return centred.div_(std), mean, std


def _penalised_cholesky(gram: Tensor, rows: int, penalty_scale: float) -> tuple[Tensor, float]:
    penalty = PENALTY * penalty_scale * float(gram.trace()) / rows or 1
    gram.diagonal().add_(penalty)
    return torch.linalg.cholesky(gram), penalty
