"""The networks inside one or several timm models.

The genes are the model, the input, the number of blocks up to the cut, how many of them the head pools, whether
it reads their deviations, and then two for each block: its width in quarters (0 drops it), and its squeeze-excite.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from archfront.common.advice import advice
from archfront.common.errors import InputError, unknown_name
from archfront.common.sizes import ImageSize, mean_side, sides, size_text
from archfront.network.layers import Block, Shape
from archfront.network.layout import Genes, Layout
from archfront.pruning import timm_reader
from archfront.pruning.cuts import MOST_POOLED, Cut, layout_of, read_cut
from archfront.pruning.guide import Guide, cut_features, opening_cuts, whole_model
from archfront.pruning.units import DROPPED, FULL, Trim
from archfront.spaces.space import Space

DEFAULT_MODELS = ("mobilenetv3_small_100", "mobilenetv3_large_100", "mobilenetv4_conv_small")
IMAGE, FIRST_BLOCK = 1, 5
SIDES = range(64, 513)


@dataclass(frozen=True)
class Pretrained(Space):
    """Every gene changes a tensor's shape, so each network has a layout of its own."""

    usual_objectives = ("top1", "latency")
    weight_source = "timm"
    strategy = "archfront.pruning.strategy:PruningSearch"
    takes_any_image = True
    default_winners = 8
    has_few_blocks = False
    default_models: ClassVar[tuple[str, ...]] = DEFAULT_MODELS
    keeps_classifier: ClassVar[bool] = False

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
        """The inputs that a search proposes, the smallest first."""
        return [Shape(self.channels, *sides(size)) for size in sorted(self.resolutions, key=mean_side)]

    @cached_property
    def _most_blocks(self) -> int:
        return max(len(timm_reader.units_of(model)) for model in self.models) - 1

    @property
    def choices(self) -> list[Sequence[int]]:
        head = [range(2, self._most_blocks + 1), range(1, MOST_POOLED + 1), (0, 1)]
        block = [(DROPPED, 1, 2, 2, 3, 3, FULL, FULL), (0, 1)]
        return [range(len(self.models)), list(map(image_gene, self.images)), *head, *block * self._most_blocks]

    @property
    def shape_genes(self) -> tuple[int, ...]:
        return tuple(range(FIRST_BLOCK + 2 * self._most_blocks))

    def cut(self, genes: Genes | Sequence[int]) -> Cut:
        model, image, blocks, pooled, deviations, *rest = map(int, genes)
        trims = map(Trim, rest[: 2 * blocks : 2], map(bool, rest[1::2]))
        stem = Trim(FULL, excites=False)
        return Cut(self.models[model], image_of(image), (stem, *trims), pooled, bool(deviations))

    def genes(self, cuts: Sequence[Cut]) -> Genes:
        """Blocks beyond the cut are whole, so that a later cut brings them back as they were trained."""
        rows = []
        for cut in cuts:
            trims = [*cut.trims[1:], *[Trim(FULL, excites=True)] * self._most_blocks][: self._most_blocks]
            head = len(cut.trims) - 1, cut.pooled, cut.deviations
            rows.append([self.models.index(cut.model), image_gene(cut.image), *head, *sum(trims, ())])
        return np.array(rows, dtype=np.int64).reshape(len(cuts), len(self.shape_genes))

    def canonical(self, genes: Genes) -> Genes:
        return self.genes([self.cut(row).canonical() for row in genes.tolist()])

    def parse(self, text: str) -> list[int]:
        cut = read_cut(text)
        if (cut.crop is not None) != self.keeps_classifier:
            head, flag = ("a new", "--no-imagenet") if self.keeps_classifier else ("ImageNet's", "--imagenet")
            raise InputError(f"{cut.text} has {head} classifier, unlike this space" + advice(flag, ", so it needs {}"))
        if cut.model not in self.models:
            raise unknown_name(f"model of the space {self.name}", cut.model, self.models)
        _check_resolution(cut.resolution)
        return self.genes([cut])[0].tolist()

    def spell(self, genes: Sequence[int]) -> str:
        return self.cut(genes).text

    def wire(self, *shape_values: int) -> Layout:
        return layout_of(self.cut(shape_values), self.classes)

    def layout(self, genes: Genes | Sequence[int]) -> Layout:
        return self.wire(*genes)

    def groups(self, genes: Genes) -> Iterator[tuple[Layout, NDArray[np.intp]]]:
        return ((self.layout(row), np.array([place])) for place, row in enumerate(genes.tolist()))

    def summed(self, value: Callable[[Block], float | Sequence[float]]) -> Callable[[Genes], NDArray[np.float64]]:
        known = cache(lambda block: np.array(value(block), dtype=float))

        def total(row: list[int]) -> NDArray[np.float64]:
            return np.sum([known(block) for step in self.layout(row).steps for block in step.options], axis=0)

        return lambda genes: np.array(list(map(total, genes.tolist())))

    def searched_axes(self) -> dict[str, tuple[Any, ...]]:
        return {"resolution": tuple(map(mean_side, self.resolutions))}

    def axes_of(self, genes: Genes) -> dict[str, NDArray[Any]]:
        return {"resolution": np.array([mean_side(image_of(gene)[1:]) for gene in genes[:, IMAGE].tolist()])}

    def reachable_blocks(self) -> list[Block]:
        return []

    def typical(self) -> Space:
        return Pretrained(classes=10, models=self.models)

    def extremes(self) -> Genes:
        narrowest = (Trim(FULL, excites=False), *[Trim(1, excites=False)] * 2)
        smallest = [Cut(model, self.images[0], narrowest, 1, deviations=False) for model in self.models]
        largest = [whole_model(model, self.images[-1]) for model in self.models]
        ends = self.canonical(self.genes([*smallest, *largest]))
        return ends[self.summed(lambda block: block.macs)(ends).argsort()[[0, -1]]]

    def likely_architectures(self) -> Genes:
        guide = self.search_guide()
        return np.concatenate([guide.whole_models, guide.opening])

    def search_guide(self) -> Guide:
        wholes = [whole_model(model, image) for image in self.images for model in self.models]
        macs = self.summed(lambda block: block.macs)

        def features(genes: Genes) -> NDArray[np.float64]:
            own = [cut_features(self.cut(row), self.models) for row in genes.tolist()]
            return np.column_stack([own, np.log(macs(genes))])

        return Guide(self.genes(wholes), self.genes(opening_cuts(wholes)), features)


def _check_resolution(resolution: ImageSize) -> None:
    if not all(side in SIDES for side in sides(resolution)):
        raise InputError(f"resolution is {size_text(resolution)}, not from {SIDES[0]} to {SIDES[-1]}")


def image_gene(image: Shape) -> int:
    """One gene, so that crossover cannot part a height from its width."""
    return (image.channels * SIDES.stop + image.height) * SIDES.stop + image.width


def image_of(gene: int) -> Shape:
    rest, width = divmod(gene, SIDES.stop)
    return Shape(*divmod(rest, SIDES.stop), width)
