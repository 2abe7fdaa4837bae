"""Networks inside timm models that keep the model's ImageNet classifier.

The genes are the model, the input, the centre crop in percent, and then two for each block: its width in quarters
(0 drops it), and whether its squeeze-excite is removed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from math import log
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from archfront.common.sizes import ImageSize, mean_side
from archfront.network.layers import Shape
from archfront.network.layout import Genes
from archfront.pruning import timm_reader
from archfront.pruning.cuts import STOCK, Cut
from archfront.pruning.guide import Guide, removed_by_part, whole_model
from archfront.pruning.space import DEFAULT_MODELS, Pretrained, image_gene, image_of
from archfront.pruning.units import DROPPED, FULL, Trim
from archfront.spaces.space import Space

IMAGENET_MODELS = (*DEFAULT_MODELS, "mobilenetv2_100", "efficientnet_b0")
STOCK_SIZES = (128, 160, 224)
CROPS = (65, 70, 75, 80, 85, 90, 95)
# Without training a classifier survives only light pruning, so a random network has about two changes.
WIDTHS, REMOVALS = (*[FULL] * 18, FULL - 1, DROPPED), (*[0] * 19, 1)
FIRST_BLOCK = 3
RESIZED, PRUNED = 14, 6
"""How many networks of each kind follow the stock models in the first generation."""
RESIZED_GAIN, PRUNED_GAIN = 0.5, 4
"""A smaller lead in the search is seldom found again on other images. That of a pruned network reads up to two points
high, since its blocks are repaired on views of the images that score it, and it is the best of many tries."""


@dataclass(frozen=True)
class PretrainedImageNet(Pretrained):
    """The pretrained space on ImageNet's classes, where a few images of each could not train a new classifier."""

    weight_source = "timm-imagenet"
    default_models: ClassVar[tuple[str, ...]] = IMAGENET_MODELS
    keeps_classifier: ClassVar[bool] = True

    models: tuple[str, ...] = IMAGENET_MODELS
    resolutions: tuple[ImageSize, ...] = (96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256)

    @property
    def choices(self) -> list[Sequence[int]]:
        images = list(map(image_gene, self.images))
        return [range(len(self.models)), images, (STOCK, *CROPS), *[WIDTHS, REMOVALS] * self._most_blocks]

    @property
    def shape_genes(self) -> tuple[int, ...]:
        return tuple(range(FIRST_BLOCK + 2 * self._most_blocks))

    def cut(self, genes: Genes | Sequence[int]) -> Cut:
        model, image, crop, *rest = map(int, genes)
        stem, *blocks = timm_reader.units_of(self.models[model])
        trims = (
            Trim(quarters, block.whole.excites and not removes)
            for block, quarters, removes in zip(blocks, rest[::2], rest[1::2], strict=False)
        )
        cut = Cut(self.models[model], image_of(image), (stem.whole, *trims), 1, deviations=False, crop=crop)
        return cut.canonical()

    def genes(self, cuts: Sequence[Cut]) -> Genes:
        rows = np.tile([0, 0, 0, *[FULL, 0] * self._most_blocks], (len(cuts), 1))
        for row, cut in zip(rows, cuts, strict=True):
            blocks = [
                gene
                for block, trim in zip(cut.units[1:], cut.trims[1:], strict=True)
                for gene in (trim.quarters, trim.quarters != DROPPED and trim.excites != block.whole.excites)
            ]
            row[: FIRST_BLOCK + len(blocks)] = self.models.index(cut.model), image_gene(cut.image), cut.crop, *blocks
        return rows

    def typical(self) -> Space:
        return PretrainedImageNet(models=self.models)

    def extremes(self) -> Genes:
        ends = self.genes([unpruned(model, image) for model in self.models for image in self.images])
        return ends[self.summed(lambda block: block.macs)(ends).argsort()[[0, -1]]]

    def search_guide(self) -> Guide:
        """Begin with the stock models, each model at a few other sizes, and a few light prunings."""
        usual = [image for image in self.images if mean_side(image[1:]) in STOCK_SIZES] or self.images
        stock = [whole_model(model, image)._replace(crop=STOCK) for image in usual for model in self.models]
        others = [image for image in self.images if image not in usual] or usual
        grid = [unpruned(model, image) for image in others for model in self.models]
        # The gaps between the stock sizes are where a search gains most, and small networks are quick to score.
        is_outside = [not usual[0].elements <= cut.image.elements <= usual[-1].elements for cut in grid]
        order = np.lexsort((self.summed(lambda block: block.macs)(self.genes(grid)), np.array(is_outside)))
        resized = [grid[place] for place in order[:RESIZED]]
        middles = [unpruned(model, usual[len(usual) // 2]) for model in self.models]
        opening = [*resized, *map(_lightly_pruned, cycle(middles), range(PRUNED))]
        return Guide(self.genes(stock), self.genes(opening), self._features, "gp", self._least_gain)

    def _least_gain(self, genes: Genes) -> NDArray[np.float64]:
        cuts = [self.cut(row) for row in genes]
        is_pruned = [cut.trims != whole_model(cut.model, cut.image).trims for cut in cuts]
        return np.where(is_pruned, PRUNED_GAIN, [RESIZED_GAIN * (cut.crop != STOCK) for cut in cuts])

    def _features(self, genes: Genes) -> NDArray[np.float64]:
        rows = []
        for cut in map(self.cut, genes):
            side = mean_side(cut.resolution)
            models = np.array([model == cut.model for model in self.models], dtype=float)
            # Accuracy falls ever faster as the input shrinks, and each model at a pace of its own.
            shrinkage = (128 / side) ** 3
            off_crop = ((cut.crop or 87.5) - likely_crop(side)) / 25
            size = shrinkage, log(side), *(shrinkage * models / 3)
            rows.append([*models, *size, off_crop / 2, off_crop**2, shrinkage * (cut.crop == STOCK) / 3])
            rows[-1] += [*removed_by_part(cut).flat, *(removed_by_part(cut).sum() * models)]
        return np.array(rows)


def unpruned(model: str, image: Shape) -> Cut:
    """Return the model with all its blocks, a repaired classifier and a crop that suits the input."""
    crop = min(CROPS, key=lambda each: abs(each - likely_crop(mean_side(image[1:]))))
    return whole_model(model, image)._replace(crop=crop)


def _lightly_pruned(cut: Cut, seed: int) -> Cut:
    """Drop one block, narrow one and take the squeeze-excite out of one, as far as each of them allows it."""
    trims = list(cut.trims)
    dropped, narrowed, plain = np.random.default_rng(seed).integers(1, len(trims), size=3)
    trims[narrowed] = trims[narrowed]._replace(quarters=FULL - 1)
    trims[plain] = trims[plain]._replace(excites=False)
    trims[dropped] = trims[dropped]._replace(quarters=DROPPED)
    return cut._replace(trims=tuple(trims)).canonical()


def likely_crop(side: int) -> float:
    """In percent. A small input does better on a tight crop, which keeps objects near the size that was learned."""
    return float(np.interp(side, (96, 224), (68, 88)))
