"""The expected graph of a whole batch of architectures, from the odds of each stage's edges.

Stages have weights of their own, so a node's in-degree and its edges to each consumer are independent.
Their means and variances add, and give every sum that the graph's properties need.
"""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from archfront.nasgraph.probability import channel_groups, edge_odds
from archfront.nasgraph.properties import Totals, Values
from archfront.network.layers import Block, shapes_through
from archfront.network.layout import Genes, Layout

# Stands in for log(0), which a matrix product would turn into NaN.
LOG_NEVER = -50.0


class Degree(NamedTuple):
    """Of the edges on one side of a node."""

    mean: Values
    variance: Values
    log_none: Values
    """Log of the chance that there is no edge."""


class StageDegrees(NamedTuple):
    channels: int
    of_input: Degree
    of_output: Degree


class ExpectedGraph:
    """Its arrays are [steps, architectures], over the image and the steps that hold a block."""

    def __init__(self, layout: Layout, threshold: float) -> None:
        self.layout = layout
        in_graph = [block for block in layout.blocks if block.op.in_graph]
        self.odds = edge_odds((stage for block in in_graph for stage in block.stages), threshold)
        self.columns = layout.per_block(self._summary).T.copy()
        self.steps = [number for number, step in enumerate(layout.steps) if step.kind in ("image", "block")]
        sources = [layout.steps[number].inputs[0] if number else 0 for number in self.steps]
        self.channels = np.array([[layout.channels(number)] for number in self.steps], dtype=float)
        self.input_channels = np.array([[layout.channels(source)] for source in sources], dtype=float)
        place = {number: index for index, number in enumerate(self.steps)}
        self.parents = [[], *([place[parent] for parent, _ in layout.parents(source)] for source in sources[1:])]
        self.output = max(
            place[number]
            for number in self.steps
            if any(block and block.op.in_graph for block in layout.steps[number].options)
        )
        wires = np.array([(parent, step) for step, parents in enumerate(self.parents) for parent in parents])
        # Sparse products add in a fixed order, so a value never depends on the batch around it.
        self.over_consumers = csr_array((np.ones(len(wires)), wires.T), shape=(len(self.steps),) * 2)
        self.over_parents = self.over_consumers.T.tocsr()

    def block_ids(self, genes: Genes) -> NDArray[np.intp]:
        return self.layout.block_ids(genes).T[self.steps]

    def totals(self, genes: Genes) -> Values:
        """[architectures, fields of Totals]"""
        present, *columns = self.columns[:, self.block_ids(genes)]
        to_input, to_output, inner = columns[0:3], Degree(*columns[3:6]), columns[6:10]
        present[0] = 1
        channels = present * self.channels
        # Summed parents share the consumer's edges, so they multiply a node's in-degree. Inside a block
        # of several stages that concerns the first stage's nodes, and otherwise the block's own.
        copies = (self.over_parents @ channels) / self.input_channels
        first_channels, first_in, first_out = columns[10], Degree(*columns[11:14]), Degree(*columns[14:17])
        into = _copied(to_output, np.where(first_channels > 0, 1, copies))
        out_of = Degree(*(self.over_consumers @ column for column in to_input))
        first = _node_totals(first_channels, _copied(first_in, copies), first_out)
        return np.column_stack(
            [
                np.add.accumulate(sum(parts))[-1]
                for parts in zip(_node_totals(channels, into, out_of), first, inner, strict=True)
            ]
        )

    def stage_degrees(self, block: Block) -> list[StageDegrees]:
        degrees = []
        for stage, shape in block.stages:
            (chance, *dispersions), groups = self.odds[stage, shape], channel_groups(stage, shape)
            channels = shapes_through(stage, shape)[-1].channels
            one_pair = np.array([chance, chance * (1 - chance), np.log1p(-chance) if chance < 1 else LOG_NEVER])
            sides = (
                Degree(*one_pair * reach / groups * [1, dispersion, 1])
                for reach, dispersion in zip((channels, shape.channels), dispersions, strict=True)
            )
            degrees.append(StageDegrees(channels, *sides))
        return degrees

    def _summary(self, block: Block) -> list[float]:
        if not block.op.in_graph:
            return [0.0] * 18
        stages = self.stage_degrees(block)
        inner = [(stage.channels, stage.of_output, following.of_input) for stage, following in pairwise(stages)]
        later = sum((np.array(_node_totals(*nodes)) for nodes in inner[1:]), start=np.zeros(4))
        first = np.hstack(inner[0]) if inner else np.zeros(7)
        return np.hstack([1, stages[0].of_input, stages[-1].of_output, later, first]).tolist()


def _copied(degree: Degree, copies: Values) -> Degree:
    return Degree(degree.mean * copies, degree.variance * copies**2, degree.log_none)


def _node_totals(count: Values | int, into: Degree, out_of: Degree) -> Totals:
    return Totals(
        nodes=count * -np.expm1(into.log_none + out_of.log_none),
        edges=count * into.mean,
        through=count * into.mean * out_of.mean,
        squares=count * (into.variance + out_of.variance + (into.mean + out_of.mean) ** 2),
    )


@lru_cache(maxsize=256)
def expected_graph(layout: Layout, threshold: float = 0) -> ExpectedGraph:
    return ExpectedGraph(layout, threshold)
