"""Write a graph as a `.tflite` file, using LiteRT's own schema. Tensors are NHWC, and all int8 if it is quantised."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from archfront.deploy.graph import (
    RELU,
    RELU6,
    UNCLAMPED,
    UNQUANTISED,
    Graph,
    Node,
    QuantParams,
    is_quantised,
    with_convolutions,
)
from archfront.network.layers import MomentPool
from archfront.network.shapes import Shape

SCHEMA_VERSION, ALIGNMENT = 3, 16
SIGNATURE = "serving_default"
_TYPES = {"float32": schema.TensorType.FLOAT32, "int32": schema.TensorType.INT32, "int8": schema.TensorType.INT8}
_FUSED = {RELU: schema.ActivationFunctionType.RELU, RELU6: schema.ActivationFunctionType.RELU6}
_ACTIVATIONS = {"h_swish": "HARD_SWISH", "sigmoid": "LOGISTIC", "gelu": "GELU"}
# The version of each operator that first took int8, where it is not 2.
_INT8_VERSIONS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "HARD_SWISH": 1, "RESHAPE": 1}


def graph_as_tflite(graph: Graph, batch: int = 1) -> bytes:
    """Return the content of the .tflite file for a graph."""
    writer = _OperatorWriter(with_convolutions(graph), batch)
    return writer.file.finished(writer.values[0], writer.values[-1])


class _FlatBuffer:
    """The tables of a `.tflite` file. Methods that add a tensor or an operator return the tensor's index."""

    def __init__(self, *, is_int8: bool) -> None:
        self._builder, self._is_int8 = flatbuffers.Builder(1 << 16), is_int8
        self._tensors: list[dict[str, Any]] = []
        self._operators: list[int] = []
        self._buffers = [self._table("Buffer")]
        self._codes: dict[str, int] = {}
        self._shared: dict[tuple[str, bytes], int] = {}

    def tensor(self, sizes: Sequence[int], quant: QuantParams) -> int:
        kind = _TYPES["int8" if self._is_int8 else "float32"]
        quantisation = self._quantisation(np.array([quant.scale]), quant.zero_point) if self._is_int8 else 0
        self._tensors.append({"Shape": self._integers(sizes), "Type": kind, "Quantization": quantisation})
        return len(self._tensors) - 1

    def constant(self, values: NDArray, scales: NDArray | None = None, axis: int = 0, zero: int = 0) -> int:
        self._builder.Prep(ALIGNMENT, values.nbytes)
        self._buffers.append(self._table("Buffer", Data=self._builder.CreateByteVector(values.tobytes())))
        self._tensors.append(
            {
                "Shape": self._integers(values.shape),
                "Type": _TYPES[values.dtype.name],
                "Buffer": len(self._buffers) - 1,
                "Quantization": 0 if scales is None else self._quantisation(scales, zero, axis),
            }
        )
        return len(self._tensors) - 1

    def operator(self, name: str, inputs: Sequence[int], output: int, options: str = "", **fields: Any) -> int:
        option_fields = {}
        if options:
            kind = getattr(schema.BuiltinOptions, options)
            option_fields = {"BuiltinOptionsType": kind, "BuiltinOptions": self._table(options, **fields)}
        wiring = {"Inputs": self._integers(inputs), "Outputs": self._integers([output])}
        code = self._codes.setdefault(name, len(self._codes))
        self._operators.append(self._table("Operator", OpcodeIndex=code, **wiring, **option_fields))
        return output

    def finished(self, images: int, logits: int) -> bytes:
        """Return the file's bytes, with these two tensors as its input and output."""
        builder, codes = self._builder, []
        for index, name in ((images, "images"), (logits, "logits")):
            self._tensors[index]["Name"] = builder.CreateString(name)
        for name in self._codes:
            code, version = getattr(schema.BuiltinOperator, name), _INT8_VERSIONS.get(name, 2) if self._is_int8 else 1
            codes.append(
                self._table("OperatorCode", BuiltinCode=code, DeprecatedBuiltinCode=min(code, 127), Version=version)
            )
        subgraph = self._table(
            "SubGraph",
            Tensors=self._tables([self._table("Tensor", **fields) for fields in self._tensors]),
            Inputs=self._integers([images]),
            Outputs=self._integers([logits]),
            Operators=self._tables(self._operators),
        )
        given, found = (
            self._tables([self._table("TensorMap", Name=self._tensors[index]["Name"], TensorIndex=index)])
            for index in (images, logits)
        )
        key = builder.CreateString(SIGNATURE)
        signature = self._table("SignatureDef", Inputs=given, Outputs=found, SignatureKey=key)
        lists = {
            "OperatorCodes": codes,
            "Subgraphs": [subgraph],
            "Buffers": self._buffers,
            "SignatureDefs": [signature],
        }
        fields = {name: self._tables(tables) for name, tables in lists.items()}
        model = self._table("Model", Version=SCHEMA_VERSION, Description=builder.CreateString("archfront"), **fields)
        builder.Finish(model, b"TFL3")
        return bytes(builder.Output())

    def _quantisation(self, scales: NDArray, zero: int, axis: int = 0) -> int:
        zeros = np.full(len(scales), zero, dtype="<i8")
        # Zero points take 8 bytes a channel, so those of weights are stored once for each length.
        points = self._vector(zeros) if len(scales) > 1 else self._builder.CreateNumpyVector(zeros)
        stored = self._builder.CreateNumpyVector(scales.astype("<f4"))
        return self._table("QuantizationParameters", Scale=stored, ZeroPoint=points, QuantizedDimension=axis)

    def _integers(self, values: Sequence[int]) -> int:
        return self._vector(np.array(values, dtype="<i4"))

    def _vector(self, values: NDArray) -> int:
        if (key := (values.dtype.name, values.tobytes())) not in self._shared:
            self._shared[key] = self._builder.CreateNumpyVector(values)
        return self._shared[key]

    def _tables(self, tables: Sequence[int]) -> int:
        self._builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            self._builder.PrependUOffsetTRelative(table)
        return self._builder.EndVector()

    def _table(self, kind: str, /, **fields: Any) -> int:
        getattr(schema, f"{kind}Start")(self._builder)
        for name, value in fields.items():
            getattr(schema, f"{kind}Add{name}")(self._builder, value)
        return getattr(schema, f"{kind}End")(self._builder)


