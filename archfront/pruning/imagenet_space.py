"""The search space of pruned timm models that keep their ImageNet classifier.

The genes are the model, the input shape, the centre crop in percent, and then two for each block: its width
(0 drops it), and whether its squeeze-and-excitation is removed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from archfront.common.sizes import ImageSize
from archfront.network.layout import Genes
from archfront.pruning.architecture import STOCK, PrunedArch, units_of, unpruned_arch
from archfront.pruning.first_generation import CROPS, imagenet_generation, resized_arch, stock_images
from archfront.pruning.guide import SearchGuide, imagenet_features
from archfront.pruning.space import DEFAULT_MODELS, Pretrained, decode_image, encode_image
from archfront.pruning.units import DROPPED, FULL_WIDTH, UnitConfig
from archfront.spaces.space import Space

IMAGENET_MODELS = (*DEFAULT_MODELS, "mobilenetv2_100", "efficientnet_b0")
# Without training a classifier survives only light pruning, so a random network has about two changes.
WIDTH_CHOICES = (*[FULL_WIDTH] * 18, FULL_WIDTH - 1, DROPPED)
SE_REMOVAL_CHOICES = (*[0] * 19, 1)
MIN_GAIN_RESIZED, MIN_GAIN_PRUNED = 0.5, 4
"""The top-1 points by which a resized network, and a pruned one, must beat a stock model to replace it.

A smaller lead in the search seldom holds on other images. A pruned network's score is up to two points too high,
since it is repaired on views of the images that score it, and it is the best of many tries.
"""


@dataclass(frozen=True)
class PretrainedImageNet(Pretrained):
    """The pretrained space for ImageNet's classes, where a few images of each could not train a new classifier."""

    weight_source = "timm-imagenet"
    default_models: ClassVar[tuple[str, ...]] = IMAGENET_MODELS
    keeps_classifier: ClassVar[bool] = True
    first_block_gene: ClassVar[int] = 3

    models: tuple[str, ...] = IMAGENET_MODELS
    resolutions: tuple[ImageSize, ...] = (96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256)

    @property
    def choices(self) -> list[Sequence[int]]:
        blocks = [WIDTH_CHOICES, SE_REMOVAL_CHOICES] * self._max_blocks
        return [range(len(self.models)), list(map(encode_image, self.images)), (STOCK, *CROPS), *blocks]

    def decode(self, genes: Genes | Sequence[int]) -> PrunedArch:
        model, image, crop, *rest = map(int, genes)
        stem, *blocks = units_of(self.models[model])
        configs = (
            UnitConfig(width, block.unpruned.has_se and not removes_se)
            for block, width, removes_se in zip(blocks, rest[::2], rest[1::2], strict=False)
        )
        return PrunedArch(self.models[model], decode_image(image), (stem.unpruned, *configs), crop=crop).canonical()

    def encode(self, archs: Sequence[PrunedArch]) -> Genes:
        rows = np.tile([0, 0, 0, *[FULL_WIDTH, 0] * self._max_blocks], (len(archs), 1))
        for row, arch in zip(rows, archs, strict=True):
            genes = [self.models.index(arch.model), encode_image(arch.image), arch.crop]
            for block, config in zip(arch.units[1:], arch.configs[1:], strict=True):
                removes_se = config.width != DROPPED and config.has_se != block.unpruned.has_se
                genes += config.width, removes_se
            row[: len(genes)] = genes
        return rows

    def calibration_space(self) -> Space:
        return PretrainedImageNet(models=self.models)

    def extremes(self) -> Genes:
        archs = [resized_arch(model, image) for model in self.models for image in self.images]
        return self._smallest_and_largest(self.encode(archs))

    def search_guide(self) -> SearchGuide:
        images = stock_images(self.images)
        stock = [unpruned_arch(model, image, crop=STOCK) for image in images for model in self.models]
        macs = self.summed(lambda block: block.macs)
        others = imagenet_generation(self.models, self.images, lambda archs: macs(self.encode(archs)))
        return SearchGuide(self.encode(stock), self.encode(others), self._features, "gp", self._min_gains)

    def _features(self, genes: Genes) -> NDArray[np.float64]:
        return np.array([imagenet_features(self.decode(row), self.models) for row in genes])

    def _min_gains(self, genes: Genes) -> NDArray[np.float64]:
        return np.array([_min_gain(self.decode(row)) for row in genes], dtype=float)


def _min_gain(arch: PrunedArch) -> float:
    if arch.crop == STOCK:
        return 0
    return MIN_GAIN_PRUNED if arch.is_pruned else MIN_GAIN_RESIZED
