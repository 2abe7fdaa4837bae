"""A model's own classifier, and its repair for the features of a pruned or resized network."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from archfront.pruning.timm_reader import Pieces
from archfront.pruning.weights.pieces import run

# The ridge penalty, as a number of images that would all ask for no change.
PRIOR_IMAGES = 3000


class Repair(NamedTuple):
    """The affine map `features @ matrix + shift`, to what the stock model's features would have been."""

    matrix: Tensor
    shift: Tensor


class Classifier(NamedTuple):
    """The layers that follow a model's global pooling."""

    hidden: Pieces
    """A pointwise convolution with its activation, or nothing."""
    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return functional.linear(run(self.hidden, features[:, :, None, None]).flatten(1), self.weight, self.bias)

    def with_repair(self, repair: Repair) -> "Classifier":
        """Fold the repair into the first layer, so that it costs nothing to run."""
        weight, bias = self.hidden[0].tensors if self.hidden else (self.weight, self.bias)
        folded = (weight.flatten(1) @ repair.matrix.T).reshape(weight.shape), bias + weight.flatten(1) @ repair.shift
        if not self.hidden:
            return Classifier((), *folded)
        return self._replace(hidden=(self.hidden[0]._replace(tensors=folded), *self.hidden[1:]))


def fit_repair(features: Tensor, targets: Tensor) -> tuple[Repair, Tensor]:
    """Fit the map from pooled features to the stock model's, by ridge regression towards no change.

    It needs no labels. The repaired features are returned too, each from a fit that left its own image out.
    """
    mean, mean_error = features.mean(dim=0), (targets - features).mean(dim=0)
    centred = features - mean
    penalty = PRIOR_IMAGES * float(centred.square().mean()) + 1e-12
    products = centred @ centred.T
    products.diagonal().add_(penalty)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(products))
    duals = inverse @ (targets - features - mean_error)
    correction = centred.T @ duals
    # The second term is the intercept's share of each image's leverage.
    left_out = targets - duals / (inverse.diagonal() - 1 / (len(features) * penalty))[:, None]
    return Repair(correction + torch.diag(torch.ones_like(mean)), mean_error - mean @ correction), left_out
