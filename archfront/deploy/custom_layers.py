"""The tensors and the ONNX nodes of a `Module` layer. torch exports each distinct one once, without its weights."""

import io
import warnings
from collections.abc import Iterable, Mapping
from functools import lru_cache

import onnx
import torch
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.network.custom.making import own_generator, unfused
from archfront.network.layers import Module
from archfront.network.shapes import Shape

INPUT, OUTPUT = "module input", "module output"


def initial_tensors(name: str, layer: Module, shape: Shape, seed: int) -> dict[str, NDArray]:
    with own_generator(seed):
        return {f"{name}.{part}": tensor.numpy() for part, tensor in layer.build(shape).state_dict().items()}


def add_module(
    graph: onnx.GraphProto, name: str, exported: onnx.GraphProto, tensors: Mapping[str, NDArray], x: str
) -> str:
    """Add an `exported_graph` that reads `x` and the tensors under `name`, and return the name of its output."""
    weights = {
        f"{name}.{each.name}": tensors[f"{name}.{each.name.removeprefix('0.')}"]
        for each in exported.input
        if each.name != INPUT
    }
    nodes = [onnx.helper.make_node("Identity", [x], [f"{name}.{INPUT}"])]
    for node in onnx.compose.add_prefix_graph(exported, f"{name}.").node:
        # Quantisers and converters know a linear layer by a weight that is stored as it is multiplied.
        if node.op_type == "Transpose" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]].transpose(*(each.ints for each in node.attribute))
        else:
            nodes.append(node)
    graph.node.extend(nodes)
    read = _read_by(nodes)
    graph.initializer.extend(onnx.numpy_helper.from_array(each, key) for key, each in weights.items() if key in read)
    return f"{name}.{OUTPUT}"


def _read_by(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    """The bodies of branches and loops read values too."""
    names: set[str] = set()
    for node in nodes:
        names.update(node.input, *(_read_by(attribute.g.node) for attribute in node.attribute))
    return names


@lru_cache(maxsize=1024)
def exported_graph(layer: Module, shape: Shape, batch: int, opset: int) -> onnx.GraphProto:
    """Its inputs are the activations and then its weights, by their names in the state dictionary after `0.`."""
    file = io.BytesIO()
    try:
        with own_generator(), unfused(), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                # Alone, the defaults of its other arguments would be made into tensors.
                torch.nn.Sequential(layer.build(shape)).eval(),
                (torch.zeros(batch, *shape.sizes),),
                file,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=opset,
                input_names=[INPUT],
                output_names=[OUTPUT],
                export_params=False,
                # Either would merge weights that are alike now, and need not be after training.
                do_constant_folding=False,
                keep_initializers_as_inputs=True,
            )
    except Exception as error:  # This runs the user's own code, which may raise anything.
        raise InputError(
            f"{layer} cannot be written as ONNX, which latency and winners need: {str(error).splitlines()[0]}"
        ) from error
    return onnx.load_from_string(file.getvalue()).graph
