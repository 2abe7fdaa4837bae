"""Turn a `.tflite` file into one for MediaPipe's tasks.

The numbers of fields and of union members are those of TensorFlow Lite's `metadata_schema.fbs`.
"""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from archfront.deploy.spec import Labels

LABELS_FILE = "labels.txt"
_FEATURES, _IMAGE, _RGB, _NORMALISATION, _AXIS_LABELS = 1, 2, 1, 1, 2


def as_task_file(content: bytes, labels: Labels) -> bytes:
    """Return a file that takes floats from 0 to 1, gives probabilities, and holds its labels.

    MediaPipe takes no int8, and has no mean and deviation for each channel, so the file itself normalises.
    """
    model = schema.ModelT.InitFromPackedBuf(content)
    (graph,) = model.subgraphs
    (images,), (logits,) = graph.inputs, graph.outputs
    if graph.tensors[images].type == schema.TensorType.INT8:
        floats = _float_like(graph, images, "float_images"), _float_like(graph, logits, "float_logits")
        graph.operators.insert(0, _operator(model, "QUANTIZE", [floats[0]], images))
        graph.operators.append(_operator(model, "DEQUANTIZE", [logits], floats[1], version=2))
        images, logits = floats
    for name, values in (("MUL", np.reciprocal(labels.std)), ("ADD", np.negative(labels.mean))):
        source = _float_like(graph, images, f"before_{name.lower()}")
        graph.operators.insert(0, _operator(model, name, [source, _constant(model, values)], images))
        images = source
    softmax = _operator(model, "SOFTMAX", [logits], scores := _float_like(graph, logits, "scores"))
    softmax.builtinOptionsType = schema.BuiltinOptions.SoftmaxOptions
    softmax.builtinOptions = schema.SoftmaxOptionsT(beta=1 / labels.temperature)
    graph.operators.append(softmax)
    graph.inputs, graph.outputs = [images], [scores]
    for signature in model.signatureDefs or ():
        signature.inputs, signature.outputs = (
            [schema.TensorMapT("images", images)],
            [schema.TensorMapT("scores", scores)],
        )
    model.buffers.append(schema.BufferT(np.frombuffer(_metadata(), np.uint8)))
    model.metadata = [*(model.metadata or ()), schema.MetadataT("TFLITE_METADATA", len(model.buffers) - 1)]
    # The files that metadata names are in a zip archive that follows the model.
    with zipfile.ZipFile(file := io.BytesIO(_packed(model)), "a") as archive:
        archive.writestr(zipfile.ZipInfo(LABELS_FILE), "".join(f"{name}\n" for name in labels.names))
    return file.getvalue()


def plain_network(content: bytes) -> bytes:
    """Return the part of a task file that goes from normalised images to logits."""
    model = schema.ModelT.InitFromPackedBuf(content)
    (graph,), model.signatureDefs = model.subgraphs, None
    _, scaling, *graph.operators, softmax = graph.operators
    graph.inputs, graph.outputs = scaling.outputs, softmax.inputs
    return _packed(model)


def _constant(model: Any, values: NDArray) -> int:
    model.buffers.append(schema.BufferT(values.astype("<f4").view(np.uint8)))
    tensors = model.subgraphs[0].tensors
    tensors.append(schema.TensorT(shape=[len(values)], type=schema.TensorType.FLOAT32, buffer=len(model.buffers) - 1))
    return len(tensors) - 1


def _float_like(graph: Any, tensor: int, name: str) -> int:
    graph.tensors.append(schema.TensorT(shape=graph.tensors[tensor].shape, type=schema.TensorType.FLOAT32, name=name))
    return len(graph.tensors) - 1


def _operator(model: Any, name: str, sources: list[int], target: int, version: int = 1) -> Any:
    code = getattr(schema.BuiltinOperator, name)
    model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=version))
    return schema.OperatorT(opcodeIndex=len(model.operatorCodes) - 1, inputs=sources, outputs=[target])


def _packed(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _metadata() -> bytes:
    builder = flatbuffers.Builder()

    def table(offsets: Mapping[int, int], enums: Mapping[int, int] = {}) -> int:
        builder.StartObject(1 + max([0, *offsets, *enums]))
        for field, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, value in enums.items():
            builder.PrependUint8Slot(field, value, 0)
        return builder.EndObject()

    def list_of(only: int) -> int:
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(only)
        return builder.EndVector()

    mean, std = (builder.CreateNumpyVector(np.array([value], "<f4")) for value in (0, 255))
    normalisation = table({1: table({0: mean, 1: std})}, {0: _NORMALISATION})
    rgb = table({1: table({}, {0: _RGB})}, {0: _IMAGE})
    images = table({0: builder.CreateString("images"), 3: rgb, 4: list_of(normalisation)})
    names = table({0: builder.CreateString(LABELS_FILE)}, {2: _AXIS_LABELS})
    scores = table({0: builder.CreateString("scores"), 3: table({1: table({})}, {0: _FEATURES}), 6: list_of(names)})
    subgraph = table({2: list_of(images), 3: list_of(scores)})
    name, parser_version = builder.CreateString("ImageClassifier"), builder.CreateString("1.0.0")
    builder.Finish(table({0: name, 3: list_of(subgraph), 7: parser_version}), b"M001")
    return bytes(builder.Output())
