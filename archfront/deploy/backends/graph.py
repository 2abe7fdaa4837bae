"""A spec as the few operators that every runtime has. Batch norm and ReLUs are folded into what precedes them."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.deploy.backends.random_tensors import convolution_name
from archfront.network import layers
from archfront.network.layers import Block, Shape, pair
from archfront.network.layout import Genes, Layout

NORM_EPSILON = 1e-5
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
UNCLAMPED, RELU, RELU6, UNIT = (-inf, inf), (0.0, inf), (0.0, 6.0), (0.0, 1.0)

Pixels = NDArray[np.float32]
"""Normalised NCHW images."""
Forward = Callable[[Pixels], NDArray[np.float32]]
"""A function from one NCHW image to its logits."""


class ModuleCall(NamedTuple):
    """A layer that only torch knows, with its name among the spec's tensors."""

    layer: layers.Module
    name: str
    tensors: Mapping[str, NDArray]


class Grid(NamedTuple):
    """The 256 values of an int8 tensor: (q − zero) × scale, for q from −128 to 127."""

    scale: float
    zero: int

    @property
    def ends(self) -> tuple[float, float]:
        return (-128 - self.zero) * self.scale, (127 - self.zero) * self.scale

    def keeps_within(self, clamp: tuple[float, float]) -> bool:
        """Whether rounding to it does the clamp's work."""
        low, high = self.ends
        return clamp[0] <= low and high <= clamp[1] + self.scale / 2


UNQUANTISED = Grid(0, 0)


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
    """[outputs, inputs of a group, height, width], also for `dense` and `affine`."""
    bias: Any = None
    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    dilation: int = 1
    pads: tuple[int, ...] = (0, 0, 0, 0)
    """Above, below, left and right."""
    groups: int = 1
    clamp: tuple[float, float] = UNCLAMPED
    has_norm: bool = False
    """Whether its bias is what is left of a folded batch norm."""
    call: ModuleCall | None = None
    grid: Grid = UNQUANTISED
    """Of its output, in a quantised graph."""
    scales: Any = None
    """In a quantised graph the weight is int8, and these are its scales for each output channel."""

    @property
    def is_depthwise(self) -> bool:
        return self.weight.shape[1] == 1 and self.groups == self.shape.channels > 1

    @property
    def is_swish_gate(self) -> bool:
        """In an integer form. Its weights are whole multiples of one scale, which is all that files store."""
        return self.clamp == UNIT and self.is_depthwise

    @property
    def stored_scales(self) -> Any:
        return self.scales[:1] if self.is_swish_gate else self.scales

    @property
    def float_weight(self) -> NDArray[np.float32]:
        return self.weight if self.scales is None else self.weight * self.scales[:, None, None, None]

    def integer_bias(self, entering: Grid) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """With its scales, which are those of the products that it is added to."""
        scales = self.stored_scales * np.float32(entering.scale)
        return np.rint(self.bias / scales).astype(np.int32), scales


Graph = list[Node]
"""In the order of computing, from the image to the output. A node's inputs are places in the list."""


def is_quantised(graph: Graph) -> bool:
    return bool(graph[0].grid.scale)


def reader_counts(graph: Graph) -> Counter[int]:
    return Counter(source for node in graph for source in node.inputs)


def graph_of(layout: Layout, genes: Genes, tensors: Mapping[str, NDArray]) -> Graph:
    lowering, places = _Lowering(tensors, layout.steps[0].shape), {Layout.image: 0}
    for number, kind, inputs, block in layout.wiring(genes):
        sources, shape = [places[source] for source in inputs], layout.steps[number].shape
        if block:
            places[number] = lowering.block(f"blocks.{number}", block, sources[0])
        elif kind == "concat":
            places[number] = lowering.node("concat", *sources, shape=shape)
        else:
            places[number] = reduce(lambda total, term: lowering.node("add", total, term), sources)
    if places[number] != len(lowering.graph) - 1:
        lowering.node("clamp", places[number])
    return _with_fused_clamps(lowering.graph)


