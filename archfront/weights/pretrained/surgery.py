"""Narrow a unit to its most useful channels, and repair its projection by least squares."""

from math import gcd

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from archfront.spaces.layers import Conv, SqueezeExcite
from archfront.spaces.pretrained.timm_reader import Piece, Pieces, WeightedUnit
from archfront.spaces.pretrained.units import Trim, Unit

ROWS = 4096
# The pull towards the projection's own weights, as a share of each channel's variance.
STIFFNESS = 0.01


def sampled_rows(maps: Tensor) -> Tensor:
    """[places, channels]: about `ROWS` places, the same for any maps of one size, and all over the image."""
    count, channels, height, width = maps.shape
    step = max(1, count * height * width // ROWS)
    while gcd(step, height * width) > 1:
        step -= 1
    return maps.permute(0, 2, 3, 1).reshape(-1, channels)[::step].clone()


def channel_order(inner: Tensor, output: Tensor, count: int) -> Tensor:
    """Forward selection: `count` times, the channel that best explains what is left of `output`. Both are rows."""
    inner, output = inner - inner.mean(dim=0), output - output.mean(dim=0)
    products: NDArray[np.float64] = (inner.T @ inner).double().cpu().numpy()
    unexplained: NDArray[np.float64] = (inner.T @ output).double().cpu().numpy()
    products += np.eye(len(products)) * (1e-4 * products.diagonal().mean() + 1e-12)
    variances, factor = products.diagonal().copy(), np.zeros((count, len(products)))
    order: list[int] = []
    for step in range(count):
        gains = np.einsum("co,co->c", unexplained, unexplained) / variances
        gains[order] = -1
        order.append(best := int(gains.argmax()))
        root = np.sqrt(variances[best])
        factor[step] = (products[best] - factor[:step, best] @ factor[:step]) / root
        unexplained -= np.outer(factor[step], unexplained[best] / root)
        variances = np.maximum(variances - factor[step] ** 2, 1e-12)
    return torch.tensor(order, device=inner.device)


def trimmed(unit: Unit, whole: WeightedUnit, trim: Trim, kept: Tensor | None, means: Tensor | None) -> WeightedUnit:
    """With only the `kept` inner channels. Squeeze-excite takes the `means` of the others for their values."""
    inner = []
    for place, piece in enumerate(whole.inner):
        if isinstance(piece.layer, SqueezeExcite) and not trim.excites:
            continue
        tensors = piece.tensors
        if kept is not None and isinstance(piece.layer, SqueezeExcite):
            assert means is not None
            absent = tensors[0].flatten(1) @ means.index_fill(0, kept, 0)
            tensors = tensors[0][:, kept], tensors[1] + absent, tensors[2][kept], tensors[3][kept]
        elif kept is not None and place >= (unit.expansion or 0):
            tensors = tuple(tensor[kept] for tensor in tensors)
        inner.append(tensors)
    projection = whole.projection
    if kept is not None:
        weight, bias = projection[0].tensors
        projection = _with_tensors(projection, weight[:, kept], bias)
    return whole._replace(inner=tuple(map(Piece, unit.inner_layers(trim), inner)), projection=projection)


def repaired(unit: WeightedUnit, inner: Tensor, error: Tensor) -> WeightedUnit:
    """With the projection corrected to make up the `error` of its output from the `inner` channels. Both are rows."""
    mean, mean_error = inner.mean(dim=0), error.mean(dim=0)
    inner = inner - mean
    products = inner.T @ inner
    variances = products.diagonal()
    # Few places for many channels would be fitted too closely.
    stiffness = STIFFNESS * max(1, 8 * inner.shape[1] / len(inner)) ** 2
    variances += stiffness * (variances + 0.1 * variances.mean() + 1e-12)
    correction = torch.cholesky_solve(inner.T @ (error - mean_error), torch.linalg.cholesky(products)).T
    layer, (weight, bias) = unit.projection[0]
    assert isinstance(layer, Conv)
    weight, centre = weight.clone(), weight.shape[-1] // 2
    weight[:, :, centre, centre] += correction
    return unit._replace(projection=_with_tensors(unit.projection, weight, bias + mean_error - correction @ mean))


def _with_tensors(projection: Pieces, weight: Tensor, bias: Tensor) -> Pieces:
    return (Piece(projection[0].layer, (weight, bias)), *projection[1:])