class _OperatorWriter:
    """Translates a graph's nodes to LiteRT's operators. Each method returns the index of its output tensor."""

    def __init__(self, graph: Graph, batch: int) -> None:
        self._graph, self._batch, self._is_int8 = graph, batch, is_quantised(graph)
        self.file = _FlatBuffer(is_int8=self._is_int8)
        self.values = [self._tensor(graph[0].shape, graph[0].quant)]
        for node in graph[1:]:
            self.values.append(self._node(node, *(self.values[index] for index in node.inputs)))
        if graph[-1].kind == "dense":
            sizes = np.array([batch, graph[-1].shape.channels], dtype=np.int32)
            logits = self.file.tensor(sizes.tolist(), graph[-1].quant)
            self.values.append(self.file.operator("RESHAPE", [self.values[-1], self.file.constant(sizes)], logits))

    def _node(self, node: Node, x: int, *others: int) -> int:
        source, shape = self._graph[node.inputs[0]], node.shape
        match node.kind:
            case "conv" | "dense":
                return self._convolution(node, source, x)
            case "add" | "sub" | "mul":
                return self._arithmetic(node.kind, x, others[0], shape, node.quant, node.clamp)
            case "avg" | "max":
                return self._pool(node, source, x)
            case "mean":
                return self._mean(x, shape, node.quant)
            case "concat":
                output = self._tensor(shape, node.quant)
                return self.file.operator("CONCATENATION", [x, *others], output, "ConcatenationOptions", Axis=3)
            case "deviation":
                square = self._mean(self._arithmetic("mul", x, x, source.shape), shape)
                squared_mean = self._arithmetic("mul", others[0], others[0], shape)
                variance = self._arithmetic("sub", square, squared_mean, shape, clamp=RELU)
                shifted = self._arithmetic("add", variance, self._scalar(MomentPool.EPSILON), shape)
                return self.file.operator("SQRT", [shifted], self._tensor(shape))
            case "h_sigmoid":
                gate = self._arithmetic("add", x, self._scalar(3), shape, clamp=RELU6)
                return self._arithmetic("mul", gate, self._scalar(1 / 6), shape)
            case "clamp" if node.clamp == UNCLAMPED:
                return self._arithmetic("mul", x, self._factors(np.ones(1)), shape, node.quant)
        name = _ACTIVATIONS.get(node.kind) or ("RELU" if node.clamp == RELU else "RELU6")
        return self.file.operator(name, [x], self._tensor(shape, node.quant))

    def _convolution(self, node: Node, source: Node, x: int) -> int:
        x, padding = self._padded(node, source, x)
        axis, order = (3, (1, 2, 3, 0)) if node.is_depthwise else (0, (0, 2, 3, 1))
        weight = self.file.constant(node.weight.transpose(order), node.stored_scales, axis)
        bias = self.file.constant(*node.integer_bias(source.quant)) if self._is_int8 else self.file.constant(node.bias)
        fields = {
            "Padding": padding,
            "StrideH": node.stride[0],
            "StrideW": node.stride[1],
            "DilationHFactor": node.dilation,
            "DilationWFactor": node.dilation,
            "FusedActivationFunction": _FUSED.get(node.clamp, 0),
        }
        wiring = [x, weight, bias], self._tensor(node.shape, node.quant)
        if node.is_depthwise:
            return self.file.operator(
                "DEPTHWISE_CONV_2D", *wiring, "DepthwiseConv2DOptions", DepthMultiplier=1, **fields
            )
        return self.file.operator("CONV_2D", *wiring, "Conv2DOptions", **fields)

    def _pool(self, node: Node, source: Node, x: int) -> int:
        x, padding = self._padded(node, source, x)
        pooled = self.file.operator(
            "MAX_POOL_2D" if node.kind == "max" else "AVERAGE_POOL_2D",
            [x],
            self._tensor(node.shape, node.quant),
            "Pool2DOptions",
            Padding=padding,
            StrideH=node.stride[0],
            StrideW=node.stride[1],
            FilterHeight=node.kernel[0],
            FilterWidth=node.kernel[1],
        )
        if node.kind == "max" or padding == schema.Padding.SAME or not any(node.pads):
            return pooled
        # The padded zeros were counted in the mean, which torch does not do.
        corrections = []
        for size, count, near in zip(source.shape[1:], node.shape[1:], node.pads[::2], strict=True):
            starts = node.stride[0] * np.arange(count) - near
            corrections.append(node.kernel[0] / (np.minimum(starts + node.kernel[0], size) - np.maximum(starts, 0)))
        return self._arithmetic(
            "mul", pooled, self._factors(np.outer(*corrections)[None, ..., None]), node.shape, node.quant
        )

    def _padded(self, node: Node, source: Node, x: int) -> tuple[int, int]:
        """Return the input and its padding mode, after an explicit pad operator if TensorFlow's modes do not fit."""
        if not any(node.pads):
            return x, schema.Padding.VALID
        sides = zip(source.shape[1:], node.kernel, node.stride, strict=True)
        totals = [max(0, node.dilation * (kernel - 1) - (size - 1) % stride) for size, kernel, stride in sides]
        is_same = node.pads[::2] == tuple(total // 2 for total in totals)
        if is_same and node.shape[1:] == source.shape.strided(node.stride)[1:]:
            return x, schema.Padding.SAME
        above, below, left, right = node.pads
        channels, height, width = source.shape
        pads = self.file.constant(np.array([[0, 0], [above, below], [left, right], [0, 0]], dtype=np.int32))
        padded = self._tensor(Shape(channels, above + height + below, left + width + right), source.quant)
        if node.kind != "max":
            return self.file.operator("PAD", [x, pads], padded), schema.Padding.VALID
        if self._is_int8:
            lowest = self.file.constant(
                np.array([-128], np.int8), np.array([node.quant.scale]), zero=node.quant.zero_point
            )
        else:
            lowest = self._scalar(-np.inf)
        return self.file.operator("PADV2", [x, pads, lowest], padded), schema.Padding.VALID

    def _mean(self, x: int, shape: Shape, quant: QuantParams = UNQUANTISED) -> int:
        axes = self.file.constant(np.array([1, 2], dtype=np.int32))
        return self.file.operator("MEAN", [x, axes], self._tensor(shape, quant), "ReducerOptions", KeepDims=True)

    def _arithmetic(
        self,
        kind: str,
        x: int,
        y: int,
        shape: Shape,
        quant: QuantParams = UNQUANTISED,
        clamp: tuple[float, float] = UNCLAMPED,
    ) -> int:
        output, options = self._tensor(shape, quant), f"{kind.title()}Options"
        return self.file.operator(kind.upper(), [x, y], output, options, FusedActivationFunction=_FUSED.get(clamp, 0))

    def _factors(self, values: NDArray) -> int:
        if not self._is_int8:
            return self.file.constant(values.astype(np.float32))
        # Most factors are 1, so the scale is chosen to represent 1 exactly.
        scale = 1 / (255 // values.max())
        return self.file.constant((np.rint(values / scale) - 128).astype(np.int8), np.array([scale]), zero=-128)

    def _scalar(self, value: float) -> int:
        return self.file.constant(np.array([value], dtype=np.float32))

    def _tensor(self, shape: Shape, quant: QuantParams = UNQUANTISED) -> int:
        return self.file.tensor([self._batch, shape.height, shape.width, shape.channels], quant)
