"""The search space of pruned timm models with a new head, for the user's own classes.

The genes are the model, the input shape, the number of blocks kept, how many of them the head pools, whether it pools
standard deviations, and then two for each block: its width (0 drops it), and whether it has squeeze-and-excitation.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError, unknown_name
from archfront.common.messages import advice
from archfront.common.sizes import ImageSize, mean_side, sides, size_text
from archfront.network.blocks import Block
from archfront.network.layout import Genes, Layout
from archfront.network.shapes import Shape
from archfront.pruning.architecture import MAX_POOLED_UNITS, PrunedArch, layout_of, parse_arch, units_of, unpruned_arch
from archfront.pruning.first_generation import transfer_generation
from archfront.pruning.guide import SearchGuide, transfer_features
from archfront.pruning.units import DROPPED, FULL_WIDTH, UnitConfig
from archfront.spaces.space import Space

DEFAULT_MODELS = ("mobilenetv3_small_100", "mobilenetv3_large_100", "mobilenetv4_conv_small")
IMAGE_GENE = 1
SIDES = range(32, 513)
_STEM = UnitConfig(FULL_WIDTH, has_se=False)


@dataclass(frozen=True)
class Pretrained(Space):
    """The networks that can be pruned from one or several timm models.

    Every gene changes a tensor's shape, so each network has a layout of its own.
    """

    base_objectives = ("top1", "latency")
    weight_source = "timm"
    strategy = "archfront.pruning.strategy:PruningSearch"
    takes_any_image = True
    default_winners = 8
    has_few_blocks = False
    microcontroller_resolutions = (32, 48, 64, 96, 128)
    default_models: ClassVar[tuple[str, ...]] = DEFAULT_MODELS
    keeps_classifier: ClassVar[bool] = False
    first_block_gene: ClassVar[int] = 5

    models: tuple[str, ...] = DEFAULT_MODELS
    resolutions: tuple[ImageSize, ...] = (64, 96, 128, 160, 224)
    channels: int = 3

    def __post_init__(self) -> None:
        for resolution in self.resolutions:
            _check_resolution(resolution)
        if self.channels not in (1, 3):
            raise InputError(f"--channels is {self.channels}, not 1 for grey or 3 for colour")

    @property
    def name(self) -> str:  # type: ignore[override]
        return "pretrained" if self.models == self.default_models else f"timm:{self.models[0]}"

    @property
    def images(self) -> list[Shape]:
        """The input shapes that a search proposes, the smallest first."""
        return [Shape(self.channels, *sides(size)) for size in sorted(self.resolutions, key=mean_side)]

    @cached_property
    def _max_blocks(self) -> int:
        return max(len(units_of(model)) for model in self.models) - 1

    @property
    def choices(self) -> list[Sequence[int]]:
        head = [range(2, self._max_blocks + 1), range(1, MAX_POOLED_UNITS + 1), (0, 1)]
        block = [(DROPPED, 1, 2, 2, 3, 3, FULL_WIDTH, FULL_WIDTH), (0, 1)]
        return [range(len(self.models)), list(map(encode_image, self.images)), *head, *block * self._max_blocks]

    @property
    def shape_genes(self) -> tuple[int, ...]:
        return tuple(range(self.first_block_gene + 2 * self._max_blocks))

    def decode(self, genes: Genes | Sequence[int]) -> PrunedArch:
        """Return the architecture of one row of genes."""
        model, image, blocks, pooled_units, pools_std, *rest = map(int, genes)
        configs = map(UnitConfig, rest[: 2 * blocks : 2], map(bool, rest[1::2]))
        return PrunedArch(self.models[model], decode_image(image), (_STEM, *configs), pooled_units, bool(pools_std))

    def encode(self, archs: Sequence[PrunedArch]) -> Genes:
        """Return a row of genes for each architecture.

        The genes of blocks beyond the last are unpruned, so a deeper child gets those blocks as they were trained.
        """
        rows = []
        for arch in archs:
            configs = [*arch.configs[1:], *[UnitConfig(FULL_WIDTH, has_se=True)] * self._max_blocks][: self._max_blocks]
            head = len(arch.configs) - 1, arch.pooled_units, arch.pools_std
            rows.append([self.models.index(arch.model), encode_image(arch.image), *head, *chain(*configs)])
        return np.array(rows, dtype=np.int64).reshape(len(archs), len(self.shape_genes))

    def canonical(self, genes: Genes) -> Genes:
        return self.encode([self.decode(row).canonical() for row in genes.tolist()])

    def parse(self, text: str) -> list[int]:
        arch = parse_arch(text)
        if (arch.crop is not None) != self.keeps_classifier:
            head, flag = ("a new", "--no-imagenet") if self.keeps_classifier else ("ImageNet's", "--imagenet")
            raise InputError(f"{arch.text} has {head} classifier, unlike this space" + advice(flag, ", so it needs {}"))
        if arch.model not in self.models:
            raise unknown_name(f"model of the space {self.name}", arch.model, self.models)
        _check_resolution(arch.resolution)
        return self.encode([arch])[0].tolist()

    def spell(self, genes: Sequence[int]) -> str:
        return self.decode(genes).text

    def wire(self, *shape_values: int) -> Layout:
        return layout_of(self.decode(shape_values), self.classes)

    def layout(self, genes: Genes | Sequence[int]) -> Layout:
        return self.wire(*genes)

    def groups(self, genes: Genes) -> Iterator[tuple[Layout, NDArray[np.intp]]]:
        return ((self.layout(row), np.array([index])) for index, row in enumerate(genes.tolist()))

    def summed(self, value: Callable[[Block], float | Sequence[float]]) -> Callable[[Genes], NDArray[np.float64]]:
        value_of = cache(lambda block: np.array(value(block), dtype=float))

        def total(row: list[int]) -> NDArray[np.float64]:
            return np.sum([value_of(block) for step in self.layout(row).steps for block in step.options], axis=0)

        return lambda genes: np.array(list(map(total, genes.tolist())))

    def searched_axes(self) -> dict[str, tuple[Any, ...]]:
        return {"resolution": tuple(map(mean_side, self.resolutions))}

    def axis_values(self, genes: Genes) -> dict[str, NDArray[Any]]:
        return {"resolution": np.array([mean_side(decode_image(gene)[1:]) for gene in genes[:, IMAGE_GENE].tolist()])}

    def reachable_blocks(self) -> list[Block]:
        return []

    def calibration_space(self) -> Space:
        return Pretrained(classes=10, models=self.models)

    def extremes(self) -> Genes:
        narrowest = (_STEM, *[UnitConfig(1, has_se=False)] * 2)
        smallest = [PrunedArch(model, self.images[0], narrowest) for model in self.models]
        largest = [unpruned_arch(model, self.images[-1]) for model in self.models]
        return self._smallest_and_largest(self.canonical(self.encode([*smallest, *largest])))

    def _smallest_and_largest(self, genes: Genes) -> Genes:
        return genes[self.summed(lambda block: block.macs)(genes).argsort()[[0, -1]]]

    def likely_architectures(self) -> Genes:
        guide = self.search_guide()
        return np.concatenate([guide.baselines, guide.first_generation])

    def search_guide(self) -> SearchGuide:
        """Return the baselines, the first generation and the accuracy predictor for a search of this space."""
        unpruned = [unpruned_arch(model, image) for image in self.images for model in self.models]
        macs = self.summed(lambda block: block.macs)

        def features(genes: Genes) -> NDArray[np.float64]:
            rows = [transfer_features(self.decode(row), self.models) for row in genes.tolist()]
            return np.column_stack([rows, np.log(macs(genes))])

        return SearchGuide(self.encode(unpruned), self.encode(transfer_generation(unpruned)), features)


def _check_resolution(resolution: ImageSize) -> None:
    if not all(side in SIDES for side in sides(resolution)):
        raise InputError(f"resolution is {size_text(resolution)}, not from {SIDES[0]} to {SIDES[-1]}")


def encode_image(image: Shape) -> int:
    """Pack an input shape into one gene, so that crossover cannot separate a height from its width."""
    return (image.channels * SIDES.stop + image.height) * SIDES.stop + image.width


def decode_image(gene: int) -> Shape:
    """Return the input shape that a gene encodes."""
    rest, width = divmod(gene, SIDES.stop)
    return Shape(*divmod(rest, SIDES.stop), width)
