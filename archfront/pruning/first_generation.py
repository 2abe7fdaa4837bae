"""The first generation of a pruning search, which follows the unpruned models."""

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from archfront.common.sizes import mean_side
from archfront.network.shapes import Shape
from archfront.pruning.architecture import PrunedArch, unpruned_arch
from archfront.pruning.units import DROPPED, FULL_WIDTH, UnitConfig

GRID_DEPTHS = (1, 0.87, 0.75, 0.62, 0.5, 0.37)
GRID_CONFIGS = (UnitConfig(FULL_WIDTH, has_se=True), UnitConfig(FULL_WIDTH, has_se=False), UnitConfig(3, has_se=False))

STOCK_SIZES = (128, 160, 224)
CROPS = (65, 70, 75, 80, 85, 90, 95)
RESIZED_COUNT, PRUNED_COUNT = 14, 6


def transfer_generation(unpruned: Sequence[PrunedArch]) -> list[PrunedArch]:
    """Return the first generation for new classes: a grid of depths and uniform widths for each unpruned model.

    Networks of one width share a forward pass, so they are adjacent, with the deepest first.
    """
    sizes = sorted({arch.image.elements for arch in unpruned})
    # At the largest resolution pruning channels costs most, and a smaller resolution usually does better.
    smaller = [arch for arch in unpruned if arch.image.elements in (sizes[:-1] or sizes)]
    grid = []
    for config in GRID_CONFIGS:
        for arch in unpruned if config == GRID_CONFIGS[0] else smaller:
            for depth in GRID_DEPTHS:
                configs = (config,) * (1 + max(2, round(depth * (len(arch.configs) - 1))))
                grid.append(arch._replace(configs=configs, pooled_units=3, pools_std=True).canonical())
    return list(dict.fromkeys(grid))


def imagenet_generation(
    models: Sequence[str], images: Sequence[Shape], macs: Callable[[list[PrunedArch]], NDArray[np.float64]]
) -> list[PrunedArch]:
    """Return the first generation for ImageNet: the models at other input sizes, and a few lightly pruned ones."""
    stock = stock_images(images)
    others = [image for image in images if image not in stock] or stock
    grid = [resized_arch(model, image) for image in others for model in models]
    # A search gains most in the gaps between the stock sizes, and small networks are quick to score.
    is_outside = [not stock[0].elements <= arch.image.elements <= stock[-1].elements for arch in grid]
    order = np.lexsort((macs(grid), np.array(is_outside)))
    resized = [grid[index] for index in order[:RESIZED_COUNT]]
    middle_sized = [resized_arch(model, stock[len(stock) // 2]) for model in models]
    return [*resized, *map(_lightly_pruned, cycle(middle_sized), range(PRUNED_COUNT))]


def stock_images(images: Sequence[Shape]) -> Sequence[Shape]:
    """Return the input shapes, among `images`, at which the stock models are scored."""
    return [image for image in images if mean_side(image[1:]) in STOCK_SIZES] or images


def resized_arch(model: str, image: Shape) -> PrunedArch:
    """Return the unpruned model with a repaired classifier and the crop that suits the input size."""
    best = expected_best_crop(mean_side(image[1:]))
    return unpruned_arch(model, image, crop=min(CROPS, key=lambda crop: abs(crop - best)))


def expected_best_crop(side: int) -> float:
    """Return the centre crop, in percent, that is likely to be best at an input size.

    A small input does better with a tight crop, which keeps objects near the size that the model was trained on.
    """
    return float(np.interp(side, (96, 224), (68, 88)))


def _lightly_pruned(arch: PrunedArch, seed: int) -> PrunedArch:
    """Drop one unit, narrow one and remove the squeeze-and-excitation of one, where each allows it."""
    configs = list(arch.configs)
    dropped, narrowed, without_se = np.random.default_rng(seed).integers(1, len(configs), size=3)
    configs[narrowed] = configs[narrowed]._replace(width=FULL_WIDTH - 1)
    configs[without_se] = configs[without_se]._replace(has_se=False)
    configs[dropped] = configs[dropped]._replace(width=DROPPED)
    return arch._replace(configs=tuple(configs)).canonical()
