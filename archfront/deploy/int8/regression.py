"""Fit the int8 weights of a pointwise convolution or a classifier to the inputs that it really gets."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from archfront.deploy.graph import Node, QuantParams
from archfront.deploy.int8.operators import MAX_WEIGHT, with_int8_weight
from archfront.deploy.int8.ranges import VARIANCE_FLOOR

SHRINKAGE = 2.0
"""The ridge penalty, as a number of rows for each input channel."""


def with_fitted_weight(node: Node, input_quant: QuantParams, inputs: Tensor, target: Tensor) -> Node:
    """Return a node whose int8 weight gives `target` from `inputs`, up to a bias. Both are [rows, channels].

    It is a ridge regression towards the node's own weight.
    """
    inputs, target = inputs - inputs.mean(dim=0), target - target.mean(dim=0)
    gram, weight = (inputs.T @ inputs).double(), torch.tensor(node.weight).flatten(1)
    diagonal = gram.diagonal()
    diagonal += SHRINKAGE * len(diagonal) / len(inputs) * (diagonal + VARIANCE_FLOOR * diagonal.mean()) + 1e-9
    factor = torch.linalg.cholesky(gram)
    weight += torch.cholesky_solve((inputs.T @ (target - inputs @ weight.T)).double(), factor).T
    node = with_int8_weight(replace(node, weight=weight.numpy().reshape(node.weight.shape)), input_quant)
    rounded = _rounded_in_turn(weight.numpy() / node.scales[:, None], factor.float().numpy())
    return replace(node, weight=rounded.reshape(node.weight.shape))


def _rounded_in_turn(weight: NDArray[np.float32], factor: NDArray[np.float32]) -> NDArray[np.int8]:
    """Round [outputs, inputs] one input at a time, each making up for the rounding of those that it correlates with.

    This is GPTQ's rule (Frantar et al., 2023). `factor` is the lower Cholesky factor of the inputs' Gram matrix.
    """
    rounded, errors = np.empty(weight.shape, dtype=np.int8), np.zeros_like(weight.T, order="C")
    for index in reversed(range(len(factor))):
        owed = factor[index:, index] @ errors[index:] / factor[index, index]
        rounded[:, index] = np.rint(weight[:, index] + owed).clip(-MAX_WEIGHT, MAX_WEIGHT)
        errors[index] = weight[:, index] - rounded[:, index]
    return rounded
