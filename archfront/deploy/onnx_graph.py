"""Write a graph as an ONNX file, and count such a file's MACs and parameters."""

from math import inf, prod, sqrt
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike

from archfront.deploy.graph import NORM_EPSILON, UNCLAMPED, Graph, Node, is_quantised
from archfront.network.layers import MomentPool
from archfront.network.shapes import Shape

OPSET, IR_VERSION = 17, 8
BATCH = "batch"
LEARNED, FOLDED = ".learned", ".folded"
"""Suffixes that mark the initialisers that are trainable parameters, for `count_file`."""
_PLAIN = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "mean": "GlobalAveragePool",
    "h_swish": "HardSwish",
    "sigmoid": "Sigmoid",
}


def graph_as_onnx(graph: Graph, batch: int | None = 1) -> bytes:
    """Return a graph as an ONNX file with the input `images` and the output `logits`. int8 is in the QDQ form.

    With no `batch` it takes any number of images, which a graph with torch modules cannot.
    """
    model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="archfront")
    model.opset_import.add(version=OPSET)
    model.graph.name = "network"
    writer = _Writer(model.graph, graph, batch or 1)
    for node in graph:
        writer.add(node)
    model.graph.node.add(op_type="Identity", input=[writer.values[-1]], output=["logits"])
    model.graph.input.append(_value_info("images", batch or BATCH, *graph[0].shape.sizes))
    model.graph.output.append(_value_info("logits", batch or BATCH, *graph[-1].shape.sizes))
    return model.SerializeToString()


def count_file(content: bytes) -> tuple[int, int]:
    """Return the MACs and trainable parameters of a float file from `graph_as_onnx`.

    It goes by ONNX's own shape inference, as a check on the sums over blocks.
    """
    model = onnx.load_from_string(content)
    sizes, params = {}, 0
    for tensor in model.graph.initializer:
        sizes[tensor.name] = list(tensor.dims)
        if tensor.name.endswith((LEARNED, FOLDED)):
            # A folded norm had a scale as well as the bias that remains.
            params += prod(tensor.dims) * (2 if tensor.name.endswith(FOLDED) else 1)
            tensor.ClearField("raw_data")
    for value in onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info:
        sizes[value.name] = [side.dim_value for side in value.type.tensor_type.shape.dim]
    weighted = (node for node in model.graph.node if node.op_type in ("Conv", "Gemm"))
    return sum(prod(sizes[node.input[1]]) * prod(sizes[node.output[0]][2:]) for node in weighted), params


def _value_info(name: str, batch: int | str, *sizes: int) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [batch, *map(int, sizes)])


