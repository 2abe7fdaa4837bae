"""TransNAS-Bench-101's micro space (Duan et al., 2021), as its object classifier.

The six genes are the operations on the cell's edges, as in NAS-Bench-201.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from archfront.common.errors import InputError, excerpt
from archfront.network.blocks import Op, Stage, op
from archfront.network.layers import Act, Classifier, Conv, FactorizedReduce, GlobalPool, Norm, Zero
from archfront.network.layout import Layout
from archfront.spaces.nb201 import EDGES
from archfront.spaces.space import Space, SurrogateSize

OPERATIONS = ("none", "skip_connect", "conv_1x1", "conv_3x3")
TEMPLATE = "64-41414-{}_{}{}_{}{}{}"
SURROGATE_RESOLUTION = 64


@dataclass(frozen=True)
class TransNas(Space):
    """The TransNAS micro space. Modules 1, 3, 5… halve the resolution and double the channels."""

    name = "transnas"
    quality_objectives = ("graph_score",)

    classes: int = 75
    resolution: int = 256
    channels: int = 64
    cells: int = 2
    modules: int = 5

    @property
    def choices(self) -> list[Sequence[int]]:
        return [range(len(OPERATIONS))] * len(EDGES)

    def surrogate(self, size: SurrogateSize) -> Space:
        return replace(self, resolution=SURROGATE_RESOLUTION, **size._asdict())

    def parse(self, text: str) -> list[int]:
        if not (match := re.fullmatch(TEMPLATE.replace("{}", "([0-3])"), text.strip())):
            raise InputError(f"{excerpt(text)} is not {TEMPLATE.format(*'abcdef')} with each letter from 0 to 3")
        return list(map(int, match.groups()))

    def spell(self, genes: Sequence[int]) -> str:
        return TEMPLATE.format(*genes)

    def wire(self, *shape_values: int) -> Layout:
        net = Layout(self.resolution)
        stem = (Conv(max(1, self.channels // 2), 3, 2), Norm()), (Act(), Conv(self.channels, 3, 2), Norm())
        x = net.add(Op("stem", stem), net.image)
        for module in range(self.modules):
            for cell in range(self.cells):
                x = _cell(net, x, stride=2 if cell == 0 and module % 2 == 0 else 1)
        net.add(op("head", GlobalPool(), Classifier(self.classes), in_graph=False), net.add(op("output"), x))
        return net


def _cell(net: Layout, source: int, stride: int) -> int:
    channels, nodes = stride * net.channels(source), [source]
    for node in (1, 2, 3):
        edges = []
        for start in range(node):
            options = _operations(channels, stride if start == 0 else 1)
            edges.append(net.choose(EDGES.index((start, node)), options, nodes[start]))
        nodes.append(net.sum(*edges))
    return nodes[-1]


def _operations(channels: int, stride: int) -> list[Op]:
    stages: list[Stage] = [
        (Zero(stride, channels),),
        () if stride == 1 else (Act(), FactorizedReduce(channels), Norm()),
        (Act(), Conv(channels, 1, stride), Norm()),
        (Act(), Conv(channels, 3, stride), Norm()),
    ]
    return [op(name, *stage) for name, stage in zip(OPERATIONS, stages, strict=True)]
