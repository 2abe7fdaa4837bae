"""Write a blueprint as an ONNX file, with batch norm folded into the convolution before it, and count such a file."""

from collections.abc import Mapping
from functools import reduce
from math import prod, sqrt
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from archfront.backends.blueprint import Blueprint
from archfront.backends.random_tensors import convolution_name
from archfront.spaces import layers
from archfront.spaces.layers import Block, Shape, pair
from archfront.spaces.layout import Layout

OPSET, IR_VERSION = 17, 8
NORM_EPSILON = 1e-5
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
FOLDED = ".folded"


def onnx_file(blueprint: Blueprint, batch: int = 1) -> bytes:
    model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="archfront")
    model.opset_import.add(version=OPSET)
    model.graph.name = "network"
    graph, values = _Graph(model.graph, blueprint.tensors), {Layout.image: "images"}
    for number, kind, inputs, block in blueprint.layout.wiring(blueprint.genes):
        sources = [values[source] for source in inputs]
        if block:
            values[number] = graph.block(f"blocks.{number}", block, sources[0])
        elif kind == "concat":
            values[number] = graph.node("Concat", *sources, axis=1)
        else:
            values[number] = reduce(lambda total, term: graph.node("Add", total, term), sources)
    model.graph.node.add(op_type="Identity", input=[values[number]], output=["logits"])
    output = blueprint.layout.steps[number].shape
    is_flat = model.graph.node[-2].op_type == "Gemm" if len(model.graph.node) > 1 else False
    model.graph.input.append(_described("images", batch, *blueprint.input_shape))
    model.graph.output.append(_described("logits", batch, *(output[:1] if is_flat else output)))
    return model.SerializeToString()


def count_file(content: bytes) -> tuple[int, int]:
    """MACs and trainable parameters of a file from `onnx_file`, by ONNX's own shapes: a check on sums over blocks."""
    model = onnx.load_from_string(content)
    sizes, params = {}, 0
    for tensor in model.graph.initializer:
        sizes[tensor.name] = list(tensor.dims)
        if tensor.name.endswith(("weight", "bias", FOLDED)):
            # A folded norm had a scale as well as the shift that is left of it.
            params += prod(tensor.dims) * (2 if tensor.name.endswith(FOLDED) else 1)
            tensor.ClearField("raw_data")
    for value in onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info:
        sizes[value.name] = [side.dim_value for side in value.type.tensor_type.shape.dim]
    weighted = (node for node in model.graph.node if node.op_type in ("Conv", "Gemm"))
    return sum(prod(sizes[node.input[1]]) * prod(sizes[node.output[0]][2:]) for node in weighted), params


def _described(name: str, *sizes: int) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, list(map(int, sizes)))


