"""NASGraph of any convolutional torch model, traced with torch.fx.

Each convolution and each pooling is a block. Normalisation, activations and dropout add nothing, and nor
does anything after a global pooling, which leaves out squeeze-and-excitation and the classifier.
"""

import copy
import operator
from collections.abc import Callable

import torch
from timm.models import get_notrace_functions, get_notrace_modules
from torch import fx, nn
from torch.nn import functional

from archfront.common.errors import InputError
from archfront.nasgraph.channel_graph import ChannelGraph
from archfront.nasgraph.probe import probe_module
from archfront.network.shapes import Shape

Parents = list[tuple[int, int]]
"""The groups that make up a tensor, each with its channel offset. Empty for a tensor that is not a feature map."""

POOLS = (nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d)
SUMS = (operator.add, operator.iadd, torch.add, "add", "add_")
PRODUCTS = (operator.mul, operator.imul, torch.mul, "mul", "mul_")
CONCATENATIONS = (torch.cat, torch.concat, torch.concatenate)


def trace_model(model: nn.Module, size: int, seed: int = 0, threshold: float = 0) -> ChannelGraph:
    """Return the channel graph of `model` for a `size` × `size` RGB image, under one draw of Gaussian weights."""
    model = copy.deepcopy(model)
    tracer = _Tracer(autowrap_functions=tuple(get_notrace_functions()))
    try:
        traced = fx.GraphModule(model.eval(), tracer.trace(model))
    except Exception as error:  # Tracing runs the model's own code, which may raise anything.
        layer = next(reversed(tracer.module_stack), type(model).__name__)
        raise InputError(f"torch.fx cannot trace the layer {layer}: {error}") from error
    converter = _Converter(traced, torch.Generator().manual_seed(seed), threshold)
    with torch.no_grad():
        converter.run(torch.zeros(1, 3, size, size))
    if len(converter.channel_graph.groups) == 1:
        raise InputError("the model has no convolution, so it has no graph")
    return converter.channel_graph


class _Tracer(fx.Tracer):
    """A tracer that does not descend into convolutions, norms, pooling or timm's untraceable modules."""

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        leaves = (nn.Conv2d, nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm, *POOLS, *get_notrace_modules())
        return isinstance(m, leaves) or super().is_leaf_module(m, module_qualified_name)


