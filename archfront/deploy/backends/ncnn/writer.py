"""Write a graph as ncnn's `.param` and `.bin`. At int8 each convolution quantises its own input, symmetrically."""

from dataclasses import replace
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from archfront.deploy.graph import RELU, UNCLAMPED, Graph, Node, QuantParams, reader_counts, with_convolutions
from archfront.network.layers import MomentPool

MAGIC = 7767517
FLOAT_TAG, INT8_TAG = 0, 0x000D4B38
SCALED, REQUANTISED = 1, 101
NARROW = 16
"""Depthwise and pointwise convolutions of so few channels stay in float. A MobileNetV3 loses most by rounding those."""
_BINARY = {"add": 0, "sub": 1, "mul": 2}
_SQUARE, _ROOT = 4, 5
_HARD = f"0={1 / 6:e} 1={0.5:e}"
_ACTIVATIONS = {"h_swish": ("HardSwish", _HARD), "h_sigmoid": ("HardSigmoid", _HARD)}
_ACTIVATIONS |= {"sigmoid": ("Sigmoid", ""), "gelu": ("GELU", "")}


def graph_as_ncnn(graph: Graph) -> tuple[bytes, bytes]:
    """Return the contents of the .param and .bin files for a graph."""
    writer = _Writer(with_convolutions(graph))
    return writer.text().encode(), b"".join(writer.weights)


def input_sizes(sizes: tuple[int, ...]) -> str:
    """Return a shape as the options of an ncnn layer, which lists the width first."""
    return " ".join(f"{axis}={size}" for axis, size in enumerate(reversed(sizes)))


def input_quant(node: Node, quant: QuantParams) -> QuantParams | None:
    """Return the quantisation in which ncnn gives a node an input that has `quant`, or None if it stays in float."""
    return QuantParams(1 / _input_factor(quant), 0) if _is_quantisable(node) else None


