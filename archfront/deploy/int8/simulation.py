"""Run the nodes of an int8 graph one at a time in torch, so that calibration can inspect and change each.

A `Network` cannot serve here: it has neither the folded weights nor the rewritten operators.
"""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from archfront.deploy.graph import UNCLAMPED, Graph, Node, QuantParams

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "clamp": torch.clone,
    "sigmoid": torch.sigmoid,
    "gelu": functional.gelu,
}


def apply_operator(node: Node, inputs: Sequence[Tensor]) -> Tensor:
    """Compute a node's output before its clamp, as a new tensor that the caller may change in place."""
    x, (above, below, left, right) = inputs[0], node.pads
    match node.kind:
        case "conv" | "dense":
            is_even = (above, left) == (below, right)
            x = x if is_even else functional.pad(x, (left, right, above, below))
            weight, bias = torch.tensor(node.float_weight), torch.tensor(node.bias)
            padding = (above, left) if is_even else 0
            return functional.conv2d(x, weight, bias, node.stride, padding, node.dilation, node.groups)
        case "add":
            return x + inputs[1]
        case "sub":
            return x - inputs[1]
        case "mul":
            return x * inputs[1]
        case "concat":
            return torch.cat(list(inputs), dim=1)
        case "max":
            padded = functional.pad(x, (left, right, above, below), value=-torch.inf)
            return functional.max_pool2d(padded, node.kernel, node.stride)
        case "avg":
            padded, inside = (
                functional.pad(values, (left, right, above, below)) for values in (x, torch.ones_like(x[:1]))
            )
            total, count = (functional.avg_pool2d(values, node.kernel, node.stride) for values in (padded, inside))
            return total / count
        case "mean":
            return x.mean(dim=(2, 3), keepdim=True)
    return _ACTIVATIONS[node.kind](x)


def clamp_(node: Node, values: Tensor) -> Tensor:
    """Apply a node's clamp in place."""
    return values if node.clamp == UNCLAMPED else values.clamp_(*node.clamp)


def fake_quantise_(values: Tensor, quant: QuantParams) -> Tensor:
    """Round values in place to those that int8 can represent, keeping them as floats."""
    return values.div_(quant.scale).round_().clamp_(-128 - quant.zero_point, 127 - quant.zero_point).mul_(quant.scale)


def last_readers(graph: Graph) -> dict[int, int]:
    """Map each node's index to that of the last node that reads it."""
    return {source: index for index, node in enumerate(graph) for source in node.inputs}


def node_outputs(graph: Graph, images: Tensor) -> Iterator[Tensor]:
    """Yield each node's float output in turn, keeping only those that are still to be read."""
    live, last = {0: images}, last_readers(graph)
    yield images
    for index, node in enumerate(graph[1:], start=1):
        live[index] = clamp_(node, apply_operator(node, [live[source] for source in node.inputs]))
        yield live[index]
        live = {source: values for source, values in live.items() if last.get(source, 0) > index}
