"""The paper's four graph properties, from four sums over a graph's nodes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


class Totals(NamedTuple):
    """Of one graph, or arrays with an entry for each of a batch."""

    nodes: Values
    """Those that an edge touches."""
    edges: Values
    through: Values
    """Σ in-degree × out-degree"""
    squares: Values
    """Σ degree²"""


def _ratio(above: Values, below: Values) -> Values:
    return np.divide(above, below, out=np.zeros_like(above, dtype=float), where=below > 0)


PROPERTIES: dict[str, Callable[[Totals], Values]] = {
    "avg_deg": lambda graph: _ratio(2 * graph.edges, graph.nodes),
    "density": lambda graph: _ratio(graph.edges, graph.nodes * (graph.nodes - 1)),
    "resilience": lambda graph: _ratio(graph.through, graph.edges),
    "wedge": lambda graph: graph.squares / 2 - graph.edges,
}
