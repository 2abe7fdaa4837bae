"""The DARTS space (Liu et al., 2019) in its ImageNet mobile setting.

The genes are the normal cell's and then the reduction cell's. Each node has three: its pair of inputs, and
the operation on the lower input and on the higher. A cell's last gene has a bit for each node in its output.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError, excerpt, unknown_name
from archfront.network.blocks import Op, op
from archfront.network.layers import Act, Classifier, Conv, GlobalPool, Norm
from archfront.network.layout import Genes, Layout
from archfront.spaces.darts_ops import cell_operation, preprocessing
from archfront.spaces.literals import integer_list, read_literal, required
from archfront.spaces.space import Space, SurrogateSize

CELL_KINDS = ("normal", "reduce")


@cache
def input_pairs(node: int) -> list[tuple[int, ...]]:
    """List the pairs of inputs that a node can take, from the cell's two inputs and the earlier nodes."""
    return list(combinations_with_replacement(range(node + 2), 2))


class CellEdges(NamedTuple):
    """The edges of one kind of cell, as [architectures, edges] arrays.

    Each node has two edges. Sources 0 and 1 are the cell's inputs.
    """

    sources: NDArray[np.int64]
    operations: NDArray[np.int64]
    is_live: NDArray[np.bool_]
    """Whether the edge lies on a path from an input of the cell to its output."""


