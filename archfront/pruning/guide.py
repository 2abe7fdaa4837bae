"""Where a search inside pretrained models begins, and what its predictor learns from."""

from collections.abc import Callable, Sequence
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.sizes import mean_side
from archfront.network.layers import Shape
from archfront.network.layout import Genes
from archfront.pruning import timm_reader
from archfront.pruning.cuts import Cut
from archfront.pruning.units import DROPPED, FULL, Trim

DEPTHS = (1, 0.87, 0.75, 0.62, 0.5, 0.37)
TRIMS = (Trim(FULL, excites=True), Trim(FULL, excites=False), Trim(3, excites=False))
PARTS = 4


class Guide(NamedTuple):
    """What a space that was cut from whole models knows of how to search it."""

    whole_models: Genes
    """Its winners are compared with these."""
    opening: Genes
    """The first generation, after the whole models."""
    features: Callable[[Genes], NDArray[np.float64]]
    """What a predictor of accuracy learns from."""
    regressor: str | None = None
    """The predictor that suits those features, where it is not the usual one."""
    least_gain: Callable[[Genes], NDArray[np.float64]] | None = None
    """The points of top-1 by which each network must beat a stock model to take its place; none for a stock model."""


def whole_model(model: str, image: Shape) -> Cut:
    """As timm has it, but for its classifier's size."""
    return Cut(model, image, tuple(unit.whole for unit in timm_reader.units_of(model)), 1, deviations=False)


def opening_cuts(wholes: Sequence[Cut]) -> list[Cut]:
    """A grid of even widths. Cuts of one width share a forward pass, so they follow each other, the deepest first."""
    cuts, sizes = [], sorted({whole.image.elements for whole in wholes})
    # At the largest resolution trimming costs most, and a smaller resolution usually does better.
    trimmed = [whole for whole in wholes if whole.image.elements in (sizes[:-1] or sizes)]
    for trim in TRIMS:
        for whole in wholes if trim == TRIMS[0] else trimmed:
            for depth in DEPTHS:
                trims = (trim,) * (1 + max(2, round(depth * (len(whole.trims) - 1))))
                cuts.append(whole._replace(trims=trims, pooled=3, deviations=True).canonical())
    return list(dict.fromkeys(cuts))


def cut_features(cut: Cut, models: Sequence[str]) -> list[float]:
    """Describe a cut in numbers of like size."""
    depth = (len(cut.trims) - 1) / (len(cut.units) - 1)
    head = 1 / cut.pooled, cut.deviations / 3
    size = 3 * log(mean_side(cut.resolution))
    return [*(float(model == cut.model) for model in models), size, 5 * depth, *head, *removed_by_part(cut).flat]


def removed_by_part(cut: Cut) -> NDArray[np.float64]:
    """Sum what is narrowed, dropped and without squeeze-excite over parts of the model, whose blocks matter alike."""
    blocks = len(cut.units) - 1
    removed = np.zeros((PARTS, 3))
    for place, (unit, trim) in enumerate(zip(cut.units[1:], cut.trims[1:], strict=False)):
        is_dropped = trim.quarters == DROPPED
        removed[place * PARTS // blocks] += (
            (1 - trim.quarters / FULL) ** 2,
            is_dropped / 2,
            (trim.excites != unit.whole.excites) / 5,
        )
    return removed
