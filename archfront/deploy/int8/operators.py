"""The operators and quantisation parameters of an int8 graph.

The operators depend only on the architecture, so a file that is timed has the same ones as the file that is shipped.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.deploy.graph import RELU, UNIT, Graph, Node, QuantParams, merge_into_inputs, with_convolutions

# With weights of all 8 bits, sums over channels saturate on x86 processors without VNNI.
MAX_WEIGHT, MAX_DEPTHWISE_WEIGHT = 63, 127
MAX_BIAS = 2**30
NOMINAL_RANGE = 6.0
STEM = 1
"""The index of a graph's first convolution."""
SIGMOID_PARAMS = QuantParams(1 / 256, -128)
"""The only quantisation that LiteRT allows for a sigmoid's output."""

Range = tuple[float, float]


def with_int8_operators(graph: Graph) -> Graph:
    """Rewrite a float graph with operators that quantise well. Only standard deviations change in value.

    - A hard sigmoid becomes a clamp of the convolution before it.
    - A hard swish is split into a gate and a product, so that each channel can have a scale of its own: those of a
      MobileNetV3 differ a thousandfold. In LiteRT that is also faster. A stem's SiLU is split likewise.
    - Squares do not fit in 8 bits, so a standard deviation is replaced by the mean excess over the mean.
    """
    graph = with_convolutions(graph)
    gates = {
        index: _with_hard_sigmoid(graph[node.inputs[0]]) for index, node in enumerate(graph) if node.kind == "h_sigmoid"
    }
    rewritten: Graph = []
    indexes: list[int] = []
    for node in merge_into_inputs(graph, gates):
        inputs = tuple(indexes[source] for source in node.inputs)
        if node.kind == "h_swish":
            rewritten.append(_with_hard_sigmoid(_identity_convolution(node, inputs)))
            node, inputs = replace(node, kind="mul"), (*inputs, len(rewritten) - 1)
        elif node.kind == "sigmoid" and inputs == (STEM,):
            rewritten.append(_identity_convolution(node, inputs))
            inputs = (len(rewritten) - 1,)
        elif node.kind == "deviation":
            rewritten.append(Node("sub", inputs, rewritten[inputs[0]].shape, clamp=RELU))
            node, inputs = replace(node, kind="mean"), (len(rewritten) - 1,)
        indexes.append(len(rewritten))
        rewritten.append(replace(node, inputs=inputs))
    return rewritten


def _with_hard_sigmoid(convolution: Node) -> Node:
    return replace(convolution, weight=convolution.weight / 6, bias=convolution.bias / 6 + 0.5, clamp=UNIT)


def _identity_convolution(node: Node, inputs: tuple[int, ...]) -> Node:
    ones = np.ones(node.shape.channels, dtype=np.float32)
    return Node("conv", inputs, node.shape, weight=ones.reshape(-1, 1, 1, 1), bias=0 * ones, groups=len(ones))


def nominally_quantised(graph: Graph) -> Graph:
    """Quantise with fixed ranges that suit random weights, for timing only. It needs neither images nor torch."""
    # OpenVINO stores equal tensors once, so untrained biases must differ for a file to have its real size.
    rng, graph = np.random.default_rng(0), with_int8_operators(graph)
    graph = [
        node if node.weight is None else replace(node, bias=node.bias + rng.random(len(node.bias), "f") / 1000)
        for node in graph
    ]
    ranges = [(max(node.clamp[0], -NOMINAL_RANGE), min(node.clamp[1], NOMINAL_RANGE)) for node in graph]
    graph = with_quant_params(graph, ranges)
    return [node if node.weight is None else with_int8_weight(node, graph[node.inputs[0]].quant) for node in graph]


def with_quant_params(graph: Graph, ranges: list[Range]) -> Graph:
    """Give each node the quantisation for its range.

    Pooling and concatenation do not rescale, so their inputs and output share the widest of their ranges.
    """
    ties = [(index, *node.inputs) for index, node in enumerate(graph) if node.kind in ("concat", "avg", "max")]
    groups, bounds = connected_groups(len(graph), ties), np.array(ranges)
    quants = {group: quant_params_for(*_widest(bounds[groups == group])) for group in set(groups.tolist())}
    return [
        replace(node, quant=SIGMOID_PARAMS if node.kind == "sigmoid" else quants[group])
        for node, group in zip(graph, groups.tolist(), strict=True)
    ]


def _widest(bounds: NDArray[np.float64]) -> Range:
    return bounds[:, 0].min(), bounds[:, 1].max()


def connected_groups(count: int, ties: list[tuple[int, ...]]) -> NDArray[np.intp]:
    """Label the indexes below `count`, so that those linked by a chain of `ties` have the same label."""
    groups = np.arange(count)
    for tie in ties:
        groups[np.isin(groups, groups[list(tie)])] = groups[tie[0]]
    return groups


def quant_params_for(low: float, high: float) -> QuantParams:
    """Return the quantisation of a range, widened to represent zero exactly, which padding needs."""
    if not np.isfinite([low, high]).all():
        raise InputError("the network's activations are not finite numbers, so it cannot be quantised")
    low, high = min(float(low), 0), max(float(high), 0)
    scale = float(np.float32(max(high - low, 1e-3) / 255))
    return QuantParams(scale, round(-128 - low / scale))


def with_int8_weight(node: Node, input_quant: QuantParams) -> Node:
    """Quantise a node's weight symmetrically, with a scale for each output channel."""
    largest = MAX_DEPTHWISE_WEIGHT if node.is_depthwise else MAX_WEIGHT
    needed = np.abs(node.weight).max(axis=(1, 2, 3)) / largest
    # A channel that is almost dead must still hold its bias in 32 bits, and be rescaled by a factor that kernels take.
    smallest = (np.abs(node.bias) + 1024 * node.quant.scale) / (input_quant.scale * MAX_BIAS)
    scales = np.maximum(needed, smallest).astype(np.float32)
    if node.is_swish_gate:
        scales[:] = scales.max()
    return replace(node, weight=np.rint(node.weight / scales[:, None, None, None]).astype(np.int8), scales=scales)