class _Writer:
    """Translates a graph's nodes to ncnn's layers. A method that adds layers returns the index of the last one."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self.weights = graph, list[bytes]()
        self._layers: list[tuple[str, tuple[int, ...], str]] = []
        counts = reader_counts(graph)
        self._sole_reader = {source: node for node in graph for source in node.inputs if counts[source] == 1}
        values = [self._layer("Input", (), input_sizes(graph[0].shape))]
        for index, node in enumerate(graph[1:], start=1):
            values.append(self._node(index, node, *(values[source] for source in node.inputs)))

    def text(self) -> str:
        """Return the `.param` file. ncnn lets a blob be read only once, so one with several readers is split."""
        reads = [source for _, sources, _ in self._layers for source in sources]
        lines, unread, blobs = [], list[list[str]](), len(self._layers)
        for number, (kind, sources, options) in enumerate(self._layers):
            blob = "in0" if not number else "out0" if number == len(self._layers) - 1 else str(number)
            inputs = [unread[source].pop() for source in sources]
            lines.append(" ".join([kind, f"l{number}", str(len(inputs)), "1", *inputs, blob, options]).strip())
            unread.append([blob])
            if (count := reads.count(number)) > 1:
                unread[-1], blobs = [f"{blob}_{copy}" for copy in range(count)], blobs + count
                lines.append(" ".join(["Split", f"s{number}", "1", str(count), blob, *unread[-1]]))
        return "\n".join([str(MAGIC), f"{len(lines)} {blobs}", *lines, ""])

    def _node(self, index: int, node: Node, x: int, *others: int) -> int:
        above, below, left, right = node.pads
        match node.kind:
            case "conv" | "dense":
                return self._weighted(index, node, x)
            case "add" | "sub" | "mul":
                return self._clamped(self._layer("BinaryOp", (x, *others), f"0={_BINARY[node.kind]}"), node.clamp)
            case "concat":
                return self._layer("Concat", (x, *others), "0=0")
            case "avg" | "max":
                window = f"1={node.kernel[0]} 2={node.stride[0]} 3={left} 14={right} 13={above} 15={below} 5=1"
                return self._layer("Pooling", (x,), f"0={int(node.kind == 'avg')} {window}")
            case "mean":
                return self._mean(x, node)
            case "deviation":
                square = self._mean(self._layer("UnaryOp", (x,), f"0={_SQUARE}"), node)
                variance = self._layer("BinaryOp", (square, self._layer("UnaryOp", others, f"0={_SQUARE}")), "0=1")
                shifted = self._layer("BinaryOp", (self._clamped(variance, RELU),), f"1=1 2={MomentPool.EPSILON:e}")
                return self._layer("UnaryOp", (shifted,), f"0={_ROOT}")
            case "clamp":
                return self._layer("Noop", (x,), "") if node.clamp == UNCLAMPED else self._clamped(x, node.clamp)
        kind, options = _ACTIVATIONS[node.kind]
        return self._layer(kind, (x,), options)

    def _weighted(self, index: int, node: Node, x: int) -> int:
        (above, below, left, right), reader = node.pads, self._sole_reader.get(index)
        if node.scales is not None and not _is_quantisable(node):
            node = replace(node, weight=node.float_weight, scales=None)
        tag = np.array(FLOAT_TAG if node.scales is None else INT8_TAG, dtype="<u4").tobytes()
        content = node.weight.astype("<f4" if node.scales is None else np.int8).tobytes()
        self.weights.append(tag + content + bytes(-len(content) % 4))
        self._floats(node.bias)
        options = _fused_clamp(node.clamp)
        if node.scales is not None:
            self._floats(1 / node.scales)
            self._floats(_input_factor(self._graph[node.inputs[0]].quant))
            outputs_int8 = reader and reader.kind == "conv" and _is_quantisable(reader) and node.shape[1:] != (1, 1)
            options += f" 8={REQUANTISED if outputs_int8 else SCALED}"
            if outputs_int8:
                self._floats(_input_factor(node.quant))
        is_pointwise = node.kernel == (1, 1) and node.groups == 1
        if node.kind == "dense" or (is_pointwise and self._graph[node.inputs[0]].shape[1:] == (1, 1)):
            x = self._layer("InnerProduct", (x,), f"0={node.shape.channels} 1=1 2={node.weight.size} {options}")
            return x if node.kind == "dense" else self._layer("Reshape", (x,), input_sizes(node.shape))
        options = (
            f"0={node.shape.channels} 1={node.kernel[1]} 11={node.kernel[0]} 2={node.dilation} 3={node.stride[1]} "
            f"13={node.stride[0]} 4={left} 15={right} 14={above} 16={below} 5=1 6={node.weight.size} {options}"
        )
        if node.groups > 1:
            return self._layer("ConvolutionDepthWise", (x,), f"7={node.groups} {options}")
        return self._layer("Convolution", (x,), options)

    def _mean(self, x: int, node: Node) -> int:
        return self._layer("Reshape", (self._layer("Pooling", (x,), "0=1 4=1"),), input_sizes(node.shape))

    def _clamped(self, x: int, clamp: tuple[float, float]) -> int:
        if clamp == UNCLAMPED:
            return x
        return self._layer("ReLU", (x,), "") if clamp[1] == inf else self._layer("Clip", (x,), f"0=0.0 1={clamp[1]:e}")

    def _floats(self, values: ArrayLike) -> None:
        self.weights.append(np.asarray(values, dtype="<f4").tobytes())

    def _layer(self, kind: str, sources: tuple[int, ...], options: str) -> int:
        self._layers.append((kind, sources, options))
        return len(self._layers) - 1


def _is_quantisable(node: Node) -> bool:
    """Return whether a node is a convolution that ncnn runs in int8.

    Grouped ones are not, as ncnn gives a group one scale. Nor are per-channel factors, which are faster in float.
    """
    if node.weight is None:
        return False
    is_pointwise, is_wide = node.kernel == (1, 1), node.weight.shape[1] * node.groups > NARROW
    if node.groups == 1:
        return is_wide or not is_pointwise
    return is_wide and node.is_depthwise and not is_pointwise


def _input_factor(quant: QuantParams) -> float:
    return 127 / max(map(abs, quant.range))


def _fused_clamp(clamp: tuple[float, float]) -> str:
    if clamp == UNCLAMPED:
        return ""
    return "9=1" if clamp[1] == inf else f"9=3 -23310=2,0.0,{clamp[1]:e}"