class _Writer:
    """Translates a graph's nodes to ONNX nodes. A method that adds some returns the name of their output."""

    def __init__(self, file: onnx.GraphProto, graph: Graph, batch: int) -> None:
        self._file, self._graph, self._batch, self._is_quantised = file, graph, batch, is_quantised(graph)
        self._zero_points: dict[tuple[int, ...], str] = {}
        self.values: list[str] = []

    def add(self, node: Node) -> None:
        x = self._operators(node, *(self.values[index] for index in node.inputs)) if node.inputs else "images"
        x = self._clamped(x, node)
        self.values.append(self._quantised(x, node) if self._is_quantised else x)

    def _operators(self, node: Node, x: str = "", *others: str) -> str:
        (above, below, left, right), source = node.pads, self._graph[node.inputs[0]]
        window = {"kernel_shape": node.kernel, "strides": node.stride, "pads": [above, left, below, right]}
        match node.kind:
            case "affine":
                ones = np.ones(node.shape.channels)
                learned = (self._constant(part.ravel(), LEARNED) for part in (node.weight, node.bias))
                statistics = self._constant(0 * ones), self._constant(ones - NORM_EPSILON)
                return self._node("BatchNormalization", x, *learned, *statistics, epsilon=NORM_EPSILON)
            case "conv":
                weights = self._tensors(node, node.weight, source)
                return self._node("Conv", x, *weights, dilations=[node.dilation] * 2, group=node.groups, **window)
            case "dense":
                flat = self._node("Flatten", x)
                flat = self._quantised(flat, source) if self._is_quantised else flat
                weights = self._tensors(node, node.weight.reshape(len(node.weight), -1), source)
                return self._node("Gemm", flat, *weights, transB=1)
            case "avg" | "max":
                return self._node("AveragePool" if node.kind == "avg" else "MaxPool", x, **window)
            case "concat":
                return self._node("Concat", x, *others, axis=node.shape.channel_axis)
            case "deviation":
                square = self._node("GlobalAveragePool", self._node("Mul", x, x))
                variance = self._node("Relu", self._node("Sub", square, self._node("Mul", *others, *others)))
                return self._node("Sqrt", self._node("Add", variance, self._constant(MomentPool.EPSILON)))
            case "shift":
                padded = self._node("Pad", x, self._integers(0, 0, 0, 0, 0, 0, 1, 1))
                return self._slice(padded, source.shape, start=1, strides=(1, 1))
            case "zero":
                x = x if node.stride == (1, 1) else self._slice(x, source.shape, start=0, strides=node.stride)
                zeros, added = self._node("Mul", x, self._constant(0)), node.shape.channels - source.shape.channels
                return self._node("Pad", zeros, self._integers(0, 0, 0, 0, 0, added, 0, 0)) if added else zeros
            case "module" if node.call:
                from archfront.deploy.custom_layers import add_module, exported_graph

                layer, name, tensors = node.call
                exported = exported_graph(layer, source.shape, self._batch, OPSET)
                return add_module(self._file, name, exported, tensors, x)
            case "clamp":
                return x
            case "h_sigmoid":
                return self._node("HardSigmoid", x, alpha=1 / 6)
            case "gelu":
                erf = self._node("Erf", self._node("Div", x, self._constant(sqrt(2))))
                doubled = self._node("Mul", x, self._node("Add", erf, self._constant(1)))
                return self._node("Mul", doubled, self._constant(0.5))
        return self._node(_PLAIN[node.kind], x, *others)

    def _tensors(self, node: Node, weight: Any, source: Node) -> list[str]:
        """Add a node's weight and bias, and return their names."""
        if not self._is_quantised:
            biases = [] if node.bias is None else [self._constant(node.bias, FOLDED if node.has_norm else LEARNED)]
            return [self._constant(weight, LEARNED), *biases]
        scales = node.stored_scales.squeeze() if node.is_swish_gate else node.scales
        if scales.shape not in self._zero_points:
            self._zero_points[scales.shape] = self._constant(np.zeros(scales.shape), dtype=np.int8)
        stored = self._constant(weight, dtype=np.int8), self._constant(scales), self._zero_points[scales.shape]
        # With a float bias, older releases of ONNX Runtime compute the whole convolution in float.
        bias = self._constant(node.integer_bias(source.quant)[0], dtype=np.int32)
        bias_scales = self._constant(scales * np.float32(source.quant.scale))
        return [self._node("DequantizeLinear", *inputs, axis=0) for inputs in (stored, (bias, bias_scales))]

    def _clamped(self, x: str, node: Node) -> str:
        if node.clamp == UNCLAMPED or (self._is_quantised and node.quant.implies_clamp(node.clamp)):
            return x
        if node.clamp[1] == inf:
            return self._node("Relu", x)
        return self._node("Clip", x, *map(self._constant, node.clamp))

    def _quantised(self, x: str, node: Node) -> str:
        """Quantise and dequantise `x` as uint8, for which ONNX Runtime has faster kernels than for int8."""
        quant = self._constant(node.quant.scale), self._constant(node.quant.zero_point + 128, dtype=np.uint8)
        return self._node("DequantizeLinear", self._node("QuantizeLinear", x, *quant), *quant)

    def _slice(self, x: str, shape: Shape, start: int, strides: tuple[int, int]) -> str:
        starts, ends = self._integers(start, start), self._integers(shape.height + 1, shape.width + 1)
        return self._node("Slice", x, starts, ends, self._integers(2, 3), self._integers(*strides))

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self._file.node)}"
        self._file.node.append(onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _constant(self, values: ArrayLike, role: str = "", dtype: DTypeLike = np.float32) -> str:
        array, name = np.asarray(values, dtype=dtype), f"c{len(self._file.initializer)}{role}"
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        self._file.initializer.add(name=name, data_type=kind, dims=array.shape).raw_data = array.tobytes()
        return name

    def _integers(self, *values: int) -> str:
        return self._constant(values, dtype=np.int64)
