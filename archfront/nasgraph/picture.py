"""A readable picture of channel graphs. Thousands of nodes would be a blot, so each block is one row."""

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
    """Side by side, under their titles, and shaded on one scale."""
    height = TOP + ROW * max(len(graph.groups) for graph in graphs.values()) + 34
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", width=str(WIDTH * len(graphs)), height=str(height))
    svg.attrib |= {"font-family": "sans-serif", "font-size": "11"}
    _shape(svg, "rect", width="100%", height="100%", fill="white")
    degrees = [[into + out_of for into, out_of in zip(*graph.degrees(), strict=True)] for graph in graphs.values()]
    most = max(1, *(group.max() for own in degrees for group in own))
    for index, (title, graph) in enumerate(graphs.items()):
        _draw(_shape(svg, "g", transform=f"translate({WIDTH * index + 10} 0)"), title, graph, degrees[index], most)
    notes = [
        "A row is a block's channels, darker with degree (up to "
        + readable(most)
        + "), and empty where no edge touches them.",
        "An arc is the edges between two blocks, thicker with their number: blue if dense, grey if channel to channel.",
    ]
    for line, note in enumerate(notes):
        _shape(svg, "text", note, x=10, y=height - 20 + 13 * line, fill=GREY, font_size=9.5)
    return tostring(svg, encoding="unicode")


def _draw(panel: Element, title: str, graph: ChannelGraph, degrees: list[np.ndarray], most: float) -> None:
    figures = [f"{name} {readable(value)}" for name, value in graph.properties().items()]
    _shape(panel, "text", title if len(title) <= 64 else f"{title[:63]}…", y=22, font_size=13, font_weight="bold")
    for line, part in enumerate((figures[:3], figures[3:])):
        _shape(panel, "text", ", ".join(part), y=42 + 15 * line)
    for (source, target), adjacency in graph.links.items():
        if edges := int(adjacency.sum()):
            start, end, bulge = (
                TOP + ROW * source,
                TOP + ROW * target,
                max(-40, SPINE - 14 * (target - source) ** 0.85),
            )
            colour = BLUE if edges > max(adjacency.shape) else GREY
            path = f"M{SPINE} {start}C{bulge:.0f} {start} {bulge:.0f} {end} {SPINE} {end}"
            _shape(
                panel,
                "path",
                d=path,
                fill="none",
                stroke=colour,
                opacity=0.6,
                stroke_width=round(0.4 + log2(edges) / 7, 2),
            )
    widest = max(group.channels for group in graph.groups)
    for row, (group, own) in enumerate(zip(graph.groups, degrees, strict=True)):
        length, top = 150 * (group.channels / widest) ** 0.5, TOP + ROW * row - 5
        cells = np.array_split(own, min(MAX_CELLS, group.channels))
        for place, cell in enumerate(cells):
            if cell.any():
                step, shade = length / len(cells), round(0.15 + 0.85 * (cell.mean() / most) ** 0.5, 2)
                _shape(
                    panel,
                    "rect",
                    x=round(SPINE + place * step, 1),
                    y=top,
                    width=round(step, 2),
                    height=10,
                    fill=BLUE,
                    opacity=shade,
                )
        _shape(
            panel, "rect", x=SPINE, y=top, width=round(length, 1), height=10, fill="none", stroke=GREY, stroke_width=0.5
        )
        _shape(panel, "text", f"{group.name[-30:]} ({group.channels})", x=round(SPINE + length + 6), y=top + 9)


def _shape(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    element = SubElement(parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()})
    element.text = text
    return element
