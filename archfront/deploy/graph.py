"""`Graph`: one architecture as a flat list of the few operators that every runtime has, with numpy weights.

Batch norm and ReLUs are folded into the operator before them. The backends' writers and int8 quantisation work on it.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.deploy.random_tensors import convolution_name
from archfront.network import layers
from archfront.network.blocks import Block
from archfront.network.layout import Genes, Layout
from archfront.network.shapes import Shape, pair

NORM_EPSILON = 1e-5
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
UNCLAMPED, RELU, RELU6, UNIT = (-inf, inf), (0.0, inf), (0.0, 6.0), (0.0, 1.0)

Pixels = NDArray[np.float32]
"""Normalised NCHW images."""
Forward = Callable[[Pixels], NDArray[np.float32]]
"""A function from one NCHW image to its logits."""


class ModuleCall(NamedTuple):
    """A custom torch layer, with the prefix of its weights' names in `tensors`."""

    layer: layers.Module
    name: str
    tensors: Mapping[str, NDArray]


class QuantParams(NamedTuple):
    """The affine quantisation of an int8 tensor: q, from −128 to 127, stands for (q − zero_point) × scale."""

    scale: float
    zero_point: int

    @property
    def range(self) -> tuple[float, float]:
        """The lowest and highest values that can be represented."""
        return (-128 - self.zero_point) * self.scale, (127 - self.zero_point) * self.scale

    def implies_clamp(self, clamp: tuple[float, float]) -> bool:
        """Return whether quantising already keeps values within `clamp`, so that no clamp operator is needed."""
        low, high = self.range
        return clamp[0] <= low and high <= clamp[1] + self.scale / 2


UNQUANTISED = QuantParams(0, 0)


@dataclass(frozen=True, eq=False)
class Node:
    """An operator and its output.

    Its kind is `image`; `conv`, `dense` or `affine`, which have weights; `add`, `mul` or `concat`; `avg` or `max` over
    a window; `mean` over the image, or `deviation` of a tensor from its mean; `shift` by a pixel; `zero`;
    `module`; or an activation: `clamp`, `h_swish`, `h_sigmoid`, `sigmoid` or `gelu`. Quantised graphs add `sub`.
    """

    kind: str
    inputs: tuple[int, ...]
    shape: Shape
    weight: Any = None
    """The weight as [outputs, inputs per group, height, width], also for `dense` and `affine`."""
    bias: Any = None
    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    dilation: int = 1
    pads: tuple[int, ...] = (0, 0, 0, 0)
    """The padding above, below, left and right."""
    groups: int = 1
    clamp: tuple[float, float] = UNCLAMPED
    has_norm: bool = False
    """Whether a batch norm was folded into the weight and bias."""
    call: ModuleCall | None = None
    quant: QuantParams = UNQUANTISED
    """The quantisation of the output, in a quantised graph."""
    scales: Any = None
    """The scale of each output channel of the int8 weight, in a quantised graph."""

    @property
    def is_depthwise(self) -> bool:
        """Whether this convolution has one filter for each channel."""
        return self.weight.shape[1] == 1 and self.groups == self.shape.channels > 1

    @property
    def is_swish_gate(self) -> bool:
        """Whether this is the gate of a hard swish that was split for int8. Its weights share a single scale."""
        return self.clamp == UNIT and self.is_depthwise

    @property
    def stored_scales(self) -> Any:
        """The weight's scales as files store them."""
        return self.scales[:1] if self.is_swish_gate else self.scales

    @property
    def float_weight(self) -> NDArray[np.float32]:
        """The weights in float32, dequantised if they are int8."""
        return self.weight if self.scales is None else self.weight * self.scales[:, None, None, None]

    def integer_bias(self, input_quant: QuantParams) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return the int32 bias and its scales, which are those of the products that it is added to."""
        scales = self.stored_scales * np.float32(input_quant.scale)
        return np.rint(self.bias / scales).astype(np.int32), scales


Graph = list[Node]
"""Nodes in execution order, from the image to the output. A node's inputs are indexes into the list."""


def is_quantised(graph: Graph) -> bool:
    """Tell whether a graph is in int8."""
    return bool(graph[0].quant.scale)


