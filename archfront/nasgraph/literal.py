"""NASGraph's Algorithm 1 as the paper gives it. It is slow, and it is the definition."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from archfront.nasgraph.probe import probe
from archfront.spaces.layout import Genes, Layout


@dataclass(frozen=True)
class ChannelGraph:
    """Nodes are numbered in the order of `groups`: a name and a number of channels for each stage."""

    groups: list[tuple[str, int]]
    sources: NDArray[np.intp]
    targets: NDArray[np.intp]

    @property
    def edges(self) -> int:
        return len(self.sources)

    @property
    def nodes(self) -> int:
        """The nodes that an edge touches."""
        return int(np.count_nonzero(np.bincount(np.concatenate([self.sources, self.targets]))))

    @property
    def avg_deg(self) -> float:
        return 2 * self.edges / self.nodes if self.edges else 0.0


def convert(layout: Layout, genes: Genes, seed: int = 0) -> ChannelGraph:
    """The graph of one architecture, under one draw of Gaussian weights."""
    generator = torch.Generator().manual_seed(seed)
    groups = [("image", layout.channels(layout.image))]
    first_node, next_node = {layout.image: 0}, groups[0][1]
    sources, targets = [], []
    for number, block in enumerate(layout.resolve(genes)):
        if not block or not block.op.in_graph:
            continue
        parents = [
            (first_node[parent], offset, layout.channels(parent))
            for parent, offset in layout.parents(layout.steps[number].inputs[0])
            if parent in first_node
        ]
        for stage, shape in block.stages:
            adjacency = probe(stage, shape, generator)[0]
            for first, offset, channels in parents:
                rows, columns = np.nonzero(adjacency[offset : offset + channels])
                sources.append(first + rows)
                targets.append(next_node + columns)
            channels = adjacency.shape[1]
            groups.append((block.op.name, channels))
            first_node[number], parents = next_node, [(next_node, 0, channels)]
            next_node += channels
    return ChannelGraph(groups, np.concatenate(sources), np.concatenate(targets))
