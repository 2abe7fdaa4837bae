"""NASGraph's Algorithm 1 as the paper gives it: the slow reference that `ExpectedGraph` is tested against."""

import torch

from archfront.nasgraph.channel_graph import ChannelGraph
from archfront.nasgraph.probe import probe
from archfront.network.layout import Genes, Layout


def convert(layout: Layout, genes: Genes, seed: int = 0, threshold: float = 0) -> ChannelGraph:
    """Return the channel graph of one architecture, for one draw of Gaussian weights."""
    generator = torch.Generator().manual_seed(seed)
    graph, group_of = ChannelGraph(), {layout.image: 0}
    for number, block in enumerate(layout.resolve(genes)):
        if not block or not block.op.in_graph:
            continue
        sources = layout.parents(layout.steps[number].inputs[0])
        parents = [(group_of[step], offset) for step, offset in sources if step in group_of]
        for stage, shape in block.stages:
            group_of[number] = graph.add(block.op.name, probe(stage, shape, generator, threshold)[0], parents)
            parents = [(group_of[number], 0)]
    return graph