class _Graph:
    """Each method adds to the graph, and returns the name of the value that it made."""

    def __init__(self, graph: onnx.GraphProto, tensors: Mapping[str, NDArray]) -> None:
        self._graph, self._tensors = graph, tensors

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(onnx.helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def block(self, name: str, block: Block, x: str) -> str:
        kinds = [None, *(layer for layer, _ in block.layers), None]
        for place, (layer, shape) in enumerate(block.layers):
            if isinstance(layer, layers.Conv):
                norm = f"{name}.{place + 1}" if isinstance(kinds[place + 2], layers.Norm) else None
                x = self._convolution(convolution_name(f"{name}.{place}", layer, shape), layer, shape, norm, x)
            elif not (isinstance(layer, layers.Norm) and isinstance(kinds[place], layers.Conv)):
                x = self._layer(f"{name}.{place}", layer, shape, x)
        return x

    def _convolution(self, name: str, layer: layers.Conv, shape: Shape, norm: str | None, x: str) -> str:
        weight, shift = self._tensors[f"{name}.weight"], []
        if norm:
            scale, bias, mean, variance = (self._tensors[f"{norm}.{part}"] for part in NORM_PARTS)
            scale = scale / np.sqrt(variance + NORM_EPSILON)
            weight, shift = weight * scale[:, None, None, None], [self._constant(bias - mean * scale, norm + FOLDED)]
        above, below, left, right = layer.padding(shape)
        return self.node(
            "Conv",
            x,
            self._constant(weight, f"{name}.weight"),
            *shift,
            kernel_shape=pair(layer.kernel),
            strides=pair(layer.stride),
            dilations=pair(layer.dilation),
            pads=[above, left, below, right],
            group=layer.groups,
        )

    def _layer(self, name: str, layer: layers.Layer, shape: Shape, x: str) -> str:
        match layer:
            case layers.Norm():
                return self.node("BatchNormalization", x, *self._stored(name, *NORM_PARTS), epsilon=NORM_EPSILON)
            case layers.Act(kind):
                return self._activation(kind, x)
            case layers.Pool():
                return self._pool(layer, shape, x)
            case layers.Zero(stride):
                if pair(stride) != (1, 1):
                    x = self._cropped(x, shape, start=0, steps=pair(stride))
                zeros, added = self.node("Mul", x, self._constant(0)), layer.output(shape).channels - shape.channels
                return self.node("Pad", zeros, self._integers(0, 0, 0, 0, 0, added, 0, 0)) if added else zeros
            case layers.FactorizedReduce(channels):
                even = self._pointwise(f"{name}.even", x, "weight", stride=2)
                if channels == 1:
                    return even
                # On an odd size the shifted half would come out one pixel short.
                if shape.height % 2 or shape.width % 2:
                    x = self.node("Pad", x, self._integers(0, 0, 0, 0, 0, 0, shape.height % 2, shape.width % 2))
                odd = self._pointwise(f"{name}.odd", self._cropped(x, shape, start=1, steps=(1, 1)), "weight", stride=2)
                return self.node("Concat", even, odd, axis=1)
            case layers.SqueezeExcite(_, act, gate):
                squeezed = self._pointwise(f"{name}.gate.1", self.node("GlobalAveragePool", x), "weight", "bias")
                excited = self._pointwise(f"{name}.gate.3", self._activation(act, squeezed), "weight", "bias")
                return self.node("Mul", x, self._activation(gate, excited))
            case layers.GlobalPool():
                return self.node("GlobalAveragePool", x)
            case layers.MomentPool():
                mean, square = (self.node("GlobalAveragePool", each) for each in (x, self.node("Mul", x, x)))
                variance = self.node("Relu", self.node("Sub", square, self.node("Mul", mean, mean)))
                deviation = self.node("Sqrt", self.node("Add", variance, self._constant(layer.STEADYING)))
                return self.node("Concat", mean, deviation, axis=1)
            case layers.Classifier():
                return self.node(
                    "Gemm", self.node("Flatten", x), *self._stored(f"{name}.1", "weight", "bias"), transB=1
                )
        raise TypeError(f"{layer!r} has no ONNX form")

    def _activation(self, kind: str, x: str) -> str:
        match kind:
            case "relu6":
                return self.node("Clip", x, self._constant(0), self._constant(6))
            case "h_sigmoid":
                return self.node("HardSigmoid", x, alpha=1 / 6)
            case "silu":
                return self.node("Mul", x, self.node("Sigmoid", x))
            case "gelu":
                erf = self.node("Erf", self.node("Div", x, self._constant(sqrt(2))))
                doubled = self.node("Mul", x, self.node("Add", erf, self._constant(1)))
                return self.node("Mul", doubled, self._constant(0.5))
        return self.node({"relu": "Relu", "h_swish": "HardSwish", "sigmoid": "Sigmoid"}[kind], x)

    def _pool(self, layer: layers.Pool, shape: Shape, x: str) -> str:
        # The far sides are padded for the last window, since runtimes disagree on what `ceil_mode` means.
        near = (layer.kernel - 1) // 2
        sides = zip(shape[1:], layer.output(shape)[1:], strict=True)
        far = [max(near, (places - 1) * layer.stride + layer.kernel - near - size) for size, places in sides]
        operator = {"avg": "AveragePool", "max": "MaxPool"}[layer.kind]
        return self.node(
            operator, x, kernel_shape=pair(layer.kernel), strides=pair(layer.stride), pads=[near, near, *far]
        )

    def _pointwise(self, name: str, x: str, *parts: str, stride: int = 1) -> str:
        return self.node("Conv", x, *self._stored(name, *parts), kernel_shape=(1, 1), strides=pair(stride))

    def _cropped(self, x: str, shape: Shape, start: int, steps: tuple[int, int]) -> str:
        starts, ends = self._integers(start, start), self._integers(shape.height + 1, shape.width + 1)
        return self.node("Slice", x, starts, ends, self._integers(2, 3), self._integers(*steps))

    def _stored(self, name: str, *parts: str) -> list[str]:
        return [self._constant(self._tensors[f"{name}.{part}"], f"{name}.{part}") for part in parts]

    def _constant(self, values: ArrayLike, name: str = "") -> str:
        array, name = np.asarray(values, dtype="<f4"), name or f"constant_{len(self._graph.initializer)}"
        tensor = self._graph.initializer.add(name=name, data_type=onnx.TensorProto.FLOAT, dims=array.shape)
        tensor.raw_data = array.tobytes()
        return name

    def _integers(self, *values: int) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, dtype=np.int64), name))
        return name
