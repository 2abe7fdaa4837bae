"""NAS-Bench-201 (Dong and Yang, 2020). The six genes are the operations on the cell's edges."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from archfront.common.errors import InputError, excerpt, unknown_name
from archfront.network.blocks import Op, op
from archfront.network.layers import Act, Classifier, Conv, GlobalPool, Layer, Norm, Pool, Zero
from archfront.network.layout import Layout
from archfront.spaces.literals import integer_list, read_literal
from archfront.spaces.space import Space, SurrogateSize

OPERATIONS = ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3")
EDGES = ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3))

# NASLib's tuples number the operations, and order the edges, differently.
NASLIB_OPERATIONS = ("skip_connect", "none", "nor_conv_3x3", "nor_conv_1x1", "avg_pool_3x3")
NASLIB_EDGES = sorted(EDGES)

TEMPLATE = "|{}~0|+|{}~0|{}~1|+|{}~0|{}~1|{}~2|"
_PATTERN = re.compile(re.escape(TEMPLATE).replace(r"\{\}", r"(\w+)"))


@dataclass(frozen=True)
class Nb201(Space):
    """The NAS-Bench-201 space: `modules` stages of `cells` identical cells, with a residual block between stages."""

    name = "nb201"
    quality_objectives = ("graph_score",)

    classes: int = 10
    resolution: int = 32
    channels: int = 16
    cells: int = 5
    modules: int = 3

    @property
    def choices(self) -> list[Sequence[int]]:
        return [range(len(OPERATIONS))] * len(EDGES)

    def surrogate(self, size: SurrogateSize) -> Space:
        return replace(self, **size._asdict())

    def parse(self, text: str) -> list[int]:
        text = text.strip()
        if text.startswith(("(", "[")):
            return _parse_naslib(text)
        if not (match := _PATTERN.fullmatch(text)):
            raise InputError(f"{excerpt(text)} is neither {TEMPLATE.replace('{}', 'op')} nor NASLib's tuple")
        for name in match.groups():
            if name not in OPERATIONS:
                raise unknown_name("operation", name, OPERATIONS)
        return [OPERATIONS.index(name) for name in match.groups()]

    def spell(self, genes: Sequence[int]) -> str:
        return TEMPLATE.format(*(OPERATIONS[gene] for gene in genes))

    def wire(self, *shape_values: int) -> Layout:
        net = Layout(self.resolution)
        x = net.add(op("stem", Conv(self.channels, 3), Norm()), net.image)
        for module in range(self.modules):
            if module:
                x = _reduction(net, x)
            for _ in range(self.cells):
                x = _cell(net, x)
        x = net.add(op("output"), x)
        net.add(op("head", Norm(), Act(), GlobalPool(), Classifier(self.classes), in_graph=False), x)
        return net


def _parse_naslib(text: str) -> list[int]:
    """Convert NASLib's tuple of operation numbers to genes."""
    numbers = integer_list(read_literal(text), "NASLib's tuple", len(EDGES))
    for position, number in enumerate(numbers):
        if number not in range(len(OPERATIONS)):
            raise InputError(f"entry {position} of the tuple is {number}, not 0 to {len(OPERATIONS) - 1}")
    return [OPERATIONS.index(NASLIB_OPERATIONS[numbers[NASLIB_EDGES.index(edge)]]) for edge in EDGES]


def _cell(net: Layout, source: int) -> int:
    """Add one cell after the step `source`, and return its output step."""
    channels = net.channels(source)
    layers: tuple[list[Layer], ...] = (
        [Zero()],
        [],
        [Act(), Conv(channels, 1), Norm()],
        [Act(), Conv(channels, 3), Norm()],
        [Pool("avg")],
    )
    options = [op(name, *stage) for name, stage in zip(OPERATIONS, layers, strict=True)]
    nodes = [source]
    for node in (1, 2, 3):
        edges = [net.choose(EDGES.index((start, node)), options, nodes[start]) for start in range(node)]
        nodes.append(net.sum(*edges))
    return nodes[-1]


def _reduction(net: Layout, source: int) -> int:
    """Add the residual block that halves the resolution and doubles the channels, and return its output step."""
    channels = 2 * net.channels(source)
    stages = tuple((Act(), Conv(channels, 3, stride), Norm()) for stride in (2, 1))
    shortcut = op("shortcut", Pool("avg", 2, 2), Conv(channels))
    return net.sum(net.add(Op("reduction", stages), source), net.add(shortcut, source))
