"""The expected graph properties of a batch of architectures, from each stage's edge probability.

Stages have independent weights, so a node's in-degree and its edges to each consumer are independent. Their means and
variances add, and give every sum that the graph's properties need.
"""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from archfront.nasgraph.edge_statistics import channel_groups, edge_statistics
from archfront.nasgraph.properties import Totals, Values
from archfront.network.blocks import Block, shapes_through
from archfront.network.layout import Genes, Layout

# Stands in for log(0), which a matrix product would turn into NaN.
LOG_ZERO = -50.0


class Degree(NamedTuple):
    """The distribution of a node's in-degree or out-degree."""

    mean: Values
    variance: Values
    log_p_isolated: Values
    """The log probability that the degree is 0."""


class StageDegrees(NamedTuple):
    """A stage's number of output channels, and the degree that it gives each of its inputs and its outputs."""

    channels: int
    inputs: Degree
    outputs: Degree


class ExpectedGraph:
    """The expectation of a layout's channel graph over random weights.

    Its arrays are [steps, architectures], where the steps are the image and those that hold a block.
    """

    def __init__(self, layout: Layout, threshold: float) -> None:
        self.layout = layout
        in_graph = [block for block in layout.blocks if block.op.in_graph]
        self.edge_statistics = edge_statistics((stage for block in in_graph for stage in block.stages), threshold)
        self.columns = layout.per_block(self._block_row).T.copy()
        self.steps = [number for number, step in enumerate(layout.steps) if step.kind in ("image", "block")]
        sources = [layout.steps[number].inputs[0] if number else 0 for number in self.steps]
        self.channels = np.array([[layout.channels(number)] for number in self.steps], dtype=float)
        self.input_channels = np.array([[layout.channels(source)] for source in sources], dtype=float)
        row_of_step = {number: index for index, number in enumerate(self.steps)}
        self.parents = [[], *([row_of_step[parent] for parent, _ in layout.parents(source)] for source in sources[1:])]
        self.output = max(
            row_of_step[number]
            for number in self.steps
            if any(block and block.op.in_graph for block in layout.steps[number].options)
        )
        wires = np.array([(parent, step) for step, parents in enumerate(self.parents) for parent in parents])
        # Sparse products add in a fixed order, so a value never depends on the batch around it.
        self.over_consumers = csr_array((np.ones(len(wires)), wires.T), shape=(len(self.steps),) * 2)
        self.over_parents = self.over_consumers.T.tocsr()

    def block_ids(self, genes: Genes) -> NDArray[np.intp]:
        """Return the index of the block that each architecture has at each step, [steps, architectures]."""
        return self.layout.block_ids(genes).T[self.steps]

    def totals(self, genes: Genes) -> Values:
        """Return the expected `Totals` of each architecture, [architectures, 4]."""
        present, *columns = self.columns[:, self.block_ids(genes)]
        to_input, to_output, inner = columns[0:3], Degree(*columns[3:6]), columns[6:10]
        present[0] = 1
        channels = present * self.channels
        # Summed parents share the consumer's edges, so they multiply a node's in-degree. Inside a block
        # of several stages that concerns the first stage's nodes, and otherwise the block's own.
        copies = (self.over_parents @ channels) / self.input_channels
        first_channels, first_in, first_out = columns[10], Degree(*columns[11:14]), Degree(*columns[14:17])
        incoming = _repeated(to_output, np.where(first_channels > 0, 1, copies))
        outgoing = Degree(*(self.over_consumers @ column for column in to_input))
        first = _node_totals(first_channels, _repeated(first_in, copies), first_out)
        return np.column_stack(
            [
                np.add.accumulate(sum(parts))[-1]
                for parts in zip(_node_totals(channels, incoming, outgoing), first, inner, strict=True)
            ]
        )

    def stage_degrees(self, block: Block) -> list[StageDegrees]:
        """Return the degree distributions of each of a block's stages."""
        degrees = []
        for stage, shape in block.stages:
            probability, *dispersions = self.edge_statistics[stage, shape]
            groups = channel_groups(stage, shape)
            channels = shapes_through(stage, shape)[-1].channels
            log_p_absent = np.log1p(-probability) if probability < 1 else LOG_ZERO
            per_pair = np.array([probability, probability * (1 - probability), log_p_absent])
            sides = (
                Degree(*per_pair * channels_across / groups * [1, dispersion, 1])
                for channels_across, dispersion in zip((channels, shape.channels), dispersions, strict=True)
            )
            degrees.append(StageDegrees(channels, *sides))
        return degrees

    def _block_row(self, block: Block) -> list[float]:
        """Return the 18 numbers from which `totals` works for one block.

        They are: 1 if it is in the graph; the `Degree` of its inputs and of its outputs; the `Totals` of the nodes of
        its inner stages after the first; and the first inner stage's channels, in-degree and out-degree.
        """
        if not block.op.in_graph:
            return [0.0] * 18
        stages = self.stage_degrees(block)
        inner = [(stage.channels, stage.outputs, following.inputs) for stage, following in pairwise(stages)]
        later = sum((np.array(_node_totals(*nodes)) for nodes in inner[1:]), start=np.zeros(4))
        first = np.hstack(inner[0]) if inner else np.zeros(7)
        return np.hstack([1, stages[0].inputs, stages[-1].outputs, later, first]).tolist()


def _repeated(degree: Degree, copies: Values) -> Degree:
    """Return the degree when every edge occurs `copies` times."""
    return Degree(degree.mean * copies, degree.variance * copies**2, degree.log_p_isolated)


def _node_totals(count: Values | int, incoming: Degree, outgoing: Degree) -> Totals:
    """Return the expected totals of `count` nodes with independent in-degree and out-degree."""
    return Totals(
        nodes=count * -np.expm1(incoming.log_p_isolated + outgoing.log_p_isolated),
        edges=count * incoming.mean,
        degree_products=count * incoming.mean * outgoing.mean,
        squared_degrees=count * (incoming.variance + outgoing.variance + (incoming.mean + outgoing.mean) ** 2),
    )


@lru_cache(maxsize=256)
def expected_graph(layout: Layout, threshold: float = 0) -> ExpectedGraph:
    """Return the cached `ExpectedGraph` of a layout."""
    return ExpectedGraph(layout, threshold)
