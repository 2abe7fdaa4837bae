"""Train a convolution in coordinates in which its input is whitened, where far fewer of Adam's steps are needed."""

from math import sqrt

import torch
from torch import Tensor

from archfront.pruning.channel_selection import sample_positions
from archfront.pruning.folded import FoldedLayer
from archfront.pruning.resources import training_dtype

DAMPING, VARIANCE_FLOOR = 0.3, 0.05
BIAS_RATE_SHARE = 0.3


class WhitenedConv:
    """An ungrouped convolution in training. Adam updates `delta`, which is then mapped onto the weight and the bias."""

    def __init__(self, folded: FoldedLayer, x: Tensor, y: Tensor) -> None:
        """Measure the convolution's input `x` and output `y` on a batch of images."""
        self.weight, self.bias = folded.tensors
        inputs, outputs = sample_positions(x), sample_positions(y)
        self._input_mean = inputs.mean(dim=0)
        # After global pooling there are too few vectors for a covariance, so channels are only scaled.
        self._whitening = _whitening(inputs, is_diagonal=x[0, 0].numel() == 1)
        self.scale = (outputs - outputs.mean(dim=0)).square().mean(dim=0).sqrt()
        """The size of a step for each output channel."""
        self.delta = self.bias.new_zeros(len(self.bias), self.weight[0].numel() + 1)

    def whiten_gradient(self) -> None:
        """Move the gradients of the weight and the bias to `delta`."""
        assert self.weight.grad is not None
        assert self.bias.grad is not None
        centred = self.weight.grad.movedim(1, -1) - self.bias.grad.view(-1, 1, 1, 1) * self._input_mean
        whitened = _times(centred.flatten(0, 2), self._whitening.t()).view(len(self.bias), -1)
        self.delta.grad = torch.cat([whitened, self.bias.grad[:, None]], dim=1)
        self.weight.grad = self.bias.grad = None

    def apply_delta(self) -> None:
        """Add the step that `delta` holds to the weight and the bias, and reset it."""
        step = self.delta[:, :-1] * (self.scale / sqrt(self.weight[0].numel()))[:, None]
        change = _times(step.view(-1, len(self._input_mean)), self._whitening)
        self.weight += change.view_as(self.weight.movedim(1, -1)).movedim(-1, 1)
        shift = (change @ self._input_mean).view(len(self.bias), -1).sum(dim=1)
        self.bias += BIAS_RATE_SHARE * self.scale * self.delta[:, -1] - shift
        self.delta.zero_()


def _times(rows: Tensor, matrix_or_diagonal: Tensor) -> Tensor:
    if matrix_or_diagonal.ndim == 1:
        return rows * matrix_or_diagonal
    return (rows.to(matrix_or_diagonal.dtype) @ matrix_or_diagonal).float()


def _whitening(inputs: Tensor, *, is_diagonal: bool) -> Tensor:
    """Return the damped Cholesky whitening matrix of [positions, channels], or the diagonal that standardises them."""
    inputs = inputs - inputs.mean(dim=0)
    covariance, identity = inputs.T @ inputs / len(inputs), torch.eye(inputs.shape[1], device=inputs.device)
    inverse_std = (covariance.diagonal() + VARIANCE_FLOOR * covariance.diagonal().mean() + 1e-12).rsqrt()
    if is_diagonal:
        return inverse_std
    factor = torch.linalg.cholesky(covariance * inverse_std * inverse_std[:, None] + DAMPING * identity)
    matrix = torch.linalg.solve_triangular(factor, identity, upper=False) * inverse_std * sqrt(1 + DAMPING)
    return matrix.to(training_dtype())
