"""`graph_score`: how much a network can learn along the paths from its image to its output.

docs/methods.md gives the formula, and docs/figures.md what each of its terms adds.
"""

from functools import lru_cache
from math import log1p
from typing import NamedTuple

import numpy as np

from archfront.nasgraph.expected import ExpectedGraph
from archfront.nasgraph.probability import channel_groups
from archfront.nasgraph.properties import Values
from archfront.nasgraph.stages import holds_convolution
from archfront.network.layers import Block, Pool, shapes_through
from archfront.network.layout import Genes

NODES_POWER, FAN_IN_POWER, REACH_POWER, DEPTH_POWER = 0.5, 0.25, 0.75, 0.3
SUREST_EDGE = 0.999


class Terms(NamedTuple):
    """An entry for each architecture. All are 0 where no path joins the image to the output."""

    capacity: Values
    """Of the stages that lie on any path."""
    path_capacity: Values
    """Of the mean path."""
    pooling: Values
    """The share of the mean path's stages that only pool."""
    shortest: Values
    """The stages on the shortest path. Here and in `pooling`, an identity is no stage."""


def graph_score(graph: ExpectedGraph, genes: Genes) -> Values:
    capacity, path_capacity, pooling, shortest = score_terms(graph, genes)
    # Rounded, so that two spellings of one graph tie.
    return (np.sqrt(capacity * path_capacity) * np.exp(-pooling) / (1 + shortest) ** DEPTH_POWER).round(9)


def score_terms(graph: ExpectedGraph, genes: Genes) -> Terms:
    passes, capacity, depth, pools = _block_columns(graph)[:, graph.block_ids(genes)]
    steps = [step for step in range(1, len(passes)) if passes[step].any()]
    arriving, leaving, shortest = (np.zeros_like(passes), np.zeros_like(passes), np.where(passes, depth, np.inf))
    arriving[0], shortest[0], leaving[graph.output] = 1, 0, 1
    for step in steps:
        arriving[step] = passes[step] * arriving[graph.parents[step]].sum(axis=0)
        shortest[step] += shortest[graph.parents[step]].min(axis=0)
    for step in reversed(steps):
        leaving[graph.parents[step]] += leaving[step] * passes[step]
    share = arriving * leaving / np.maximum(arriving[graph.output], 1)
    # Accumulating adds in one order, so a value never depends on the batch around it.
    live, on_path, length, pooled = (
        np.add.accumulate(terms)[-1]
        for terms in ((share > 0) * capacity, share * capacity, share * depth, share * pools)
    )
    return Terms(live, on_path, pooled / np.maximum(length, 1), np.nan_to_num(shortest[graph.output], posinf=0))


@lru_cache(maxsize=256)
def _block_columns(graph: ExpectedGraph) -> Values:
    return graph.layout.per_block(lambda block: _summary(graph, block)).T.copy()


def _summary(graph: ExpectedGraph, block: Block) -> tuple[float, float, float, float]:
    """Whether a signal passes the block, its capacity, its depth, and how many of its stages only pool."""
    if not block.op.in_graph or not all(graph.odds[stage].chance for stage in block.stages):
        return 0, 0, 0, 0
    capacity, learned, pools = 0.0, 0, 0
    for stage, shape in block.stages:
        if holds_convolution(stage):
            nodes, fan_in = (shapes_through(stage, shape)[-1].channels, shape.channels / channel_groups(stage, shape))
            # A larger kernel has more chances to make an edge, so this grows with how far the stage sees.
            reach = -log1p(-min(graph.odds[stage, shape].chance, SUREST_EDGE))
            capacity += nodes**NODES_POWER * fan_in**FAN_IN_POWER * reach**REACH_POWER
            learned += 1
        else:
            pools += any(isinstance(layer, Pool) for layer in stage)
    return 1, capacity, learned + pools, pools
