"""The expected graph of a whole batch of architectures, from each stage's edge probability."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.nasgraph.probability import channel_groups, edge_probabilities
from archfront.spaces.layers import Block, shapes_through
from archfront.spaces.layout import Genes, Layout

# Stands in for log(0), which a matrix product would turn into NaN.
LOG_NEVER = -50.0


class StageOdds(NamedTuple):
    channels: int
    fan_out: float
    """Expected edges from one input channel."""
    log_no_edge_out: float
    """Log of the chance that one input channel gets no edge."""
    log_no_edge_in: float
    """Log of the chance that one output channel gets no edge."""


class ExpectedGraph:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        in_graph = [block for block in layout.blocks if block.op.in_graph]
        self.probabilities = edge_probabilities(stage for block in in_graph for stage in block.stages)
        self.columns = layout.per_block(self._summary).T.copy()
        self.steps = [number for number, step in enumerate(layout.steps) if step.kind in ("image", "block")]
        self.channels = np.array([layout.channels(number) for number in self.steps], dtype=float)
        place = {number: index for index, number in enumerate(self.steps)}
        # wires[parent, consumer] counts the times that the one feeds the other.
        self.wires = np.zeros((len(self.steps),) * 2)
        for number in self.steps[1:]:
            for parent, _ in layout.parents(layout.steps[number].inputs[0]):
                self.wires[place[parent], place[number]] += 1

    def size(self, genes: Genes) -> NDArray[np.float64]:
        """[architectures, 2]: the expected nodes and edges."""
        ids = self.layout.block_ids(genes)[:, self.steps]
        present, fan_out, log_no_edge_out, log_no_edge_in, inner_nodes, inner_edges = self.columns[:, ids]
        present[:, 0] = 1
        channels = present * self.channels
        edges = fan_out * (channels @ self.wires) + inner_edges
        nodes = channels * -np.expm1(log_no_edge_in + log_no_edge_out @ self.wires.T) + inner_nodes
        return np.column_stack([nodes.sum(axis=1), edges.sum(axis=1)])

    def _summary(self, block: Block) -> tuple[float, ...]:
        if not block.op.in_graph:
            return (0,) * 6
        stages = self._odds(block)
        inner = list(zip(stages, stages[1:], strict=False))
        nodes = sum(a.channels * -np.expm1(a.log_no_edge_in + b.log_no_edge_out) for a, b in inner)
        edges = sum(a.channels * b.fan_out for a, b in inner)
        return 1, stages[0].fan_out, stages[0].log_no_edge_out, stages[-1].log_no_edge_in, nodes, edges

    def _odds(self, block: Block) -> list[StageOdds]:
        odds = []
        for stage, shape in block.stages:
            chance, groups = self.probabilities[stage, shape], channel_groups(stage, shape)
            channels = shapes_through(stage, shape)[-1].channels
            log_miss = np.log1p(-chance) if chance < 1 else LOG_NEVER
            reach_out, reach_in = channels / groups, shape.channels / groups
            odds.append(StageOdds(channels, chance * reach_out, log_miss * reach_out, log_miss * reach_in))
        return odds


@cache
def expected_graph(layout: Layout) -> ExpectedGraph:
    return ExpectedGraph(layout)


def expected_size(layout: Layout, genes: Genes) -> NDArray[np.float64]:
    return expected_graph(layout).size(genes)


def expected_avg_deg(layout: Layout, genes: Genes) -> NDArray[np.float64]:
    nodes, edges = expected_size(layout, genes).T
    return np.divide(2 * edges, nodes, out=np.zeros_like(edges), where=nodes > 0)
