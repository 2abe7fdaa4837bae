"""Narrow a unit to its most useful channels, and repair its projection by least squares."""

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from archfront.network.layers import Conv, SqueezeExcite
from archfront.pruning.timm_reader import Piece, Pieces, WeightedUnit
from archfront.pruning.units import FULL, Trim, Unit
from archfront.pruning.weights.pieces import run

ROWS, ROWS_A_CHANNEL = 4096, 6
# The pull towards the projection's own weights, as a share of each channel's variance.
STIFFNESS = 0.03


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


class Channels(NamedTuple):
    """What the user's images show of a unit's inner channels."""

    order: Tensor | None
    """The most useful first, where the unit can be narrowed."""
    means: Tensor | None
    """As they enter squeeze-excite, where it has one."""
    gains: Tensor | None
    """The constant factors that come nearest to what squeeze-excite does."""


def survey(unit: Unit, whole: WeightedUnit, x: Tensor) -> tuple[Channels, Tensor]:
    """From the unit's input. Its inner channels are returned too."""
    order = means = gains = None
    if unit.whole.excites:
        inner = run(whole.inner[-1:], entering := run(whole.inner[:-1], x))
        means = entering.mean((0, 2, 3))
        gains = (inner * entering).mean((0, 2, 3)) / (entering.square().mean((0, 2, 3)) + 1e-12)
    else:
        inner = run(whole.inner, x)
    if unit.expansion is not None:
        order = channel_order(sampled_rows(inner), sampled_rows(run(whole.projection, inner)), unit.width(FULL - 1))
    return Channels(order, means, gains), inner


def trimmed(unit: Unit, whole: WeightedUnit, trim: Trim, channels: Channels) -> WeightedUnit:
    """Squeeze-excite takes the means of removed channels for their values, and is itself replaced by its gains."""
    kept = channels.order[: unit.width(trim.quarters)] if channels.order is not None and trim.quarters < FULL else None
    inner = []
    for place, (layer, tensors) in enumerate(whole.inner):
        if isinstance(layer, SqueezeExcite):
            if not trim.excites:
                continue
            if kept is not None and channels.means is not None:
                absent = tensors[0].flatten(1) @ channels.means.index_fill(0, kept, 0)
                tensors = tensors[0][:, kept], tensors[1] + absent, tensors[2][kept], tensors[3][kept]
        elif kept is not None and place >= (unit.expansion or 0):
            tensors = tuple(tensor[kept] for tensor in tensors)
        inner.append(tensors)
    projection = whole.projection
    if projection:
        weight, bias = projection[0].tensors
        if channels.gains is not None and not trim.excites:
            weight = weight * channels.gains[:, None, None]
        projection = _with_tensors(projection, weight if kept is None else weight[:, kept], bias)
    return whole._replace(inner=tuple(map(Piece, unit.inner_layers(trim), inner)), projection=projection)


def repaired(unit: WeightedUnit, inner: Tensor, error: Tensor) -> WeightedUnit:
    """With the projection corrected to make up the `error` of its output from the `inner` channels. Both are rows."""
    mean, mean_error = inner.mean(dim=0), error.mean(dim=0)
    inner = inner - mean
    products = inner.T @ inner
    variances = products.diagonal()
    # Few places for many channels would be fitted too closely.
    stiffness = STIFFNESS * max(1, ROWS_A_CHANNEL * inner.shape[1] / len(inner)) ** 2
    variances += stiffness * (variances + 0.1 * variances.mean() + 1e-12)
    correction = torch.cholesky_solve(inner.T @ (error - mean_error), torch.linalg.cholesky(products)).T
    layer, (weight, bias) = unit.projection[0]
    assert isinstance(layer, Conv)
    weight, centre = weight.clone(), weight.shape[-1] // 2
    weight[:, :, centre, centre] += correction
    return unit._replace(projection=_with_tensors(unit.projection, weight, bias + mean_error - correction @ mean))


def _with_tensors(pieces: Pieces, weight: Tensor, bias: Tensor) -> Pieces:
    return (Piece(pieces[0].layer, (weight, bias)), *pieces[1:])


def for_grey(stem: WeightedUnit, mean: Sequence[float], deviation: Sequence[float]) -> WeightedUnit:
    """From one channel, normalised by the averages of these, it computes what it did from three equal ones."""
    weight, bias = stem.inner[0].tensors
    means, deviations = weight.new_tensor(mean), weight.new_tensor(deviation)
    bias = bias + weight.sum((2, 3)) @ ((means.mean() - means) / deviations)
    weight = (weight * (deviations.mean() / deviations)[:, None, None]).sum(dim=1, keepdim=True)
    return stem._replace(inner=_with_tensors(stem.inner, weight, bias))
