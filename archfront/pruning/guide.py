"""What a pruning space tells its search, and the features from which the search predicts accuracy."""

from collections.abc import Callable, Sequence
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.sizes import mean_side
from archfront.network.layout import Genes
from archfront.pruning.architecture import STOCK, PrunedArch
from archfront.pruning.first_generation import expected_best_crop
from archfront.pruning.units import DROPPED, FULL_WIDTH

SECTIONS = 4


class SearchGuide(NamedTuple):
    """A pruning space's baselines, first generation and accuracy predictor."""

    baselines: Genes
    """The unpruned models, with which the winners are compared."""
    first_generation: Genes
    """The rest of the first generation."""
    features: Callable[[Genes], NDArray[np.float64]]
    """The function that gives the accuracy predictor's features for a batch."""
    regressor: str | None = None
    """The regressor that suits those features, or None for the default."""
    min_gain: Callable[[Genes], NDArray[np.float64]] | None = None
    """The function that gives the top-1 points by which each network must beat a stock model to replace it."""


def transfer_features(arch: PrunedArch, models: Sequence[str]) -> list[float]:
    """Return the predictor's features, all of similar scale, for a network with a new head."""
    one_hot = [float(model == arch.model) for model in models]
    size = 3 * log(mean_side(arch.resolution))
    depth = (len(arch.configs) - 1) / (len(arch.units) - 1)
    return [*one_hot, size, 5 * depth, 1 / arch.pooled_units, arch.pools_std / 3, *_pruning_by_section(arch).flat]


def imagenet_features(arch: PrunedArch, models: Sequence[str]) -> list[float]:
    """Return the predictor's features, all of similar scale, for a network that keeps its ImageNet classifier."""
    one_hot = np.array([model == arch.model for model in models], dtype=float)
    side, pruning = mean_side(arch.resolution), _pruning_by_section(arch)
    # Accuracy falls ever faster as the input shrinks, and at a different rate in each model.
    shrinkage = (128 / side) ** 3
    size = shrinkage, log(side), *(shrinkage * one_hot / 3)
    crop_error = ((arch.crop or 87.5) - expected_best_crop(side)) / 25
    crop = crop_error / 2, crop_error**2, shrinkage * (arch.crop == STOCK) / 3
    return [*one_hot, *size, *crop, *pruning.flat, *(pruning.sum() * one_hot)]


def _pruning_by_section(arch: PrunedArch) -> NDArray[np.float64]:
    """Return how much each section of the model is narrowed, dropped and stripped of squeeze-and-excitation.

    The shape is [SECTIONS, 3]. Neighbouring units matter about equally, so they share their features.
    """
    blocks = len(arch.units) - 1
    totals = np.zeros((SECTIONS, 3))
    for index, (unit, config) in enumerate(zip(arch.units[1:], arch.configs[1:], strict=False)):
        totals[index * SECTIONS // blocks] += (
            (1 - config.width / FULL_WIDTH) ** 2,
            0.5 if config.width == DROPPED else 0,
            0.2 if config.has_se != unit.unpruned.has_se else 0,
        )
    return totals
