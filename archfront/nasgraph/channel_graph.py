"""A graph with a node for each channel, built one stage at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.nasgraph.properties import PROPERTIES, Totals, Values


class Group(NamedTuple):
    """The nodes of one stage."""

    name: str
    first: int
    channels: int


class ChannelGraph:
    def __init__(self, image_channels: int = 3) -> None:
        self.groups = [Group("image", 0, image_channels)]
        self.links: dict[tuple[int, int], NDArray[np.bool_]] = {}
        """The adjacency of two groups' channels, by the groups' numbers."""

    def add(self, name: str, adjacency: NDArray[np.bool_], parents: list[tuple[int, int]]) -> int:
        """Add a stage, wire each parent group to it at that parent's offset, and return the stage's group."""
        number, last = len(self.groups), self.groups[-1]
        self.groups.append(Group(name, last.first + last.channels, adjacency.shape[1]))
        for parent, offset in parents:
            rows = adjacency[offset : offset + self.groups[parent].channels]
            self.links[parent, number] = rows | self.links.get((parent, number), False)
        return number

    def degrees(self) -> tuple[list[Values], list[Values]]:
        """The in-degrees of each group's nodes, and their out-degrees."""
        incoming, outgoing = ([np.zeros(group.channels) for group in self.groups] for _ in range(2))
        for (source, target), adjacency in self.links.items():
            outgoing[source] += adjacency.sum(axis=1)
            incoming[target] += adjacency.sum(axis=0)
        return incoming, outgoing

    def totals(self) -> Totals:
        into, out_of = map(np.concatenate, self.degrees())
        return Totals(*np.array([((into + out_of) > 0).sum(), into.sum(), into @ out_of, ((into + out_of) ** 2).sum()]))

    def properties(self) -> dict[str, float]:
        totals = self.totals()
        counts = {"nodes": int(totals.nodes), "edges": int(totals.edges)}
        return counts | {name: float(compute(totals)) for name, compute in PROPERTIES.items()}
