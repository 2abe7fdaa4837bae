"""Export a channel graph to GraphML or networkx."""

from pathlib import Path
from xml.sax.saxutils import escape

import networkx
import numpy as np

from archfront.common.files import replacing
from archfront.nasgraph.channel_graph import ChannelGraph

_HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="b" for="node" attr.name="block" attr.type="int"/>
<key id="o" for="node" attr.name="operation" attr.type="string"/>
<key id="c" for="node" attr.name="channel" attr.type="int"/>
<graph edgedefault="directed">
"""


def write_graphml(path: Path, graph: ChannelGraph) -> None:
    """Write the graph as GraphML. It is streamed directly, since networkx needs gigabytes for a ResNet's edges."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write(_HEAD)
        for number, (group, in_degree, out_degree) in enumerate(zip(graph.groups, *graph.degrees(), strict=True)):
            attributes = f'<data key="b">{number}</data><data key="o">{escape(group.name)}</data>'
            for channel in np.flatnonzero(in_degree + out_degree).tolist():
                file.write(f'<node id="{group.first + channel}">{attributes}<data key="c">{channel}</data></node>\n')
        for (source, target), adjacency in graph.links.items():
            first = graph.groups[target].first
            ends = np.array([f'{node}"/>\n' for node in range(first, first + adjacency.shape[1])], dtype=object)
            for node, row in enumerate(adjacency, start=graph.groups[source].first):
                file.write(f'<edge source="{node}" target="'.join(["", *ends[row]]))
        file.write("</graph>\n</graphml>\n")


def as_networkx(graph: ChannelGraph) -> networkx.DiGraph:
    """Return the graph in networkx, without its isolated nodes."""
    converted = networkx.DiGraph()
    for number, (group, in_degree, out_degree) in enumerate(zip(graph.groups, *graph.degrees(), strict=True)):
        for channel in np.flatnonzero(in_degree + out_degree).tolist():
            converted.add_node(group.first + channel, block=number, operation=group.name, channel=channel)
    for ends, adjacency in graph.links.items():
        offsets = np.array([graph.groups[end].first for end in ends])
        converted.add_edges_from((np.argwhere(adjacency) + offsets).tolist())
    return converted
