"""The five cell spaces of NDS (Radosavovic et al., 2019), by default as CIFAR-10 networks.

The genes are DARTS's, and then the network's width and depth. A search keeps those two fixed.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from archfront.common.errors import InputError, excerpt
from archfront.network.layout import Genes, Layout
from archfront.spaces.darts import Darts, input_pairs
from archfront.spaces.literals import read_literal
from archfront.spaces.space import Space, SurrogateSize

SIZES = {"width": range(2, 257), "depth": range(3, 65)}
_SHARED = ("avg_pool_3x3", "max_pool_3x3", "skip_connect", "sep_conv_3x3", "sep_conv_5x5")


@dataclass(frozen=True)
class Nds(Darts):
    """The base of the NDS spaces, which differ in their operations, node count and cell output."""

    nodes: ClassVar[int] = 5
    default_maxima: ClassVar[dict[str, float]] = {}
    quality_objectives = ()
    joins_loose_ends: ClassVar[bool] = True
    """Whether a cell outputs only the nodes that no other node reads, rather than all its nodes."""

    classes: int = 10
    resolution: int = 32
    stem: Literal["imagenet", "cifar"] = "cifar"
    channels: int = 16
    depth: int = 8
    is_surrogate: bool = False

    @property
    def shape_genes(self) -> tuple[int, ...]:
        sizes = () if self.is_surrogate else (2 * self.genes_per_cell, 2 * self.genes_per_cell + 1)
        return *super().shape_genes, *sizes

    @property
    def choices(self) -> list[Sequence[int]]:
        return [*super().choices, [self.channels], [self.depth]]

    def canonical(self, genes: Genes) -> Genes:
        genes = super().canonical(genes)
        all_nodes = 2**self.nodes - 1
        if not self.joins_loose_ends:
            genes[:, [self.genes_per_cell - 1, 2 * self.genes_per_cell - 1]] = all_nodes
            return genes
        for start in (0, self.genes_per_cell):
            inputs = np.hstack([np.array(input_pairs(node))[genes[:, start + 3 * node]] for node in range(self.nodes)])
            # The shift drops the bits of the cell's two inputs.
            used_nodes = np.bitwise_or.reduce(1 << inputs, axis=1) >> 2
            genes[:, start + 3 * self.nodes] = all_nodes & ~used_nodes
        return genes

    def surrogate(self, size: SurrogateSize) -> Space:
        return replace(self, is_surrogate=True, **size._asdict())

    def parse(self, text: str) -> list[int]:
        genes, fields = super().parse(text), read_literal(text)
        for name, default in zip(SIZES, (self.channels, self.depth), strict=True):
            value = fields.get(name, default)
            if type(value) is not int or value not in SIZES[name]:
                raise InputError(f"{name} is {excerpt(value)}, not from {SIZES[name][0]} to {SIZES[name][-1]}")
            genes.append(value)
        return genes

    def spell(self, genes: Sequence[int]) -> str:
        return f"{super().spell(genes)[:-1]}, width={genes[-2]}, depth={genes[-1]})"

    def wire(self, *shape_values: int) -> Layout:
        if self.is_surrogate or self.is_miniature:
            return super().wire(*shape_values)
        *outputs, width, depth = shape_values
        return self._stack(outputs, width, [cell in (depth // 3, 2 * depth // 3) for cell in range(depth)])


class NdsEnas(Nds):
    """NDS's version of the ENAS space."""

    name = "nds-enas"
    operations = _SHARED


class NdsAmoeba(Nds):
    """NDS's version of the AmoebaNet space."""

    name = "nds-amoeba"
    operations = (*_SHARED, "sep_conv_7x7", "conv_7x1_1x7", "dil_sep_conv_3x3")


class NdsPnas(Nds):
    """NDS's version of the PNAS space."""

    name = "nds-pnas"
    operations = (*_SHARED, "sep_conv_7x7", "conv_7x1_1x7", "dil_conv_3x3")
    joins_loose_ends = False


class NdsNasNet(Nds):
    """NDS's version of the NASNet space."""

    name = "nds-nasnet"
    operations = (*NdsPnas.operations, "max_pool_5x5", "max_pool_7x7", "conv_1x1", "conv_3x3", "conv_3x1_1x3")


class NdsDarts(Nds):
    """NDS's version of the DARTS space."""

    name = "nds-darts"
    nodes = 4
    joins_loose_ends = False


NDS_SPACES = (NdsEnas, NdsAmoeba, NdsPnas, NdsNasNet, NdsDarts)


def recognise_nds_space(texts: Sequence[str]) -> str:
    """Return the name of the smallest NDS space that has all the operations of these genotypes.

    A genotype builds the same network in every space that contains it.
    """
    names = set(re.findall(r"""['"](\w+)['"]""", "".join(texts)))
    nodes = len(re.findall(r"""['"]\w+['"]""", texts[0])) // 4
    for space in NDS_SPACES:
        if space.nodes == nodes and names <= set(space.operations):
            return space.name
    return NdsNasNet.name
