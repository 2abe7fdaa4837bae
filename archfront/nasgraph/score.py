"""`graph_score`: how much a network can learn along the paths from its image to its output.

docs/methods.md gives the formula, and docs/figures.md what each of its terms adds.
"""

from functools import lru_cache
from math import log1p
from typing import NamedTuple

import numpy as np

from archfront.nasgraph.edge_statistics import channel_groups
from archfront.nasgraph.expected import ExpectedGraph
from archfront.nasgraph.properties import Values
from archfront.nasgraph.stages import holds_convolution
from archfront.network.blocks import Block, shapes_through
from archfront.network.layers import Pool
from archfront.network.layout import Genes

NODES_POWER, FAN_IN_POWER, REACH_POWER, DEPTH_POWER = 0.5, 0.25, 0.75, 0.3
MAX_EDGE_PROBABILITY = 0.999


class Terms(NamedTuple):
    """The terms of `graph_score`, each [architectures]. All are 0 where no path joins the image to the output."""

    capacity: Values
    """The total capacity of the stages that lie on any path."""
    path_capacity: Values
    """The capacity along a path, averaged over all paths."""
    pooling: Values
    """The fraction of the mean path's stages that only pool."""
    shortest: Values
    """The number of stages on the shortest path. Here and in `pooling`, identities do not count."""


def graph_score(graph: ExpectedGraph, genes: Genes) -> Values:
    """Return the score of each architecture, [architectures]."""
    capacity, path_capacity, pooling, shortest = score_terms(graph, genes)
    # Rounded, so that two encodings of one graph tie.
    return (np.sqrt(capacity * path_capacity) * np.exp(-pooling) / (1 + shortest) ** DEPTH_POWER).round(9)


def score_terms(graph: ExpectedGraph, genes: Genes) -> Terms:
    """Compute the score's terms by dynamic programming over each architecture's paths."""
    passes, capacity, depth, pools = _block_columns(graph)[:, graph.block_ids(genes)]
    steps = [step for step in range(1, len(passes)) if passes[step].any()]
    # Count the paths from the image to each step, and from each step to the output.
    paths_to, paths_from = np.zeros_like(passes), np.zeros_like(passes)
    shortest = np.where(passes, depth, np.inf)
    paths_to[0], shortest[0], paths_from[graph.output] = 1, 0, 1
    for step in steps:
        paths_to[step] = passes[step] * paths_to[graph.parents[step]].sum(axis=0)
        shortest[step] += shortest[graph.parents[step]].min(axis=0)
    for step in reversed(steps):
        paths_from[graph.parents[step]] += paths_from[step] * passes[step]
    share = paths_to * paths_from / np.maximum(paths_to[graph.output], 1)
    # Accumulating adds in one order, so a value never depends on the batch around it.
    live, on_path, length, pooled = (
        np.add.accumulate(terms)[-1]
        for terms in ((share > 0) * capacity, share * capacity, share * depth, share * pools)
    )
    return Terms(live, on_path, pooled / np.maximum(length, 1), np.nan_to_num(shortest[graph.output], posinf=0))


@lru_cache(maxsize=256)
def _block_columns(graph: ExpectedGraph) -> Values:
    return graph.layout.per_block(lambda block: _block_row(graph, block)).T.copy()


def _block_row(graph: ExpectedGraph, block: Block) -> tuple[float, float, float, float]:
    """Return 1 if a signal passes the block, its capacity, its depth, and its number of pooling-only stages."""
    if not block.op.in_graph or not all(graph.edge_statistics[stage].probability for stage in block.stages):
        return 0, 0, 0, 0
    capacity, learned, pools = 0.0, 0, 0
    for stage, shape in block.stages:
        if holds_convolution(stage):
            nodes = shapes_through(stage, shape)[-1].channels
            fan_in = shape.channels / channel_groups(stage, shape)
            # A larger kernel makes an edge more likely, so this grows with the receptive field.
            reach = -log1p(-min(graph.edge_statistics[stage, shape].probability, MAX_EDGE_PROBABILITY))
            capacity += nodes**NODES_POWER * fan_in**FAN_IN_POWER * reach**REACH_POWER
            learned += 1
        elif any(isinstance(layer, Pool) for layer in stage):
            pools += 1
    return 1, capacity, learned + pools, pools
