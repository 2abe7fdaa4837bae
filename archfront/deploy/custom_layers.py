"""Random weights and ONNX nodes for custom layers (`layers.Module`), which only torch can describe.

torch exports each distinct layer once, without its weights.
"""

import io
import warnings
from collections.abc import Iterable, Mapping
from functools import lru_cache

import onnx
import torch
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.network.custom.instantiate import unfused
from archfront.network.layers import Module
from archfront.network.reproducibility import seeded_torch
from archfront.network.shapes import Shape

INPUT, OUTPUT = "module input", "module output"


def initial_tensors(name: str, layer: Module, shape: Shape, seed: int) -> dict[str, NDArray]:
    """Return the freshly initialised weights of a custom layer, with `name` before their names."""
    with seeded_torch(seed):
        return {f"{name}.{part}": tensor.numpy() for part, tensor in layer.build(shape).state_dict().items()}


def add_module(
    graph: onnx.GraphProto, name: str, exported: onnx.GraphProto, tensors: Mapping[str, NDArray], x: str
) -> str:
    """Append an `exported_graph` with input `x` and the weights under `name`. Return the name of its output."""
    weights = {
        f"{name}.{value.name}": tensors[f"{name}.{value.name.removeprefix('0.')}"]
        for value in exported.input
        if value.name != INPUT
    }
    nodes = [onnx.helper.make_node("Identity", [x], [f"{name}.{INPUT}"])]
    for node in onnx.compose.add_prefix_graph(exported, f"{name}.").node:
        # Quantisers and converters recognise a linear layer only if its weight is stored already transposed.
        if node.op_type == "Transpose" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]].transpose(*(order.ints for order in node.attribute))
        else:
            nodes.append(node)
    graph.node.extend(nodes)
    used = _input_names(nodes)
    graph.initializer.extend(onnx.numpy_helper.from_array(array, key) for key, array in weights.items() if key in used)
    return f"{name}.{OUTPUT}"


def _input_names(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    """Return the names of all values that the nodes read, including inside branches and loops."""
    names: set[str] = set()
    for node in nodes:
        names.update(node.input, *(_input_names(attribute.g.node) for attribute in node.attribute))
    return names


@lru_cache(maxsize=1024)
def exported_graph(layer: Module, shape: Shape, batch: int, opset: int) -> onnx.GraphProto:
    """Export a custom layer as an ONNX graph without weights.

    Its inputs are the activations and then the weights, named as in the state dictionary after a prefix `0.`.
    """
    file = io.BytesIO()
    try:
        with seeded_torch(), unfused(), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                # Without a wrapper, the defaults of its other arguments would be turned into tensors.
                torch.nn.Sequential(layer.build(shape)).eval(),
                (torch.zeros(batch, *shape.sizes),),
                file,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=opset,
                input_names=[INPUT],
                output_names=[OUTPUT],
                export_params=False,
                # Either would merge weights that are equal now but may differ after training.
                do_constant_folding=False,
                keep_initializers_as_inputs=True,
            )
    except Exception as error:  # This runs the user's own code, which may raise anything.
        raise InputError(
            f"{layer} cannot be written as ONNX, which latency and winners need: {str(error).splitlines()[0]}"
        ) from error
    return onnx.load_from_string(file.getvalue()).graph
