"""The `ram` objective: the size of the tensor arena for all activations, planned as LiteRT's interpreter does."""

from collections import Counter
from functools import cache
from math import ceil
from typing import NamedTuple

from archfront.deploy.devices.flash import file_operators
from archfront.network import layers
from archfront.network.blocks import Block
from archfront.network.layout import Genes, Layout
from archfront.network.shapes import Shape, pair

ALIGNMENT = 64
# Tensors below this fraction of the largest fit into the gaps that the others leave.
SMALL_SHARE = 1 / 64


class _Operator(NamedTuple):
    """An operator of the network's file, with the elements of its output and of its scratch space."""

    reads: tuple[int, ...]
    """The indexes of its input tensors. Within a block, 0 is the block's input and n its nth operator's output."""
    written: int
    scratch: int = 0
    may_overwrite: bool = False
    """Whether it can run in place, on an input of its own size that nothing else reads."""


class _Buffer(NamedTuple):
    """A number of elements that is in use from one operator to another, inclusive."""

    size: int
    first: int
    last: int


def arena_bytes(layout: Layout, genes: Genes, element_bytes: int) -> int:
    """Return the size of one architecture's tensor arena.

    The input is kept throughout. The other buffers go, largest first, into the tightest gap that is free while they
    live.
    """
    operators = _operators(layout, genes, is_int8=element_bytes == 1)
    image, *others = _buffers(layout.steps[0].shape.elements, operators)
    smallest = SMALL_SHARE * max((buffer.size for buffer in others), default=0)
    others = sorted(
        (buffer for buffer in others if buffer.size >= smallest), key=lambda buffer: (-buffer.size, buffer.first)
    )
    placed: list[tuple[int, int, int, int]] = []
    for elements, first, last in [image, *others]:
        size = ceil(elements * element_bytes / ALIGNMENT) * ALIGNMENT
        end, gaps = 0, []
        for start, stop, _, _ in sorted(other for other in placed if other[2] <= last and first <= other[3]):
            if start - end >= size:
                gaps.append((start - end, end))
            end = max(end, stop)
        offset = min(gaps)[1] if gaps else end
        placed.append((offset, offset + size, first, last))
    return max(stop for _, stop, _, _ in placed)


def _buffers(image: int, operators: list[_Operator]) -> list[_Buffer]:
    """Return the buffers that the operators need, beginning with that of an image of `image` elements."""
    readers = Counter(tensor for operator in operators for tensor in operator.reads)
    spans, buffer_of = [[image, 0, len(operators)]], [0]
    for time, (reads, written, scratch, may_overwrite) in enumerate(operators):
        for tensor in reads:
            spans[buffer_of[tensor]][2] = max(time, spans[buffer_of[tensor]][2])
        free = (
            buffer_of[tensor] for tensor in reads if readers[tensor] == 1 and spans[buffer_of[tensor]][0] == written
        )
        # Buffer 0 holds the image, which is never overwritten.
        buffer = next(free, 0) if may_overwrite else 0
        if not buffer:
            buffer = len(spans)
            spans.append([written, time, time])
        buffer_of.append(buffer)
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
                tensors_read = tuple(start + tensor if tensor else x for tensor in reads)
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
    operators: list[_Operator] = []
    for layer, shape in file_operators(block):
        x, written = len(operators), layer.output(shape).elements
        match layer:
            case layers.Conv() | layers.Pool():
                operators += _windowed(layer, shape, x)
            case layers.Act(kind) if kind == "silu" or (kind == "h_swish" and is_int8):
                operators += _Operator((x,), written), _Operator((x, x + 1), written, may_overwrite=True)
            case layers.SqueezeExcite():
                operators += _Operator((x,), shape.channels), _Operator((x, x + 1), written)
            case layers.MomentPool() | layers.FactorizedReduce():
                operators += _Operator((x,), shape.elements), _Operator((x, x + 1), written)
            case _:
                operators.append(_Operator((x,), written, scratch=layer.peak_elements(shape) - written))
    return operators


def _windowed(layer: layers.Conv | layers.Pool, shape: Shape, x: int) -> list[_Operator]:
    """Return the operators of a convolution or pool.

    Padding that differs from TensorFlow's is an operator of its own, and a dense convolution needs scratch for im2col.
    """
    window = layer if isinstance(layer, layers.Conv) else layers.Conv(shape.channels, layer.kernel, layer.stride)
    pads, output = window.padding(shape), layer.output(shape)
    operators = []
    if any(pads) and pads[::2] != layers.SameConv(**vars(window)).padding(shape)[::2]:
        padded = Shape(shape.channels, shape.height + sum(pads[:2]), shape.width + sum(pads[2:]))
        operators.append(_Operator((x,), padded.elements))
    is_dense = isinstance(layer, layers.Conv) and layer.groups < layer.channels
    needs_im2col = is_dense and (pair(window.kernel), pair(window.stride)) != ((1, 1), (1, 1))
    scratch = layer.macs(shape) // output.channels if needs_im2col else 0
    return [*operators, _Operator((x + len(operators),), output.elements, scratch)]
