"""A graph with a node for each channel, built one stage at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.nasgraph.properties import PROPERTIES, Totals, Values


class Group(NamedTuple):
    """The nodes of one stage: `channels` consecutive node ids, starting at `first`."""

    name: str
    first: int
    channels: int


class ChannelGraph:
    """A directed graph of channels, stored as one adjacency matrix for each pair of connected stages."""

    def __init__(self, image_channels: int = 3) -> None:
        self.groups = [Group("image", 0, image_channels)]
        self.links: dict[tuple[int, int], NDArray[np.bool_]] = {}
        """The adjacency matrix between two groups' channels, keyed by the (source, target) indexes of the groups."""

    def add(self, name: str, adjacency: NDArray[np.bool_], parents: list[tuple[int, int]]) -> int:
        """Add a stage, and return its group's index.

        `adjacency` is [input channels, output channels]. Each parent is a group and its offset among the input
        channels.
        """
        number, last = len(self.groups), self.groups[-1]
        self.groups.append(Group(name, last.first + last.channels, adjacency.shape[1]))
        for parent, offset in parents:
            rows = adjacency[offset : offset + self.groups[parent].channels]
            self.links[parent, number] = rows | self.links.get((parent, number), False)
        return number

    def degrees(self) -> tuple[list[Values], list[Values]]:
        """Return the in-degrees of each group's nodes, and their out-degrees."""
        incoming, outgoing = ([np.zeros(group.channels) for group in self.groups] for _ in range(2))
        for (source, target), adjacency in self.links.items():
            outgoing[source] += adjacency.sum(axis=1)
            incoming[target] += adjacency.sum(axis=0)
        return incoming, outgoing

    def totals(self) -> Totals:
        """Return the counts from which the graph measures are computed."""
        in_degree, out_degree = map(np.concatenate, self.degrees())
        degree = in_degree + out_degree
        return Totals(*np.array([(degree > 0).sum(), in_degree.sum(), in_degree @ out_degree, (degree**2).sum()]))

    def properties(self) -> dict[str, float]:
        """Return the counts of nodes and edges, and each of the paper's properties, by name."""
        totals = self.totals()
        counts = {"nodes": int(totals.nodes), "edges": int(totals.edges)}
        return counts | {name: float(compute(totals)) for name, compute in PROPERTIES.items()}