def reader_counts(graph: Graph) -> Counter[int]:
    """Count the nodes that read each node's output."""
    return Counter(source for node in graph for source in node.inputs)


def graph_of(layout: Layout, genes: Genes, tensors: Mapping[str, NDArray]) -> Graph:
    """Flatten one architecture of a layout, with its weights, into a float graph."""
    builder, indexes = _GraphBuilder(tensors, layout.steps[0].shape), {Layout.image: 0}
    for number, kind, inputs, block in layout.wiring(genes):
        sources, shape = [indexes[source] for source in inputs], layout.steps[number].shape
        if block:
            indexes[number] = builder.block(f"blocks.{number}", block, sources[0])
        elif kind == "concat":
            indexes[number] = builder.node("concat", *sources, shape=shape)
        else:
            indexes[number] = reduce(lambda total, term: builder.node("add", total, term), sources)
    if indexes[number] != len(builder.graph) - 1:
        builder.node("clamp", indexes[number])
    return _with_fused_clamps(builder.graph)


def merge_into_inputs(graph: Graph, replacements: Mapping[int, Node]) -> Graph:
    """Drop the node at each index in `replacements`, and put the replacement where that node's input was."""
    kept: Graph = []
    indexes: list[int] = []
    for index, node in enumerate(graph):
        if index in replacements:
            indexes.append(target := indexes[node.inputs[0]])
            kept[target] = replace(replacements[index], inputs=kept[target].inputs)
        else:
            indexes.append(len(kept))
            kept.append(replace(node, inputs=tuple(indexes[source] for source in node.inputs)))
    return kept


def with_convolutions(graph: Graph) -> Graph:
    """Rewrite `affine`, `shift` and `zero` nodes as convolutions, and give every weighted node a bias."""
    return [_as_convolution(node, graph[node.inputs[0]].shape.channels) if node.inputs else node for node in graph]


