"""Draw channel graphs as SVG. Thousands of separate nodes would be unreadable, so each block is one row."""

from collections.abc import Mapping
from math import log2
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from archfront.common.amounts import readable
from archfront.nasgraph.channel_graph import ChannelGraph

WIDTH, ROW, TOP, SPINE = 560, 15, 84, 170
MAX_CELLS = 64
BLUE, GREY = "#2463b0", "#7a8491"


def graphs_svg(graphs: Mapping[str, ChannelGraph]) -> str:
    """Return an SVG of the graphs side by side, each under its title and all shaded on one scale."""
    height = TOP + ROW * max(len(graph.groups) for graph in graphs.values()) + 34
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", width=str(WIDTH * len(graphs)), height=str(height))
    svg.attrib |= {"font-family": "sans-serif", "font-size": "11"}
    _add(svg, "rect", width="100%", height="100%", fill="white")
    degrees = [list(map(np.add, *graph.degrees())) for graph in graphs.values()]
    max_degree = max(1, *(group.max() for groups in degrees for group in groups))
    for index, (title, graph) in enumerate(graphs.items()):
        panel = _add(svg, "g", transform=f"translate({WIDTH * index + 10} 0)")
        _draw_heading(panel, title, graph)
        _draw_arcs(panel, graph)
        _draw_rows(panel, graph, degrees[index], max_degree)
    notes = [
        f"A row is a block's channels, darker with degree (up to {readable(max_degree)}), "
        "and empty where no edge touches them.",
        "An arc is the edges between two blocks, thicker with their number: blue if dense, grey if channel to channel.",
    ]
    for line, note in enumerate(notes):
        _add(svg, "text", note, x=10, y=height - 20 + 13 * line, fill=GREY, font_size=9.5)
    return tostring(svg, encoding="unicode")


def _draw_heading(panel: Element, title: str, graph: ChannelGraph) -> None:
    properties = [f"{name} {readable(value)}" for name, value in graph.properties().items()]
    _add(panel, "text", title if len(title) <= 64 else f"{title[:63]}…", y=22, font_size=13, font_weight="bold")
    for line, part in enumerate((properties[:3], properties[3:])):
        _add(panel, "text", ", ".join(part), y=42 + 15 * line)


def _draw_arcs(panel: Element, graph: ChannelGraph) -> None:
    for (source, target), adjacency in graph.links.items():
        if edges := int(adjacency.sum()):
            start, end = TOP + ROW * source, TOP + ROW * target
            bulge = max(-40, SPINE - 14 * (target - source) ** 0.85)
            path = f"M{SPINE} {start}C{bulge:.0f} {start} {bulge:.0f} {end} {SPINE} {end}"
            colour = BLUE if edges > max(adjacency.shape) else GREY
            width = round(0.4 + log2(edges) / 7, 2)
            _add(panel, "path", d=path, fill="none", stroke=colour, opacity=0.6, stroke_width=width)


def _draw_rows(panel: Element, graph: ChannelGraph, degrees: list[np.ndarray], max_degree: float) -> None:
    widest = max(group.channels for group in graph.groups)
    for row, (group, group_degrees) in enumerate(zip(graph.groups, degrees, strict=True)):
        length, top = 150 * (group.channels / widest) ** 0.5, TOP + ROW * row - 5
        cells = np.array_split(group_degrees, min(MAX_CELLS, group.channels))
        step = length / len(cells)
        for index, cell in enumerate(cells):
            if cell.any():
                left = round(SPINE + index * step, 1)
                shade = round(0.15 + 0.85 * (cell.mean() / max_degree) ** 0.5, 2)
                _add(panel, "rect", x=left, y=top, width=round(step, 2), height=10, fill=BLUE, opacity=shade)
        _add(
            panel, "rect", x=SPINE, y=top, width=round(length, 1), height=10, fill="none", stroke=GREY, stroke_width=0.5
        )
        _add(panel, "text", f"{group.name[-30:]} ({group.channels})", x=round(SPINE + length + 6), y=top + 9)


def _add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    element = SubElement(parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()})
    element.text = text
    return element
