"""The one buffer that holds all of a network's activations, planned as LiteRT's interpreter plans it."""

from collections import Counter
from functools import cache
from typing import NamedTuple

from archfront.deploy.devices.flash import unfolded_layers
from archfront.network import layers
from archfront.network.layers import Block, Shape, pair
from archfront.network.layout import Genes, Layout

ALIGNMENT = 64
# Tensors below this share of the largest fit into the gaps that the others leave.
SMALL_SHARE = 1 / 64


class _Operator(NamedTuple):
    reads: tuple[int, ...]
    """Tensors by number. In a block's own list 0 is its input, and n the output of its nth operator."""
    written: int
    scratch: int = 0
    may_overwrite: bool = False
    """Whether it writes over an input of its own size that nothing else reads."""


class _Buffer(NamedTuple):
    size: int
    first: int
    last: int


def arena_bytes(layout: Layout, genes: Genes, element_bytes: int) -> int:
    """The input stays to the end. The other buffers go, largest first, into the tightest gap that is free meanwhile."""
    image, *others = _buffers(layout.steps[0].shape.elements, _operators(layout, genes, is_int8=element_bytes == 1))
    least = SMALL_SHARE * max((each.size for each in others), default=0)
    others = sorted((each for each in others if each.size >= least), key=lambda each: (-each.size, each.first))
    placed: list[tuple[int, int, int, int]] = []
    for elements, first, last in [image, *others]:
        size, end, gaps = -(-elements * element_bytes // ALIGNMENT) * ALIGNMENT, 0, []
        for start, stop, _, _ in sorted(each for each in placed if each[2] <= last and first <= each[3]):
            if start - end >= size:
                gaps.append((start - end, end))
            end = max(end, stop)
        offset = min(gaps)[1] if gaps else end
        placed.append((offset, offset + size, first, last))
    return max(stop for _, stop, _, _ in placed)


def _buffers(image: int, operators: list[_Operator]) -> list[_Buffer]:
    readers = Counter(tensor for operator in operators for tensor in operator.reads)
    spans, homes = [[image, 0, len(operators)]], [0]
    for time, (reads, written, scratch, may_overwrite) in enumerate(operators):
        for tensor in reads:
            spans[homes[tensor]][2] = max(time, spans[homes[tensor]][2])
        free = (homes[each] for each in reads if readers[each] == 1 and spans[homes[each]][0] == written)
        if not (home := next(free, 0) if may_overwrite else 0):
            home = len(spans)
            spans.append([written, time, time])
        homes.append(home)
        if scratch:
            spans.append([scratch, time, time])
    return [_Buffer(*span) for span in spans]


def _operators(layout: Layout, genes: Genes, *, is_int8: bool) -> list[_Operator]:
    operators: list[_Operator] = []
    tensors = {Layout.image: 0}
    for number, kind, inputs, block in layout.wiring(genes):
        (x, *others), size = (tensors[source] for source in inputs), layout.steps[number].shape.elements
        start = len(operators)
        if block:
            for reads, written, scratch, may_overwrite in _block_operators(block, is_int8):
                tensors_read = tuple(start + each if each else x for each in reads)
                operators.append(_Operator(tensors_read, written, scratch, may_overwrite))
        elif kind == "concat":
            operators.append(_Operator((x, *others), size))
        else:
            for term in others:
                operators.append(_Operator((x, term), size, may_overwrite=True))
                x = len(operators)
        tensors[number] = len(operators) if len(operators) > start else x
    return operators


@cache
def _block_operators(block: Block, is_int8: bool) -> list[_Operator]:
    found: list[_Operator] = []
    for layer, shape in unfolded_layers(block):
        x, written = len(found), layer.output(shape).elements
        match layer:
            case layers.Conv() | layers.Pool():
                found += _windowed(layer, shape, x)
            case layers.Act(kind) if kind == "silu" or (kind == "h_swish" and is_int8):
                found += _Operator((x,), written), _Operator((x, x + 1), written, may_overwrite=True)
            case layers.SqueezeExcite():
                found += _Operator((x,), shape.channels), _Operator((x, x + 1), written)
            case layers.MomentPool() | layers.FactorizedReduce():
                found += _Operator((x,), shape.elements), _Operator((x, x + 1), written)
            case _:
                found.append(_Operator((x,), written, scratch=layer.held(shape) - written))
    return found


def _windowed(layer: layers.Conv | layers.Pool, shape: Shape, x: int) -> list[_Operator]:
    """Padding unlike TensorFlow's is an operator of its own, and a dense convolution first copies out its windows."""
    window = layer if isinstance(layer, layers.Conv) else layers.Conv(shape.channels, layer.kernel, layer.stride)
    pads, output = window.padding(shape), layer.output(shape)
    found = []
    if any(pads) and pads[::2] != layers.SameConv(**vars(window)).padding(shape)[::2]:
        padded = Shape(shape.channels, shape.height + sum(pads[:2]), shape.width + sum(pads[2:]))
        found.append(_Operator((x,), padded.elements))
    is_dense = isinstance(layer, layers.Conv) and layer.groups < layer.channels
    copies = is_dense and (pair(window.kernel), pair(window.stride)) != ((1, 1), (1, 1))
    scratch = layer.macs(shape) // output.channels if copies else 0
    return [*found, _Operator((x + len(found),), output.elements, scratch)]
