"""The ways in which papers write the edges of a DARTS cell."""

from typing import Any

from archfront.common.errors import InputError, excerpt


def edge_pairs(cell: Any, kind: str, nodes: int) -> list[Any]:
    """Two (operation, input) pairs a node: from those, from a list for each node, or from triples."""
    if not isinstance(cell, list) or not cell:
        raise InputError(f"{kind} must be a list of {2 * nodes} (operation, input) pairs")
    if all(isinstance(node, list) and all(isinstance(edge, list) for edge in node) for node in cell):
        by_node = cell
    elif all(isinstance(edge, list) and len(edge) == 3 for edge in cell):
        by_node = _grouped_triples(cell, kind, nodes)
    elif len(cell) % 2:
        raise InputError(f"{kind} must be a list of {2 * nodes} (operation, input) pairs, not of {len(cell)}")
    else:
        by_node = [cell[start : start + 2] for start in range(0, len(cell), 2)]
    if len(by_node) != nodes:
        raise InputError(f"{kind} has {len(by_node)} nodes, and the space has {nodes}, of two inputs each")
    return [edge for node, edges in enumerate(by_node, start=2) for edge in _two_edges(edges, kind, node)]


def _grouped_triples(triples: list[list[Any]], kind: str, nodes: int) -> list[list[Any]]:
    """Each is (operation, node, input), and the first node is 2."""
    legal = range(2, 2 + nodes)
    if stray := next((triple for triple in triples if triple[1] not in legal), None):
        raise InputError(f"{kind} has {excerpt(tuple(stray))}, whose node is not one of the space's {list(legal)}")
    return [[[name, source] for name, target, source in triples if target == node] for node in legal]


def _two_edges(edges: list[Any], kind: str, node: int) -> list[Any]:
    if not 1 <= len(edges) <= 2:
        raise InputError(f"node {node} of {kind} has {len(edges) or 'no'} inputs, and the space allows one or two")
    # `none` adds nothing to a node, so this is the same network.
    return edges if len(edges) == 2 else [*edges, ["none", 0]]
