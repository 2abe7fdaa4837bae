"""Choose which inner channels of a unit to keep, and remove the others from its tensors."""

from math import gcd
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from archfront.network.layers import SqueezeExcite
from archfront.pruning.folded import FoldedLayer, FoldedUnit, run_layers, with_first_tensors
from archfront.pruning.units import FULL_WIDTH, Unit, UnitConfig

SAMPLED_POSITIONS = 4096


class ChannelStatistics(NamedTuple):
    """Statistics of a unit's inner channels on the user's images. Each is None where it does not apply."""

    ranking: Tensor | None
    """The indexes of the channels, the most important first."""
    se_input_means: Tensor | None
    """The mean of each channel as it enters squeeze-and-excitation."""
    se_gains: Tensor | None
    """The constant factor for each channel that best approximates squeeze-and-excitation."""


def sample_positions(maps: Tensor) -> Tensor:
    """Return [positions, channels]: about `SAMPLED_POSITIONS` pixels, spread over a batch of feature maps.

    Maps of equal size are sampled at the same positions.
    """
    count, channels, height, width = maps.shape
    step = max(1, count * height * width // SAMPLED_POSITIONS)
    while gcd(step, height * width) > 1:
        step -= 1
    return maps.permute(0, 2, 3, 1).reshape(-1, channels)[::step].clone()


def rank_channels(inner: Tensor, output: Tensor, count: int) -> Tensor:
    """Return the `count` most important channels of `inner`, by greedy forward selection.

    Each step adds the channel that most reduces the least-squares residual of `output`. Both are [positions, channels].
    """
    inner, output = inner - inner.mean(dim=0), output - output.mean(dim=0)
    gram: NDArray[np.float64] = (inner.T @ inner).double().cpu().numpy()
    residual: NDArray[np.float64] = (inner.T @ output).double().cpu().numpy()
    gram += np.eye(len(gram)) * (1e-4 * gram.diagonal().mean() + 1e-12)
    variances, cholesky = gram.diagonal().copy(), np.zeros((count, len(gram)))
    ranking: list[int] = []
    for step in range(count):
        gains = np.einsum("co,co->c", residual, residual) / variances
        gains[ranking] = -1
        best = int(gains.argmax())
        ranking.append(best)
        root = np.sqrt(variances[best])
        cholesky[step] = (gram[best] - cholesky[:step, best] @ cholesky[:step]) / root
        residual -= np.outer(cholesky[step], residual[best] / root)
        variances = np.maximum(variances - cholesky[step] ** 2, 1e-12)
    return torch.tensor(ranking, device=inner.device)


def measure_channels(unit: Unit, unpruned: FoldedUnit, x: Tensor) -> tuple[ChannelStatistics, Tensor]:
    """Run a unit's inner layers on its input `x`, and return the statistics of their output and that output."""
    ranking = means = gains = None
    if unit.unpruned.has_se:
        se_input = run_layers(unpruned.inner[:-1], x)
        inner = run_layers(unpruned.inner[-1:], se_input)
        means = se_input.mean((0, 2, 3))
        gains = (inner * se_input).mean((0, 2, 3)) / (se_input.square().mean((0, 2, 3)) + 1e-12)
    else:
        inner = run_layers(unpruned.inner, x)
    if unit.expansion_index is not None:
        output = run_layers(unpruned.projection, inner)
        ranking = rank_channels(sample_positions(inner), sample_positions(output), unit.inner_channels(FULL_WIDTH - 1))
    return ChannelStatistics(ranking, means, gains), inner


def prune_unit(unit: Unit, unpruned: FoldedUnit, config: UnitConfig, statistics: ChannelStatistics) -> FoldedUnit:
    """Return a unit's weights with only the channels, and the squeeze-and-excitation, that `config` keeps.

    Squeeze-and-excitation sees a removed channel as its mean. Where it is itself removed, its gains replace it.
    """
    kept = None
    if statistics.ranking is not None and config.width < FULL_WIDTH:
        kept = statistics.ranking[: unit.inner_channels(config.width)]
    inner = []
    for index, (layer, tensors) in enumerate(unpruned.inner):
        if isinstance(layer, SqueezeExcite):
            if not config.has_se:
                continue
            if kept is not None and statistics.se_input_means is not None:
                from_removed = tensors[0].flatten(1) @ statistics.se_input_means.index_fill(0, kept, 0)
                tensors = tensors[0][:, kept], tensors[1] + from_removed, tensors[2][kept], tensors[3][kept]
        elif kept is not None and index >= (unit.expansion_index or 0):
            tensors = tuple(tensor[kept] for tensor in tensors)
        inner.append(tensors)
    projection = unpruned.projection
    if projection:
        weight, bias = projection[0].tensors
        if statistics.se_gains is not None and not config.has_se:
            weight = weight * statistics.se_gains[:, None, None]
        projection = with_first_tensors(projection, weight if kept is None else weight[:, kept], bias)
    return unpruned._replace(inner=tuple(map(FoldedLayer, unit.pruned_inner(config), inner)), projection=projection)