def _as_convolution(node: Node, input_channels: int) -> Node:
    channels = node.shape.channels
    if node.kind == "shift":
        weight = np.tile(np.array([[0, 0], [0, 1]], dtype=np.float32), (channels, 1, 1, 1))
        node = replace(node, weight=weight, kernel=(2, 2), pads=(0, 1, 0, 1), groups=channels)
    elif node.kind == "zero":
        groups = channels if channels == input_channels else 1
        node = replace(
            node, weight=np.zeros((channels, input_channels // groups, 1, 1), dtype=np.float32), groups=groups
        )
    elif node.weight is None:
        return node
    bias = np.zeros(channels, dtype=np.float32) if node.bias is None else node.bias
    return replace(node, kind="dense" if node.kind == "dense" else "conv", bias=bias)


def _with_fused_clamps(graph: Graph) -> Graph:
    """Fold each ReLU into the operator before it, if nothing else reads that operator's output."""
    readers, fused = reader_counts(graph), {}
    for index, node in enumerate(graph):
        is_sole_clamp = node.kind == "clamp" and readers[node.inputs[0]] == 1
        if is_sole_clamp and (source := graph[node.inputs[0]]).kind in ("conv", "affine", "add"):
            fused[index] = replace(source, clamp=node.clamp)
    return merge_into_inputs(graph, fused)


class _GraphBuilder:
    """Builds a graph layer by layer. A method that adds nodes returns the index of the last one."""

    def __init__(self, tensors: Mapping[str, NDArray], image: Shape) -> None:
        self.graph, self._tensors = [Node("image", (), image)], tensors

    def node(self, kind: str, *inputs: int, shape: Shape | None = None, **fields: Any) -> int:
        self.graph.append(Node(kind, inputs, shape or self.graph[inputs[0]].shape, **fields))
        return len(self.graph) - 1

    def block(self, name: str, block: Block, x: int) -> int:
        sequence = [layer for layer, _ in block.layers]
        for index, (layer, shape) in enumerate(block.layers):
            follows_convolution = index > 0 and isinstance(sequence[index - 1], layers.Conv)
            precedes_norm = index + 1 < len(sequence) and isinstance(sequence[index + 1], layers.Norm)
            if isinstance(layer, layers.Conv):
                norm = f"{name}.{index + 1}" if precedes_norm else None
                x = self._convolution(convolution_name(f"{name}.{index}", layer, shape), layer, shape, norm, x)
            elif not (isinstance(layer, layers.Norm) and follows_convolution):
                x = self._layer(f"{name}.{index}", layer, shape, x)
        return x

    def _convolution(self, name: str, layer: layers.Conv, shape: Shape, norm: str | None, x: int) -> int:
        weight, bias = self._tensors[f"{name}.weight"], None
        if norm:
            scale, bias = self._norm(norm)
            weight = weight * scale
        window = {"kernel": pair(layer.kernel), "stride": pair(layer.stride), "pads": layer.padding(shape)}
        return self.node(
            "conv",
            x,
            shape=layer.output(shape),
            weight=weight,
            bias=bias,
            dilation=layer.dilation,
            groups=layer.groups,
            has_norm=bool(norm),
            **window,
        )

    def _norm(self, name: str) -> tuple[NDArray, NDArray]:
        """Return a batch norm as a scale and a bias for each channel."""
        scale, bias, mean, variance = (self._tensors[f"{name}.{part}"] for part in NORM_PARTS)
        scale = scale / np.sqrt(variance + NORM_EPSILON)
        return scale[:, None, None, None], bias - mean * scale

    def _layer(self, name: str, layer: layers.Layer, shape: Shape, x: int) -> int:
        output, pooled = layer.output(shape), Shape(shape.channels, 1, 1)
        match layer:
            case layers.Norm():
                scale, bias = self._norm(name)
                return self.node("affine", x, weight=scale, bias=bias, groups=shape.channels)
            case layers.Act(kind):
                return self._activation(kind, x)
            case layers.Pool(kind, kernel, stride):
                # The far sides are padded for the last window, since runtimes disagree on what `ceil_mode` means.
                near, sides = (kernel - 1) // 2, zip(shape[1:], output[1:], strict=True)
                below, right = (max(near, (count - 1) * stride + kernel - near - size) for size, count in sides)
                pads = near, below, near, right
                return self.node(kind, x, shape=output, kernel=pair(kernel), stride=pair(stride), pads=pads)
            case layers.Zero(stride):
                return self.node("zero", x, shape=output, stride=pair(stride))
            case layers.FactorizedReduce(channels):
                even = self._pointwise(f"{name}.even", x, stride=2)
                if channels == 1:
                    return even
                odd = self._pointwise(f"{name}.odd", self.node("shift", x), stride=2)
                return self.node("concat", even, odd, shape=output)
            case layers.SqueezeExcite(_, act, gate):
                squeezed = self._pointwise(f"{name}.gate.1", self.node("mean", x, shape=pooled))
                excited = self._pointwise(f"{name}.gate.3", self._activation(act, squeezed))
                return self.node("mul", x, self._activation(gate, excited))
            case layers.GlobalPool():
                return self.node("mean", x, shape=pooled)
            case layers.MomentPool():
                mean = self.node("mean", x, shape=pooled)
                return self.node("concat", mean, self.node("deviation", x, mean, shape=pooled), shape=output)
            case layers.Classifier():
                weight, bias = (self._tensors[f"{name}.1.{part}"] for part in ("weight", "bias"))
                weight = weight.reshape(-1, *shape)
                return self.node("dense", x, shape=output, weight=weight, bias=bias, kernel=weight.shape[2:])
            case layers.Module():
                return self.node("module", x, shape=output, call=ModuleCall(layer, name, self._tensors))
        raise TypeError(f"{layer!r} is not a layer that runtimes support")

    def _activation(self, kind: str, x: int) -> int:
        if kind == "silu":
            return self.node("mul", x, self.node("sigmoid", x))
        clamp = {"relu": RELU, "relu6": RELU6}.get(kind)
        return self.node("clamp", x, clamp=clamp) if clamp else self.node(kind, x)

    def _pointwise(self, name: str, x: int, stride: int = 1) -> int:
        weight, bias = self._tensors[f"{name}.weight"], self._tensors.get(f"{name}.bias")
        shape = self.graph[x].shape.strided(stride, len(weight))
        return self.node("conv", x, shape=shape, weight=weight, bias=bias, stride=pair(stride))