class _Converter(fx.Interpreter):
    """Runs a traced model, and adds each convolution and pooling to `channel_graph`."""

    def __init__(self, traced: fx.GraphModule, generator: torch.Generator, threshold: float) -> None:
        super().__init__(traced)
        self.extra_traceback = False
        self.channel_graph, self.generator, self.threshold = ChannelGraph(), generator, threshold
        self.parents: dict[fx.Node, Parents] = {}

    def run_node(self, n: fx.Node) -> object:
        try:
            result = super().run_node(n)
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"the layer {self._name(n)} fails on this input; try another --resolution: {error}"
            ) from error
        self.parents[n] = [(0, 0)] if n.op == "placeholder" and torch.is_tensor(result) else self._parents_of(n, result)
        return result

    def _parents_of(self, node: fx.Node, result: object) -> Parents:
        maps = [source for source in node.all_input_nodes if self.parents[source]]
        if not maps or node.op == "output" or _is_not_feature_map(result):
            return []
        if node.target in CONCATENATIONS:
            return self._concatenated(node, result)
        if not isinstance(result, torch.Tensor) or result.ndim != 4:
            raise self._unsupported(node)
        source = self.env[maps[0]]
        if node.target in SUMS:
            return [parent for each in maps for parent in self.parents[each]]
        if len(maps) > 1:
            raise self._unsupported(node)
        layer = self.fetch_attr(str(node.target)) if node.op == "call_module" else None
        if isinstance(layer, nn.Conv2d):
            return self._add(node, _without_bias(layer), maps[0], result)
        is_global_pooling = result.shape[2:] == (1, 1) and source.shape[2:] != (1, 1)
        if is_global_pooling and not isinstance(layer, nn.MaxPool2d | nn.AvgPool2d):
            return []
        if isinstance(layer, POOLS) or "pool" in _target_name(node):
            return self._add(node, _Call(self._as_function(node, maps[0])), maps[0], result)
        if node.target in PRODUCTS or self._keeps_channels_apart(node, maps[0], layer, result):
            return self.parents[maps[0]]
        raise self._unsupported(node)

    def _add(self, node: fx.Node, block: nn.Module, source: fx.Node, result: torch.Tensor) -> Parents:
        shape = Shape(*self.env[source].shape[1:])
        if not self.threshold and isinstance(block, nn.Sequential):
            shape = _smallest_input(shape, block[0])
        largest = max(shape.channels, result.shape[1]) * shape.height * shape.width
        adjacency = probe_module(block, shape, self.generator, self.threshold, largest)
        return [(self.channel_graph.add(self._name(node), adjacency, self.parents[source]), 0)]

    def _concatenated(self, node: fx.Node, result: object) -> Parents:
        parts, parents, start = node.args[0], [], 0
        if not isinstance(parts, list | tuple) or not isinstance(result, torch.Tensor):
            raise self._unsupported(node)
        for part in parts:
            assert isinstance(part, fx.Node)
            parents += [(group, start + offset) for group, offset in self.parents[part]]
            start += self.env[part].shape[1]
        if start != result.shape[1]:
            raise self._unsupported(node)
        return parents

    def _keeps_channels_apart(
        self, node: fx.Node, source: fx.Node, layer: nn.Module | None, result: torch.Tensor
    ) -> bool:
        """Test whether a node is channel-wise: a change to one input channel must affect that output channel only."""
        before = self.env[source]
        if before.shape[1] != result.shape[1]:
            return False
        if isinstance(layer, nn.BatchNorm2d | nn.GroupNorm | nn.LayerNorm):
            return True
        call, plain = self._as_function(node, source), torch.ones_like(before)
        changed = plain.clone()
        changed[:, 1 % plain.shape[1]] = 2
        moved = (call(changed) != call(plain)).any(dim=(0, 2, 3)).nonzero().flatten().tolist()
        return set(moved) <= {1 % plain.shape[1]}

    def _as_function(self, node: fx.Node, source: fx.Node) -> Callable[[torch.Tensor], torch.Tensor]:
        """Return the node as a function of `source`, with its other inputs fixed."""

        def call(tensor: torch.Tensor) -> torch.Tensor:
            arguments, keywords = fx.node.map_arg(
                (node.args, node.kwargs), lambda each: tensor if each is source else self.env[each]
            )
            return getattr(self, node.op)(node.target, arguments, keywords)

        return call

    def _name(self, node: fx.Node) -> str:
        if node.op == "call_module":
            return str(node.target)
        return ".".join([*list(node.meta.get("nn_module_stack", {}))[-1:], _target_name(node)])

    def _unsupported(self, node: fx.Node) -> InputError:
        kind = type(self.fetch_attr(str(node.target))).__name__ if node.op == "call_module" else _target_name(node)
        return InputError(
            f"NASGraph cannot handle the layer {self._name(node)} ({kind}): it supports convolutions, pooling, "
            "sums, concatenations, and channel-wise operations"
        )


class _Call(nn.Module):
    """A function as a module."""

    def __init__(self, function: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.function(x)


def _is_not_feature_map(result: object) -> bool:
    """Return whether `result` is a size, or a vector from a global pooling or a flattening."""
    if isinstance(result, torch.Tensor):
        return result.ndim <= 2
    return not isinstance(result, list | tuple) or not any(map(torch.is_tensor, result))


def _target_name(node: fx.Node) -> str:
    return "" if node.op == "call_module" else getattr(node.target, "__name__", str(node.target))


def _without_bias(convolution: nn.Conv2d) -> nn.Sequential:
    plain = copy.deepcopy(convolution)
    plain.bias = None
    return nn.Sequential(plain, _Call(functional.relu))


def _smallest_input(shape: Shape, convolution: nn.Module) -> Shape:
    """Return the least input shape with the same borders. On a constant input the interior is uniform."""
    assert isinstance(convolution, nn.Conv2d)
    sizes = []
    for size, kernel, stride, dilation in zip(
        shape[1:], convolution.kernel_size, convolution.stride, convolution.dilation, strict=True
    ):
        needed = (kernel - 1) * dilation + stride + (kernel > 1)
        sizes.append(min(size, needed + (size - needed) % stride))
    return Shape(shape.channels, *sizes)
