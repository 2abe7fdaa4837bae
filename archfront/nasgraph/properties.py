"""NASGraph's four graph properties, computed from four sums over a graph's nodes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


class Totals(NamedTuple):
    """Sums over the nodes of one graph, or arrays of them with an entry for each graph of a batch."""

    nodes: Values
    """The number of nodes that have at least one edge."""
    edges: Values
    degree_products: Values
    """The sum of in-degree × out-degree."""
    squared_degrees: Values
    """The sum of squared degrees."""


def _ratio(numerator: Values, denominator: Values) -> Values:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator, dtype=float), where=denominator > 0)


PROPERTIES: dict[str, Callable[[Totals], Values]] = {
    "avg_deg": lambda graph: _ratio(2 * graph.edges, graph.nodes),
    "density": lambda graph: _ratio(graph.edges, graph.nodes * (graph.nodes - 1)),
    "resilience": lambda graph: _ratio(graph.degree_products, graph.edges),
    "wedge": lambda graph: graph.squared_degrees / 2 - graph.edges,
}
