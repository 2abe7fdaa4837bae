"""The five cell spaces of NDS (Radosavovic et al., 2019), by default as CIFAR-10 networks.

The genes are DARTS's, and then the network's width and depth. A search keeps those two fixed.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from archfront.common.errors import InputError, excerpt
from archfront.network.layout import Genes, Layout
from archfront.spaces.darts import CELL_KINDS, Darts, input_pairs
from archfront.spaces.literals import read_literal
from archfront.spaces.space import Space, Surrogate

SIZES = {"width": range(2, 257), "depth": range(3, 65)}
_SHARED = ("avg_pool_3x3", "max_pool_3x3", "skip_connect", "sep_conv_3x3", "sep_conv_5x5")


@dataclass(frozen=True)
class Nds(Darts):
    nodes: ClassVar[int] = 5
    default_maxima: ClassVar[dict[str, float]] = {}
    known_qualities = ()
    joins_loose_ends: ClassVar[bool] = True
    """Whether a cell's output is the nodes that no other reads, and not all of them."""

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
        if not self.joins_loose_ends:
            genes[:, [self.genes_per_cell - 1, 2 * self.genes_per_cell - 1]] = 2**self.nodes - 1
            return genes
        for start in (0, self.genes_per_cell):
            read = np.hstack([np.array(input_pairs(node))[genes[:, start + 3 * node]] for node in range(self.nodes)])
            genes[:, start + 3 * self.nodes] = ~np.bitwise_or.reduce(1 << read, axis=1) >> 2 & 2**self.nodes - 1
        return genes

    def surrogate(self, size: Surrogate) -> Space:
        return replace(self, is_surrogate=True, **size._asdict())

    def parse(self, text: str) -> list[int]:
        genes, fields = super().parse(text), read_literal(text)
        for name, default in zip(SIZES, (self.channels, self.depth), strict=True):
            if type(value := fields.get(name, default)) is not int or value not in SIZES[name]:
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
    name = "nds-enas"
    operations = _SHARED


class NdsAmoeba(Nds):
    name = "nds-amoeba"
    operations = (*_SHARED, "sep_conv_7x7", "conv_7x1_1x7", "dil_sep_conv_3x3")


class NdsPnas(Nds):
    name = "nds-pnas"
    operations = (*_SHARED, "sep_conv_7x7", "conv_7x1_1x7", "dil_conv_3x3")
    joins_loose_ends = False


class NdsNasNet(Nds):
    name = "nds-nasnet"
    operations = (*NdsPnas.operations, "max_pool_5x5", "max_pool_7x7", "conv_1x1", "conv_3x3", "conv_3x1_1x3")


class NdsDarts(Nds):
    name = "nds-darts"
    nodes = 4
    joins_loose_ends = False


NDS_SPACES = (NdsEnas, NdsAmoeba, NdsPnas, NdsNasNet, NdsDarts)


def nds_space_of(texts: Sequence[str]) -> str:
    """The smallest of the spaces that has all these genotypes' operations. They build the same network in each."""
    names = set(re.findall(r"""['"](\w+)['"]""", "".join(texts)))
    nodes = len(re.findall(r"""['"]\w+['"]""", texts[0])) // 4
    return next(
        (kind.name for kind in NDS_SPACES if kind.nodes == nodes and names <= set(kind.operations)), NdsNasNet.name
    )


def nds_rows(path: Path, text: str) -> list[list[str]]:
    """The genotype and the test accuracy of each network in one of NDS's published JSON files."""
    try:
        content = json.loads(text)
        networks = [*content["top"], *content["mid"]] if isinstance(content, dict) else content
        return [[_genotype(network["net"]), repr(100 - float(network["test_ep_top1"][-1]))] for network in networks]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not one of NDS's files of a cell space: {error!r}") from error


def nds_settings(path: Path) -> dict[str, Any]:
    """Only its name, such as DARTS_in.json, tells that a file's networks were built for ImageNet."""
    is_imagenet = re.search(r"_in(?![a-z])", path.stem, re.IGNORECASE)
    return {"stem": "imagenet", "resolution": (224,), "classes": 1000} if is_imagenet else {}


def _genotype(net: dict[str, Any]) -> str:
    fields = {name: net["genotype"][name] for kind in CELL_KINDS for name in (kind, f"{kind}_concat")}
    fields |= {name: net[name] for name in SIZES}
    return f"Genotype({', '.join(f'{name}={value!r}' for name, value in fields.items())})"