def merged(graph: Graph, replacements: Mapping[int, Node]) -> Graph:
    """Each of the given places is left out, and its replacement takes the place of its input."""
    kept: Graph = []
    places: list[int] = []
    for place, node in enumerate(graph):
        if place in replacements:
            places.append(target := places[node.inputs[0]])
            kept[target] = replace(replacements[place], inputs=kept[target].inputs)
        else:
            places.append(len(kept))
            kept.append(replace(node, inputs=tuple(places[source] for source in node.inputs)))
    return kept


def with_convolutions(graph: Graph) -> Graph:
    """For runtimes that have no operator for `affine`, `shift` or `zero`. Every weight gets a bias."""
    return [_as_convolution(node, graph[node.inputs[0]].shape.channels) if node.inputs else node for node in graph]


def _as_convolution(node: Node, entering: int) -> Node:
    channels = node.shape.channels
    if node.kind == "shift":
        weight = np.tile(np.array([[0, 0], [0, 1]], dtype=np.float32), (channels, 1, 1, 1))
        node = replace(node, weight=weight, kernel=(2, 2), pads=(0, 1, 0, 1), groups=channels)
    elif node.kind == "zero":
        groups = channels if channels == entering else 1
        node = replace(node, weight=np.zeros((channels, entering // groups, 1, 1), dtype=np.float32), groups=groups)
    elif node.weight is None:
        return node
    bias = np.zeros(channels, dtype=np.float32) if node.bias is None else node.bias
    return replace(node, kind="dense" if node.kind == "dense" else "conv", bias=bias)


def _with_fused_clamps(graph: Graph) -> Graph:
    readers, fused = reader_counts(graph), {}
    for place, node in enumerate(graph):
        is_sole_clamp = node.kind == "clamp" and readers[node.inputs[0]] == 1
        if is_sole_clamp and (source := graph[node.inputs[0]]).kind in ("conv", "affine", "add"):
            fused[place] = replace(source, clamp=node.clamp)
    return merged(graph, fused)


class _Lowering:
    """Each method adds to the graph, and returns the place of the node that it added last."""

    def __init__(self, tensors: Mapping[str, NDArray], image: Shape) -> None:
        self.graph, self._tensors = [Node("image", (), image)], tensors

    def node(self, kind: str, *inputs: int, shape: Shape | None = None, **fields: Any) -> int:
        self.graph.append(Node(kind, inputs, shape or self.graph[inputs[0]].shape, **fields))
        return len(self.graph) - 1

    def block(self, name: str, block: Block, x: int) -> int:
        kinds = [None, *(layer for layer, _ in block.layers), None]
        for place, (layer, shape) in enumerate(block.layers):
            if isinstance(layer, layers.Conv):
                norm = f"{name}.{place + 1}" if isinstance(kinds[place + 2], layers.Norm) else None
                x = self._convolution(convolution_name(f"{name}.{place}", layer, shape), layer, shape, norm, x)
            elif not (isinstance(layer, layers.Norm) and isinstance(kinds[place], layers.Conv)):
                x = self._layer(f"{name}.{place}", layer, shape, x)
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
                below, right = (max(near, (places - 1) * stride + kernel - near - size) for size, places in sides)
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
        raise TypeError(f"{layer!r} is no layer that runtimes know")

    def _activation(self, kind: str, x: int) -> int:
        if kind == "silu":
            return self.node("mul", x, self.node("sigmoid", x))
        clamp = {"relu": RELU, "relu6": RELU6}.get(kind)
        return self.node("clamp", x, clamp=clamp) if clamp else self.node(kind, x)

    def _pointwise(self, name: str, x: int, stride: int = 1) -> int:
        weight, bias = self._tensors[f"{name}.weight"], self._tensors.get(f"{name}.bias")
        shape = self.graph[x].shape.strided(stride, len(weight))
        return self.node("conv", x, shape=shape, weight=weight, bias=bias, stride=pair(stride))
