"""The operators of a network in int8. They follow from its architecture alone, so what is timed is what is shipped."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from archfront.deploy.backends.graph import RELU, UNIT, Graph, Grid, Node, merged, with_convolutions

# With weights of all 8 bits, sums over channels saturate on x86 processors without VNNI.
LARGEST_WEIGHT, LARGEST_DEPTHWISE_WEIGHT = 63, 127
LARGEST_BIAS = 2**30
NOMINAL_RANGE = 6.0
STEM = 1
SIGMOID_GRID = Grid(1 / 256, -128)
"""LiteRT allows no other."""

Ends = tuple[float, float]


def integer_form(graph: Graph) -> Graph:
    """Still in float, and the same function but for its deviations.

    - A hard sigmoid becomes a clamp of the convolution before it.
    - A hard swish is taken apart into a gate and a product, so that each channel can have a scale of its own: those
      of a MobileNetV3 differ a thousandfold. In LiteRT that is also quicker. A stem's SiLU is parted likewise.
    - Squares do not fit in 8 bits, so a standard deviation gives way to the mean excess over the mean.
    """
    graph = with_convolutions(graph)
    gates = {place: _gate(graph[node.inputs[0]]) for place, node in enumerate(graph) if node.kind == "h_sigmoid"}
    formed: Graph = []
    places: list[int] = []
    for node in merged(graph, gates):
        inputs = tuple(places[source] for source in node.inputs)
        if node.kind == "h_swish":
            formed.append(_gate(_copy(node, inputs)))
            node, inputs = replace(node, kind="mul"), (*inputs, len(formed) - 1)
        elif node.kind == "sigmoid" and inputs == (STEM,):
            formed.append(_copy(node, inputs))
            inputs = (len(formed) - 1,)
        elif node.kind == "deviation":
            formed.append(Node("sub", inputs, formed[inputs[0]].shape, clamp=RELU))
            node, inputs = replace(node, kind="mean"), (len(formed) - 1,)
        places.append(len(formed))
        formed.append(replace(node, inputs=inputs))
    return formed


def _gate(convolution: Node) -> Node:
    return replace(convolution, weight=convolution.weight / 6, bias=convolution.bias / 6 + 0.5, clamp=UNIT)


def _copy(node: Node, inputs: tuple[int, ...]) -> Node:
    ones = np.ones(node.shape.channels, dtype=np.float32)
    return Node("conv", inputs, node.shape, weight=ones.reshape(-1, 1, 1, 1), bias=0 * ones, groups=len(ones))


def nominally_quantised(graph: Graph) -> Graph:
    """With the ranges that random weights give, for files that are only timed. It needs neither images nor torch."""
    # OpenVINO stores equal tensors once, so untrained biases must differ for a file to have its real size.
    rng, graph = np.random.default_rng(0), integer_form(graph)
    graph = [
        node if node.weight is None else replace(node, bias=node.bias + rng.random(len(node.bias), "f") / 1000)
        for node in graph
    ]
    ends = [(max(node.clamp[0], -NOMINAL_RANGE), min(node.clamp[1], NOMINAL_RANGE)) for node in graph]
    graph = with_grids(graph, ends)
    return [node if node.weight is None else with_int8_weight(node, graph[node.inputs[0]].grid) for node in graph]


def with_grids(graph: Graph, ends: list[Ends]) -> Graph:
    """Pooling and joining only move integers, so their inputs and their output share the widest of their grids."""
    ties = [(place, *node.inputs) for place, node in enumerate(graph) if node.kind in ("concat", "avg", "max")]
    groups, bounds = tied_groups(len(graph), ties), np.array(ends)
    grids = {group: grid_over(*_widest(bounds[groups == group])) for group in set(groups.tolist())}
    return [
        replace(node, grid=SIGMOID_GRID if node.kind == "sigmoid" else grids[group])
        for node, group in zip(graph, groups.tolist(), strict=True)
    ]


def _widest(bounds: NDArray[np.float64]) -> Ends:
    return bounds[:, 0].min(), bounds[:, 1].max()


def tied_groups(count: int, ties: list[tuple[int, ...]]) -> NDArray[np.intp]:
    """For each place a number, which is equal for places that a chain of ties joins."""
    groups = np.arange(count)
    for tie in ties:
        groups[np.isin(groups, groups[list(tie)])] = groups[tie[0]]
    return groups


def grid_over(low: float, high: float) -> Grid:
    """Zero is one of its values, since padding needs it."""
    low, high = min(float(low), 0), max(float(high), 0)
    scale = float(np.float32(max(high - low, 1e-3) / 255))
    return Grid(scale, round(-128 - low / scale))


def with_int8_weight(node: Node, entering: Grid) -> Node:
    largest = LARGEST_DEPTHWISE_WEIGHT if node.is_depthwise else LARGEST_WEIGHT
    needed = np.abs(node.weight).max(axis=(1, 2, 3)) / largest
    # A channel that is all but dead must still hold its bias in 32 bits, and be rescaled by a factor that kernels take.
    least = (np.abs(node.bias) + 1024 * node.grid.scale) / (entering.scale * LARGEST_BIAS)
    scales = np.maximum(needed, least).astype(np.float32)
    if node.is_swish_gate:
        scales[:] = scales.max()
    return replace(node, weight=np.rint(node.weight / scales[:, None, None, None]).astype(np.int8), scales=scales)