@dataclass(frozen=True)
class Darts(Space):
    """The DARTS space: `modules` stages of `cells` normal cells, with a reduction cell between stages."""

    name = "darts"
    nodes: ClassVar[int] = 4
    operations: ClassVar[tuple[str, ...]] = (
        "none",
        "max_pool_3x3",
        "avg_pool_3x3",
        "skip_connect",
        "sep_conv_3x3",
        "sep_conv_5x5",
        "dil_conv_3x3",
        "dil_conv_5x5",
    )
    default_maxima: ClassVar[dict[str, float]] = {"macs": 600e6}
    quality_objectives: ClassVar[tuple[str, ...]] = ("darts_score",)

    resolution: int = 224
    channels: int = 48
    cells: int = 4
    modules: int = 3
    stem: Literal["imagenet", "cifar"] = "imagenet"
    is_miniature: bool = field(default=False, repr=False)

    @property
    def genes_per_cell(self) -> int:
        """The number of genes that describe one cell."""
        return 3 * self.nodes + 1

    @property
    def shape_genes(self) -> tuple[int, ...]:
        return self.genes_per_cell - 1, 2 * self.genes_per_cell - 1

    @property
    def choices(self) -> list[Sequence[int]]:
        proposed = [index for index, name in enumerate(self.operations) if name != "none"]
        cell: list[Sequence[int]] = []
        for node in range(self.nodes):
            different = [index for index, (low, high) in enumerate(input_pairs(node)) if low != high]
            cell += [different, proposed, proposed]
        return [*cell, [2**self.nodes - 1]] * len(CELL_KINDS)

    def canonical(self, genes: Genes) -> Genes:
        genes = genes.copy()
        for start in (0, self.genes_per_cell):
            for node in range(self.nodes):
                gene = start + 3 * node
                repeated = np.array([low == high for low, high in input_pairs(node)])[genes[:, gene]]
                genes[repeated, gene + 1 : gene + 3] = np.sort(genes[repeated, gene + 1 : gene + 3], axis=1)
        return genes

    def connected(self, genes: Genes) -> NDArray[np.bool_]:
        """Return whether both cells are connected, since a signal can bypass a disconnected reduction cell."""
        normal, reduction = self.cell_edges(genes)
        return np.logical_and(normal.is_live.any(axis=1), reduction.is_live.any(axis=1))

    def viability(self, genes: Genes) -> NDArray[np.float64]:
        """Rate connected architectures by the live convolutions in their normal cell.

        Published normal cells have a convolution on at least half their edges. Reduction cells often have none.
        """
        normal = self.cell_edges(genes)[0]
        convolves = np.array(["conv" in name for name in self.operations])[normal.operations] & normal.is_live
        return self.connected(genes) * (1 + np.minimum(convolves.sum(axis=1), self.nodes)) / (1 + self.nodes)

    def cell_edges(self, genes: Genes) -> tuple[CellEdges, CellEdges]:
        """Return the edges of the normal cells, and those of the reduction cells."""
        return self._edges(genes[:, : self.genes_per_cell]), self._edges(genes[:, self.genes_per_cell :])

    def _edges(self, genes: Genes) -> CellEdges:
        sources = np.hstack([np.array(input_pairs(node))[genes[:, 3 * node]] for node in range(self.nodes)])
        operations = np.hstack([genes[:, 3 * node + 1 : 3 * node + 3] for node in range(self.nodes)])
        is_live = np.array([name != "none" for name in self.operations])[operations]
        # Bit sets over the cell's inputs and nodes: those that an input reaches, and those that reach the output.
        reachable, needed = np.full(len(genes), 0b11), genes[:, 3 * self.nodes] << 2
        for edge in range(2 * self.nodes):
            is_live[:, edge] &= (reachable >> sources[:, edge]) & 1 == 1
            reachable |= np.where(is_live[:, edge], 1 << (2 + edge // 2), 0)
        for edge in reversed(range(2 * self.nodes)):
            is_live[:, edge] &= (needed >> (2 + edge // 2)) & 1 == 1
            needed |= np.where(is_live[:, edge], 1 << sources[:, edge], 0)
        return CellEdges(sources, operations, is_live)

    def surrogate(self, size: SurrogateSize) -> Space:
        return replace(self, **size._asdict())

    def miniature(self, size: SurrogateSize) -> Space:
        """Return the space in which each of the two cells is applied directly to the image.

        SWAP's authors do so with one reduction cell of 6 channels.
        """
        return replace(self, is_miniature=True, resolution=32, channels=6)

    def parse(self, text: str) -> list[int]:
        fields = read_literal(text)
        return [gene for kind in CELL_KINDS for gene in self._encode_cell(fields, kind)]

    def _encode_cell(self, fields: Any, kind: str) -> list[int]:
        edges = _edge_pairs(required(fields, kind), kind, self.nodes)
        genes = []
        for node in range(self.nodes):
            pair = sorted(self._encode_edge(edges[edge], kind, edge) for edge in (2 * node, 2 * node + 1))
            (low, low_operation), (high, high_operation) = pair
            genes += [input_pairs(node).index((low, high)), low_operation, high_operation]
        outputs = integer_list(required(fields, f"{kind}_concat"), f"{kind}_concat")
        valid = range(2, 2 + self.nodes)
        if not outputs or len(set(outputs)) < len(outputs) or not set(outputs) <= set(valid):
            raise InputError(f"{kind}_concat is {excerpt(outputs)}, not different nodes from {list(valid)}")
        return [*genes, sum(1 << (output - 2) for output in outputs)]

    def _encode_edge(self, edge: Any, kind: str, position: int) -> tuple[int, int]:
        if not isinstance(edge, list) or len(edge) != 2:
            raise InputError(f"{kind}[{position}] is {excerpt(edge)}, not an (operation, input) pair")
        name, source = edge
        if name not in self.operations:
            raise InputError(f"{kind}[{position}]: {unknown_name('operation', name, self.operations)}")
        if type(source) is not int or not 0 <= source <= position // 2 + 1:
            raise InputError(f"{kind}[{position}] has input {excerpt(source)}, not 0 to {position // 2 + 1}")
        return source, self.operations.index(name)

    def spell(self, genes: Sequence[int]) -> str:
        fields = []
        for start, kind in zip((0, self.genes_per_cell), CELL_KINDS, strict=True):
            edges: list[tuple[str, int]] = []
            for node in range(self.nodes):
                pair, *operations = genes[start + 3 * node : start + 3 * node + 3]
                edges += zip((self.operations[index] for index in operations), input_pairs(node)[pair], strict=True)
            fields.append(f"{kind}={edges}, {kind}_concat={self._output_nodes(genes[start + 3 * self.nodes])}")
        return f"Genotype({', '.join(fields)})"

    def _output_nodes(self, bits: int) -> list[int]:
        return [node + 2 for node in range(self.nodes) if bits >> node & 1]

    def wire(self, *shape_values: int) -> Layout:
        if self.is_miniature:
            return self._miniature_layout(shape_values)
        # Every module but the first begins with a reduction cell.
        reductions = ([True] + [False] * self.cells) * self.modules
        return self._stack(shape_values, self.channels, reductions[1:])

    def _miniature_layout(self, output_bits: Sequence[int]) -> Layout:
        net, outputs = Layout(self.resolution), []
        for kind in range(len(CELL_KINDS)):
            states = self._cell(net, (net.image, net.image), self.channels, kind, reduces=True)
            outputs += [states[output] for output in self._output_nodes(output_bits[kind])]
        net.add(op("head", GlobalPool(), Classifier(self.classes), in_graph=False), net.concat(*outputs))
        return net

    def _stack(self, output_bits: Sequence[int], channels: int, reductions: Sequence[bool]) -> Layout:
        """Build a layout that stacks one cell for each entry of `reductions`, which is true for a reduction cell."""
        net = Layout(self.resolution)
        before, last = self._stem(net, channels)
        for reduces in reductions:
            kind = CELL_KINDS.index("reduce" if reduces else "normal")
            channels *= 2 if reduces else 1
            states = self._cell(net, (before, last), channels, kind, reduces=reduces)
            before, last = last, net.concat(*(states[node] for node in self._output_nodes(output_bits[kind])))
            if reduces:
                net.auxiliary = last
        head = op("head", GlobalPool(), Classifier(self.classes), in_graph=False)
        net.add(head, net.add(op("output"), last))
        return net

    def _stem(self, net: Layout, channels: int) -> tuple[int, int]:
        if self.stem == "cifar":
            stem = net.add(op("stem", Conv(3 * channels, 3), Norm()), net.image)
            return stem, stem
        halving = (Act(), Conv(channels, 3, 2), Norm())
        first = (Conv(max(1, channels // 2), 3, 2), Norm())
        quarter = net.add(Op("stem", (first, halving)), net.image)
        return quarter, net.add(op("stem", *halving), quarter)

    def _cell(self, net: Layout, inputs: tuple[int, int], channels: int, kind: int, *, reduces: bool) -> list[int]:
        """Add one cell of `CELL_KINDS[kind]`, and return the steps of its two inputs and its nodes."""
        size = net.steps[inputs[1]].shape.height
        states = [net.add(preprocessing(channels, net.steps[x].shape.height > size), x) for x in inputs]
        for node in range(self.nodes):
            gene = kind * self.genes_per_cell + 3 * node
            edges = []
            for side in (0, 1):
                for source, state in enumerate(states):
                    stride = 2 if reduces and source < 2 else 1
                    options = [cell_operation(name, channels, stride) for name in self.operations]
                    pairs = [index for index, pair in enumerate(input_pairs(node)) if pair[side] == source]
                    edges.append(net.choose(gene + 1 + side, options, state, only_if=(gene, pairs)))
            states.append(net.add(op("node"), net.sum(*edges)))
        return states


def _edge_pairs(cell: Any, kind: str, nodes: int) -> list[Any]:
    """Normalise a cell to a flat list with two (operation, input) pairs for each node.

    Papers write a cell as that list, as a list of pairs for each node, or as triples.
    """
    if not isinstance(cell, list) or not cell:
        raise InputError(f"{kind} must be a list of {2 * nodes} (operation, input) pairs")
    if all(isinstance(node, list) and all(isinstance(edge, list) for edge in node) for node in cell):
        by_node = cell
    elif all(isinstance(edge, list) and len(edge) == 3 for edge in cell):
        by_node = _group_triples(cell, kind, nodes)
    elif len(cell) % 2:
        raise InputError(f"{kind} must be a list of {2 * nodes} (operation, input) pairs, not of {len(cell)}")
    else:
        by_node = [cell[start : start + 2] for start in range(0, len(cell), 2)]
    if len(by_node) != nodes:
        raise InputError(f"{kind} has {len(by_node)} nodes, and the space has {nodes}, of two inputs each")
    return [edge for node, edges in enumerate(by_node, start=2) for edge in _two_edges(edges, kind, node)]


def _group_triples(triples: list[list[Any]], kind: str, nodes: int) -> list[list[Any]]:
    """Group (operation, node, input) triples into (operation, input) pairs for each node. The first node is 2."""
    valid = range(2, 2 + nodes)
    if invalid := next((triple for triple in triples if triple[1] not in valid), None):
        raise InputError(f"{kind} has {excerpt(tuple(invalid))}, whose node is not one of the space's {list(valid)}")
    return [[[name, source] for name, target, source in triples if target == node] for node in valid]


def _two_edges(edges: list[Any], kind: str, node: int) -> list[Any]:
    """Pad the edges of a node that has a single input to two."""
    if not 1 <= len(edges) <= 2:
        raise InputError(f"node {node} of {kind} has {len(edges) or 'no'} inputs, and the space allows one or two")
    # `none` adds nothing to a node, so this is the same network.
    return edges if len(edges) == 2 else [*edges, ["none", 0]]
