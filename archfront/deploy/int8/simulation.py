"""The nodes of an integer form, computed by torch, a batch of images at a time."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from archfront.deploy.backends.graph import UNCLAMPED, Graph, Grid, Node

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "clamp": torch.clone,
    "sigmoid": torch.sigmoid,
    "gelu": functional.gelu,
}


def unclamped(node: Node, inputs: Sequence[Tensor]) -> Tensor:
    """A new tensor, which the caller may change in place."""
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
            padded, inside = (functional.pad(each, (left, right, above, below)) for each in (x, torch.ones_like(x[:1])))
            total, count = (functional.avg_pool2d(each, node.kernel, node.stride) for each in (padded, inside))
            return total / count
        case "mean":
            return x.mean(dim=(2, 3), keepdim=True)
    return _ACTIVATIONS[node.kind](x)


def clamped(node: Node, values: Tensor) -> Tensor:
    return values if node.clamp == UNCLAMPED else values.clamp_(*node.clamp)


def rounded(values: Tensor, grid: Grid) -> Tensor:
    """In place."""
    return values.div_(grid.scale).round_().clamp_(-128 - grid.zero, 127 - grid.zero).mul_(grid.scale)


def last_readers(graph: Graph) -> dict[int, int]:
    return {source: place for place, node in enumerate(graph) for source in node.inputs}


def outputs(graph: Graph, images: Tensor) -> Iterator[Tensor]:
    """Of each node in turn, in float. Only those that are still to be read are held."""
    live, last = {0: images}, last_readers(graph)
    yield images
    for place, node in enumerate(graph[1:], start=1):
        live[place] = clamped(node, unclamped(node, [live[source] for source in node.inputs]))
        yield live[place]
        live = {source: values for source, values in live.items() if last.get(source, 0) > place}
